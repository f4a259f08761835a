"""Write TF2 code that resumes a saved TF1 graph's training, and prove that it does.

Usage: lockstep port SOURCE OUT [flags]

SOURCE is a checkpoint with its .meta file, a SavedModel, a frozen graph, or a folder from
`lockstep run --capture`. OUT gets model.py, train.py, a checkpoint, a test and a report. The exit
status is 0 if the code equals the graph, and 1 if not.
"""

import shlex

from converters.commands.results import print_summary
from converters.generate.porting import GenerateOptions, Ported, port
from lockstep_common import cli, console
from lockstep_common.runs.settings import OutputOptions


def main(arguments: list[str]) -> int:
    line = cli.parse(arguments, __doc__, GenerateOptions, OutputOptions)
    source, folder = line.expect("SOURCE", "OUT")
    is_json = line.options(OutputOptions).json
    done = port(source, folder, line.options(GenerateOptions))
    if is_json:
        console.say_json(done.as_json())
    else:
        show_port(done)
    return 0 if done.comparison.equal else 1


def show_port(done: Ported) -> None:
    print_summary(done.comparison)
    console.say(f"{done.comparison.verdict()}\nCode: {done.folder}, {done.comparison.subject['code']}")
    console.say(f"Report: {done.report.resolve()}")
    if done.comparison.equal and (batches := done.folder / "batches.npz").exists():
        words = ["python", str(done.folder / "train.py"), f"--data={batches}"]
        console.say(f"Train on: {shlex.join(words)}")
