"""What several commands do: take a program's flags, and show a comparison."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from converters.compare.findings import SUMMARY_HEADERS, Comparison
from converters.compare.report import check_report_path, write_report
from lockstep_common import cli, console
from lockstep_common.options import Options, flag, flag_specs
from lockstep_common.registry import all_programs
from lockstep_common.settings import OutputOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions(OutputOptions):
    report: str = flag("", "The HTML report to write.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.report:
            check_report_path(self.report)


def parse_with_program_flags(
    arguments: Sequence[str], usage: str, *own: type[Options]
) -> tuple[cli.CommandLine, dict[str, Any]]:
    """The command line, and the flags in it that are left for the program.

    The program may be known only later, from a checkpoint, so every program's flags parse here.
    """
    programs = all_programs()
    named = [p for p in programs if {p.name, f"--program={p.name}"} & set(arguments)]
    shown = [*own, *(program.settings_class for program in named[:1])]
    unlisted = [program.settings_class for program in programs]
    line = cli.parse(arguments, usage, *shown, unlisted=unlisted)
    taken = {name for options in own for name in flag_specs(options)}
    return line, {name: value for name, value in line.values.items() if name not in taken}


def show_comparison(comparison: Comparison, options: ReportOptions) -> int:
    """Writes the report, prints the result, and returns the exit status."""
    report = str(write_report(comparison, options.report).resolve()) if options.report else None
    if options.json:
        console.say_json({"report": report, **comparison.as_json()})
    else:
        print_summary(comparison)
        console.say(comparison.verdict() + (f"\nReport: {report}" if report else ""))
    return 0 if comparison.equal else 1


def print_summary(comparison: Comparison) -> None:
    for warning in comparison.warnings[:10]:
        console.warn(warning)
    if len(comparison.warnings) > 10:
        console.warn(f"{len(comparison.warnings) - 10} more warnings are in the report and --json.")
    console.say(console.table(comparison.summary(), SUMMARY_HEADERS) + "\n")
    if comparison.drift:
        last = comparison.drift[-1]
        console.say(f"Free run: outputs differ by {last.error:.1e} at step {last.step}.")
