"""Run both paths from one state on the same batches, and write an HTML report.

Usage: lockstep compare PROGRAM [--checkpoint=CHECKPOINT] [the program's flags]

Without the program's data flag it runs on sample data, and without a checkpoint from new weights.
The exit status is 0 if the paths are equal and 1 if they differ.
"""

import dataclasses
from collections.abc import Sequence

from converters.commands.shared import ReportOptions, parse_with_program_flags, show_comparison
from converters.compare.comparing import CompareOptions, compare
from lockstep_common.options import flag
from lockstep_common.registry import program_named


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Output(ReportOptions):
    report: str = flag("lockstep_report.html", "The HTML report to write. Empty writes none.")


def main(arguments: Sequence[str]) -> int:
    line, flags = parse_with_program_flags(arguments, __doc__, CompareOptions, _Output)
    (name,), output = line.expect("PROGRAM"), line.options(_Output)
    settings = program_named(name).settings_class.from_values(flags)
    return show_comparison(compare(name, settings, line.options(CompareOptions)), output)
