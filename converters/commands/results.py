"""Prints a comparison, and writes its report."""

import dataclasses
import shlex

from converters.compare.findings import SUMMARY_HEADERS, Comparison
from converters.compare.report import check_report_path, write_report
from converters.generate.pipeline import Ported
from converters.generate.port_file import BATCHES
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.runs.settings import OutputOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportOptions(OutputOptions):
    report: str = flag("", "The HTML report to write.")
    force: bool = flag(False, "Replace the file of --report although it is no report.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.report:
            check_report_path(self.report, self.force)


def show_comparison(comparison: Comparison, options: ReportOptions) -> int:
    """Writes the report, prints the result, and returns the exit status."""
    report = None
    if options.report:
        report = str(write_report(comparison, options.report, force=options.force).resolve())
    if options.json:
        console.say_json({"report": report, **comparison.as_json()})
    else:
        print_summary(comparison)
        console.say(comparison.verdict() + (f"\nReport: {report}" if report else ""))
    return comparison.exit_status


def show_port(done: Ported, options: OutputOptions) -> int:
    """Prints the proof of generated code, and returns the exit status."""
    found, batches = done.comparison, done.folder / BATCHES
    words = ["python", str(done.folder / "train.py"), f"--data={batches}"]
    command = shlex.join(words) if not found.differences and batches.exists() else None
    if options.json:
        console.say_json({"train_on": command, **done.as_json()})
    else:
        print_summary(found)
        console.say(f"{found.verdict()}\nCode: {done.folder}, {found.subject['code']}")
        console.say(f"Report: {done.report.resolve()}" + f"\nTrain on: {command}" * bool(command))
    return found.exit_status


def print_summary(comparison: Comparison) -> None:
    for warning in comparison.warnings[:10]:
        console.warn(warning)
    if len(comparison.warnings) > 10:
        console.warn(f"{len(comparison.warnings) - 10} more warnings are in the report and --json.")
    console.say(console.table(comparison.summary(), SUMMARY_HEADERS) + "\n")
    if comparison.drift:
        last = comparison.drift[-1]
        console.say(f"Free run: outputs differ by {last.error:.1e} at step {last.step}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
