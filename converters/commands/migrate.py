"""Turn an old TF1 program into a TF2 program that is proved to do what it did.

Usage: lockstep migrate --output=OUT [flags] SCRIPT [ARGUMENTS]
       lockstep migrate --output=OUT [flags] -m MODULE [ARGUMENTS]

Everything after the script is the script's own: pass what makes it train. Give the project's other
commands as --also="sample.py --length=5". Each runs to its end or for --capture_seconds, and cannot
change your files. OUT gets the same files in TF2, a test and a report. The exit status is 0 for
EQUAL, 1 for DIFFERENT, and 2 for INCOMPLETE, when something is not ported or not proved.
"""

import dataclasses
import shlex

from converters.commands.arguments import split_at_script
from converters.commands.results import print_summary
from converters.migration import MigrateOptions, migrate
from lockstep_common import console
from lockstep_common.runs.settings import OutputOptions


def main(arguments: list[str]) -> int:
    line = split_at_script(arguments, __doc__, MigrateOptions, OutputOptions)
    options, output = line.options
    if commands := _values_of("--also", line.own_words):  # A comma in one starts no other.
        options = dataclasses.replace(options, also=commands)
    done = migrate(line.script, line.arguments, options, line.is_module)
    found = done.comparison
    if output.json:
        console.say_json(done.as_json())
        return found.exit_status
    if found.findings:
        print_summary(found)
    console.say(found.verdict())
    if note := found.subject.get("steps alone"):
        console.say(f"Its steps: {note}")
    console.say(f"Report: {done.report.resolve()}")
    if found.equal and done.script and not line.is_module:
        console.say(f"Run it as before: python {shlex.quote(str(done.script))}")
    return found.exit_status


def _values_of(flag: str, words: list[str]) -> tuple[str, ...]:
    pairs = zip(["", *words], words, strict=False)
    return tuple(
        word.removeprefix(f"{flag}=")
        for last, word in pairs
        if last == flag or word.startswith(f"{flag}=")
    )
