"""Train in TF1 on sample data, convert, compare, and continue in TF2.

Usage: lockstep demo [PROGRAM|all]

The default program is ocr. The exit status is 0 if the paths are equal and 1 if they differ.
"""

import statistics
from collections.abc import Iterator

import numpy as np

from converters.commands.results import print_summary
from converters.demo import Demo, DemoOptions, demo
from lockstep_common import cli, console
from lockstep_common.registry import all_programs
from lockstep_common.runs.settings import OutputOptions

_ROWS_PER_PATH = 4
_BAR_WIDTH = 40


def main(arguments: list[str]) -> int:
    line = cli.parse(arguments, __doc__, DemoOptions, OutputOptions)
    (chosen,) = line.expect("PROGRAM") if line.words else ["ocr"]
    as_json = line.options(OutputOptions).json
    results = []
    for name in [program.name for program in all_programs()] if chosen == "all" else [chosen]:
        results.append(demo(name, line.options(DemoOptions)))
        if not as_json:
            _show(results[-1])
    if as_json:
        console.say_json([_as_json(result) for result in results])
    return 0 if all(result.passed for result in results) else 1


def _show(result: Demo) -> None:
    windows = list(_loss_windows(result))
    highest = max((abs(loss) for *_, loss in windows if np.isfinite(loss)), default=0) or 1
    rows = [
        (path, steps, f"{loss:.4f}", "#" * round(_BAR_WIDTH * min(1, abs(loss) / highest)))
        for path, steps, loss in windows
    ]
    console.say("\n" + console.table(rows, (result.program, "steps", "mean loss", "")) + "\n")
    print_summary(result.comparison)
    console.say(f"TF1 -> TF2 -> TF1: {result.round_trip.outcome()}")
    console.say(f"Verdict: {result.comparison.verdict()}\nReport: {result.report.resolve()}")


def _loss_windows(result: Demo) -> Iterator[tuple[str, str, float]]:
    for path, losses in result.losses.items():
        for steps in np.array_split(list(losses), min(_ROWS_PER_PATH, len(losses))):
            yield path, f"{steps[0]}-{steps[-1]}", statistics.fmean(losses[s] for s in steps)


def _as_json(result: Demo) -> dict[str, object]:
    return {
        "program": result.program,
        "passed": result.passed,
        "verdict": result.comparison.verdict(),
        "round_trip": result.round_trip.outcome(),
        "losses": result.losses,
        "report": result.report.resolve(),
    }
