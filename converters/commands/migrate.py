"""Turn an old TF1 script into TF2 code that is proved to train as it did.

Usage: lockstep migrate --output=OUT [flags] SCRIPT [ARGUMENTS]
       lockstep migrate --output=OUT [flags] -m MODULE [ARGUMENTS]

Everything after the script is the script's own: pass what makes it train. It runs to its end or for
--capture_seconds, and cannot change your files. OUT gets model.py, train.py, a checkpoint, a test
and a report. The exit status is 0 for EQUAL, 1 for DIFFERENT, and 2 for INCOMPLETE, when the script
does something that the new code does not cover.
"""

from converters.commands.arguments import split_at_script
from converters.commands.results import show_port
from converters.migration import MigrateOptions, migrate
from lockstep_common.runs.settings import OutputOptions


def main(arguments: list[str]) -> int:
    line = split_at_script(arguments, __doc__, MigrateOptions, OutputOptions)
    options, output = line.options
    return show_port(migrate(line.script, line.arguments, options, line.is_module), output)
