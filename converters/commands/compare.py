"""Run both paths from one state on the same batches, or a saved TF1 graph against your port.

Usage: lockstep compare PROGRAM [--checkpoint=CHECKPOINT] [the program's flags]
       lockstep compare --graph=CHECKPOINT --model=FILE.py:FACTORY [--feed=…] [--fetch=…]
       lockstep compare --graph=CHECKPOINT --model=FILE.py:FACTORY --loss=FILE.py:LOSS [--feed=…]

Without the program's data flag it runs on sample data, and without a checkpoint from new weights.
With --graph it names the first layer that differs and the likely cause; without --feed it runs on
random numbers. With --loss or --step it judges whole training steps: the loss, the gradients, the
optimizer and every update. It writes an HTML report. The exit status is 0 if they are equal and 1
if not.
"""

import dataclasses

from converters.commands.arguments import parse_with_program_flags
from converters.commands.results import ReportOptions, show_comparison
from converters.compare.compare_program import CompareOptions, compare
from converters.compare.forward.compare_graph import GraphCompareOptions, compare_graph
from converters.compare.forward.result import LayerRow
from converters.compare.step.compare_step import StepCompareOptions, compare_step
from lockstep_common import console
from lockstep_common.cli.options import flag, flag_specs, refuse_other_flags, refuse_without
from lockstep_common.registry import program_named

_LAYER_HEADERS = ("layer", "graph tensor", "error", "on the graph's input", "", "likely cause")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Output(ReportOptions):
    report: str = flag("lockstep_report.html", "The HTML report to write. Empty writes none.")


def main(arguments: list[str]) -> int:
    line, flags = parse_with_program_flags(
        arguments, __doc__, CompareOptions, _Output, StepCompareOptions
    )
    output = line.options(_Output)
    if "graph" in line.values:
        line.expect()
        refuse_other_flags(line.values, (StepCompareOptions, _Output), "with --graph")
        if line.values.keys() & (
            flag_specs(StepCompareOptions).keys() - flag_specs(GraphCompareOptions)
        ):
            return show_comparison(compare_step(line.options(StepCompareOptions)), output)
        found = compare_graph(line.options(GraphCompareOptions))
        if found.layers and not output.json:
            console.say(console.table(map(_cells, found.layers), _LAYER_HEADERS) + "\n")
        return show_comparison(found, output)
    only_for_graphs = flag_specs(StepCompareOptions).keys() - flag_specs(CompareOptions)
    refuse_without(line.values, only_for_graphs, "--graph")
    (name,) = line.expect("PROGRAM")
    settings = program_named(name).settings_class.from_values(flags)
    return show_comparison(compare(name, settings, line.options(CompareOptions)), output)


def _cells(row: LayerRow) -> list[str]:
    errors = ["" if error is None else f"{error:.1e}" for error in (row.error, row.own_error)]
    topics = ", ".join(dict.fromkeys(cause.topic for cause in row.causes))
    return [row.layer, row.tensor or "", *errors, row.status, topics]
