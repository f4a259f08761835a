"""Rewrite an old command line, a launch script, or the flag definitions of your own program.

Usage: lockstep flags [flags] -- python OLD_SCRIPT ARGUMENTS
       lockstep flags --script=pipeline.sh [--output=FILE]
       lockstep flags --definitions=train.py [--output=FILE] [-- python train.py ARGUMENTS]

The result goes to stdout, and what became of each changed flag to stderr. Nothing is run.
"""

import dataclasses
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from converters.flags.command_line import convert_command, into_flagfile
from converters.flags.definitions.reading import Definitions, read_definitions
from converters.flags.invocation import is_python
from converters.flags.launch_script import rewrite_script
from converters.flags.options import FlagsOptions
from lockstep_common import cli, console
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_output_file, note_inputs
from lockstep_common.formats.outputs import staged_file


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options(FlagsOptions):
    script: str = flag("", "A shell script whose old commands to rewrite.")
    definitions: str = flag("", "Your program's source, with its argparse or tf.app.flags calls.")
    output: str = flag("", "File to write the script to, or else the module of definitions.")
    flagfile_out: str = flag("", "Write the command's flags to this absl flagfile.")
    force: bool = flag(False, "Replace a file that is already there.")
    json: bool = flag(False, "Print the result and the notes as JSON.")


def main(arguments: list[str]) -> None:
    own_arguments, command = _split(list(arguments))
    line = cli.parse(own_arguments, __doc__, _Options, FlagsOptions)
    if line.words:
        raise InputError(
            f"Unexpected argument {line.words[0]!r}. Put `--` before an old command, and name a "
            "file with --script or --definitions."
        )
    options = line.options(_Options)
    _check(options, command)
    definitions = read_definitions(options.definitions) if options.definitions else None
    if options.script:
        _show_script(options, definitions)
    elif command:
        _show_command(command, options, definitions)
    elif definitions:
        _show_definitions(definitions, options)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separates our flags from the old command, which starts after `--` or at `python`."""
    if "--" in arguments:
        return arguments[: arguments.index("--")], arguments[arguments.index("--") + 1 :]
    start = next((i for i, word in enumerate(arguments) if is_python(word)), len(arguments))
    return arguments[:start], arguments[start:]


def _check(options: _Options, command: Sequence[str]) -> None:
    if not (command or options.script or options.definitions):
        raise InputError(
            "Nothing to convert. Give an old command after `--`, --script or --definitions."
        )
    if options.script and command:
        raise InputError("Give --script or a command after `--`, not both.")
    if options.definitions and options.program and not options.script:
        raise InputError("--definitions is for your own program. Drop it, or drop --program.")
    if options.flagfile_out and not command:
        raise InputError("--flagfile_out holds one command's flags. Give that after `--`.")
    if options.output and not (options.script or options.definitions):
        raise InputError("--output is for --script and --definitions. Try --flagfile_out.")
    outputs = [Path(name) for name in (options.output, options.flagfile_out) if name]
    files = [path.resolve() for path in outputs]
    if len(set(files)) < len(files):
        raise InputError(f"--output and --flagfile_out both name {outputs[0]}. Change one.")
    note_inputs(options.script, options.definitions, *_files_named_in(command))
    for path in outputs:
        check_output_file(path, options.force)


def _files_named_in(command: Sequence[str]) -> list[str]:
    """Returns each word of the old command that may be a file, such as the script itself."""
    words = [*command, *(part for word in command for part in re.split(r"""[\s='"]""", word))]
    return [*words, *(word.partition("=")[2] for word in command)]


def _show_command(command: list[str], options: _Options, definitions: Definitions | None) -> None:
    new = convert_command(command, options, definitions.script if definitions else None)
    if options.flagfile_out:
        text, new = into_flagfile(new, options.flagfile_out)
        _write(options.flagfile_out, text.encode())
    if definitions and options.output:
        _write(options.output, definitions.module.encode())
        new.notes.extend(
            note for note in definitions.notes if note not in definitions.general_notes
        )
    _show(options, new.as_json(), f"{new}\n".encode(errors="surrogateescape"), new.notes)


def _show_script(options: _Options, definitions: Definitions | None) -> None:
    done = rewrite_script(options.script, options, definitions.script if definitions else None)
    note_inputs(*_files_named_in([done.text]))
    if options.output:
        _write(options.output, done.content, mode=Path(options.script).stat().st_mode)
    described = {
        "script": done.text,
        "commands": [{"line": line, **command.as_json()} for line, command in done.commands],
        "failures": [{"line": line, "reason": reason} for line, reason in done.failures],
        "notes": done.notes,
    }
    _show(options, described, b"" if options.output else done.content, done.notes)
    if done.failures:
        reasons = "".join(f"\n  line {line}: {reason}" for line, reason in done.failures[1:])
        line, reason = done.failures[0]
        raise InputError(
            f"{options.script}, line {line}: {reason}{reasons}\n"
            f"Such lines stay as they were. Commands converted: {len(done.commands)}."
        )


def _show_definitions(definitions: Definitions, options: _Options) -> None:
    module = definitions.module
    if options.output:
        _write(options.output, module.encode())
    defaults = {definition.absl_name: definition.default for definition in definitions.flags}
    described = {"source": module, "flags": defaults, "notes": definitions.notes}
    _show(options, described, b"" if options.output else module.encode(), definitions.notes)


def _show(options: _Options, described: object, content: bytes, notes: Sequence[str]) -> None:
    if options.json:
        console.say_json(described)
        return
    for note in notes:
        console.notice(note)
    # As bytes, since tabs, line ends and the encoding are part of the result.
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(content)
    else:
        sys.stdout.write(content.decode(errors="surrogateescape"))
    sys.stdout.flush()


def _write(name: str, content: bytes, mode: int | None = None) -> None:
    with staged_file(Path(name).resolve()) as staged:
        staged.write_bytes(content)
        if mode is not None:
            staged.chmod(mode & 0o777 | 0o600)
