"""Takes an old script to proven TF2 code: captures it, reads its flags and its traps, ports it."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

from converters.compare.findings import Section
from converters.flags.definitions.reading import read_definitions
from converters.generate.pipeline import (
    CodeOptions,
    GenerateOptions,
    Ported,
    Script,
    check_folder,
    write_port,
)
from converters.generate.port_file import CAPTURE, port_folder_of
from converters.old_scripts import AuditOptions, RecordOptions, audit, record
from lockstep_common import console
from lockstep_common.checkpoints import captures
from lockstep_common.cli.options import flag, flag_specs, spell
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import guarded, note_inputs

FLAGS_MODULE = "old_flags.py"
_STDERR = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class MigrateOptions(CodeOptions, RecordOptions):
    output: str = flag("", "The folder for the TF2 code.")
    resume: bool = flag(False, "Go on from the capture that --output already holds.")


@guarded()
def migrate(
    script: str | Path, arguments: Sequence[str], options: MigrateOptions, is_module: bool = False
) -> Ported:
    """Records an old script, and writes TF2 code with a method for each kind of call it made.

    Args:
      script: Its file, or with `is_module` its name as for `python -m`.
      arguments: The script's own.
      options: The output folder, and what to port.

    Returns:
      The proof against what the script got, whose `equal` says whether the code may be trusted.
    """
    options.require("output")
    folder, target = Path(options.output), [*["-m"] * is_module, str(script)]
    file = Path(f"{str(script).replace('.', '/')}.py" if is_module else script)
    note_inputs(file)
    if not options.resume:
        check_folder(folder, options.force)
        console.notice(f"1/3 Recording {script}. Whatever it writes is discarded afterwards.")
        record(script, arguments, options, is_module, folder / CAPTURE, stdout=_STDERR)
    elif not captures.read_description(folder / CAPTURE):
        raise InputError(f"{folder / CAPTURE} is no capture, so there is nothing to --resume.")
    elif port_folder_of(folder) and not options.force:
        raise InputError(f"{folder} already holds the code. Pass --force to write it again.")
    try:
        console.notice("2/3 Reading its flags, and looking for traps in its code.")
        notes, files = _converted_flags(file)
        sections = [
            Section("The script's flags", [(note,) for note in notes]),
            _audited(Path() if is_module else file.parent, folder, options),
        ]
        console.notice("3/3 Writing the TF2 code, and proving it on the script's batches.")
        chosen = {name: getattr(options, name) for name in flag_specs(CodeOptions)}
        chosen["force"] = True  # The folder holds the capture.
        return write_port(
            folder / CAPTURE, folder, GenerateOptions(**chosen), Script(sections, files)
        )
    except InputError as error:
        given = options.values().items()
        flags = [f"--{n}={spell(v)}" for n, v in given if options.is_given(n) and n != "resume"]
        # It is not run again, so it needs none of its arguments, which may be secrets.
        words = ["lockstep", "migrate", "--resume", *flags, *target]
        command = shlex.join(words)
        raise InputError(f"{error} The capture is kept. To go on from it: {command}") from error


def _converted_flags(script: Path) -> tuple[list[str], dict[str, str]]:
    """Returns notes on the script's flags, and the module that defines them with absl."""
    try:
        definitions = read_definitions(script)
    except (InputError, OSError) as error:
        return [f"They were not converted: {error}"], {}
    note = (
        f"{FLAGS_MODULE} defines them with absl, for your data loader. The values that shaped the "
        "network and its training are written into model.py and train.py."
    )
    return [note, *definitions.notes], {FLAGS_MODULE: definitions.module}


def _audited(sources: Path, output: Path, options: MigrateOptions) -> Section:
    title = "What the audit found in the script's folder"
    try:
        entries = audit(sources, AuditOptions(python=options.python))
    except (InputError, RuntimeError) as error:
        return Section(title, [(f"The audit did not run: {error}",)])
    rows = [
        (f"{entry.file}:{entry.line}", entry.kind, entry.name, entry.note)
        for entry in entries
        if entry.kind != "supplied" and output.resolve() not in Path(entry.file).resolve().parents
    ]
    return Section(title, rows, ("where", "kind", "name", "note"))
