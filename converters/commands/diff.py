"""Compare two traces, or two checkpoints of either kind, element by element.

Usage: lockstep diff A B

The exit status is 0 if they are equal and 1 if they differ.
"""

from converters.commands.results import ReportOptions, show_comparison
from converters.compare.diff import DiffOptions, diff
from lockstep_common import cli
from lockstep_common.formats.guard import note_inputs


def main(arguments: list[str]) -> int:
    line = cli.parse(arguments, __doc__, DiffOptions, ReportOptions)
    first, second = line.expect("A", "B")
    note_inputs(first, second)  # Before --report is checked, which --force would not mend.
    output = line.options(ReportOptions)
    return show_comparison(diff(first, second, line.options(DiffOptions)), output)
