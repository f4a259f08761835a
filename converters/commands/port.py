"""Write TF2 code that resumes a saved TF1 graph's training, and prove that it does.

Usage: lockstep port SOURCE OUT [flags]

SOURCE is a checkpoint with its .meta file, a SavedModel, a frozen graph, or a folder from
`lockstep run --capture`. OUT gets model.py, train.py, a checkpoint, a test and a report. The exit
status is 0 for EQUAL, 1 for DIFFERENT, and 2 for INCOMPLETE.
"""

from converters.commands.results import show_port
from converters.generate.pipeline import GenerateOptions, port
from lockstep_common import cli
from lockstep_common.runs.settings import OutputOptions


def main(arguments: list[str]) -> int:
    line = cli.parse(arguments, __doc__, GenerateOptions, OutputOptions)
    source, folder = line.expect("SOURCE", "OUT")
    output = line.options(OutputOptions)
    return show_port(port(source, folder, line.options(GenerateOptions)), output)
