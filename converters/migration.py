"""Takes an old script to proven TF2 code: captures it, reads its flags and its traps, ports it."""

import dataclasses
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from converters.compare.findings import Section
from converters.flags.definitions.reading import read_definitions
from converters.generate.names_file import port_folder_of
from converters.generate.porting import CodeOptions, GenerateOptions, Ported, check_folder, port
from converters.old_scripts import AuditOptions, RunOptions, audit, command_for
from lockstep_common import console
from lockstep_common.checkpoints import captures
from lockstep_common.cli.options import flag, flag_specs, spell
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import guarded
from lockstep_common.formats.outputs import staged_file

CAPTURE, FLAGS_MODULE = "capture", "old_flags.py"
_STDERR = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class MigrateOptions(CodeOptions, AuditOptions):
    output: str = flag("", "The folder for the TF2 code.")
    packages: tuple[str, ...] = flag((), "Installed packages that are old code too.")
    capture_calls: int = flag(6, "How many calls that change variables to record.", minimum=1)
    resume: bool = flag(False, "Go on from the capture that --output already holds.")


@guarded()
def migrate(
    script: str | Path, arguments: Sequence[str], options: MigrateOptions, is_module: bool = False
) -> Ported:
    """Runs an old script for a few training steps, and writes TF2 code that takes over.

    Args:
      script: Its file, or with `is_module` its name as for `python -m`.
      arguments: The script's own.
      options: The output folder, and what to port.

    Returns:
      The proof on the script's own batches, whose `equal` says whether the code may be trusted.
    """
    options.require("output")
    folder, target = Path(options.output), [*["-m"] * is_module, str(script), *arguments]
    file = Path(f"{str(script).replace('.', '/')}.py" if is_module else script)
    if not options.resume:
        check_folder(folder, options.force)
        console.notice(f"1/3 Running {script} until it has trained a few steps.")
        _capture(script, arguments, options, is_module)
    elif not captures.read_description(folder / CAPTURE):
        raise InputError(f"{folder / CAPTURE} is no capture, so there is nothing to --resume.")
    elif port_folder_of(folder) and not options.force:
        raise InputError(f"{folder} already holds the code. Pass --force to write it again.")
    try:
        console.notice("2/3 Reading its flags, and looking for traps in its code.")
        sections = [
            Section("The script's flags", [(note,) for note in _convert_flags(file, folder)]),
            _audited(Path() if is_module else file.parent, folder, options),
        ]
        console.notice("3/3 Writing the TF2 code, and proving it on the script's batches.")
        chosen = {name: getattr(options, name) for name in flag_specs(CodeOptions)}
        chosen["force"] = True  # The folder holds the capture.
        facts = {"script": shlex.join(target)}
        return port(folder / CAPTURE, folder, GenerateOptions(**chosen), facts, sections)
    except InputError as error:
        given = options.values().items()
        flags = [f"--{n}={spell(v)}" for n, v in given if options.is_given(n) and n != "resume"]
        command = shlex.join(["lockstep", "migrate", "--resume", *flags, *target])
        raise InputError(f"{error} The capture is kept. To go on from it: {command}") from error


def _capture(
    script: str | Path, arguments: Sequence[str], options: MigrateOptions, is_module: bool
) -> None:
    shared = {
        name: getattr(options, name) for name in ("python", "packages", "capture_calls", "force")
    }
    running = RunOptions(capture=str(Path(options.output, CAPTURE)), **shared)
    status = subprocess.call(command_for(script, arguments, running, is_module), stdout=_STDERR)
    if status or not captures.read_description(Path(running.capture)):
        command = shlex.join(["lockstep", "run", *["-m"] * is_module, str(script), *arguments])
        raise InputError(
            f"{script} ended with status {status} before it had trained, so nothing was written. "
            f"Make this train first: {command}"
        )


def _convert_flags(script: Path, folder: Path) -> Iterator[str]:
    try:
        definitions = read_definitions(script)
    except (InputError, OSError) as error:
        yield f"They were not converted: {error}"
        return
    with staged_file(folder / FLAGS_MODULE) as staged:
        staged.write_text(definitions.module, encoding="utf-8")
    yield (
        f"{FLAGS_MODULE} defines them with absl, for your data loader. The values that shaped the "
        "network and its training are written into model.py and train.py."
    )
    yield from definitions.notes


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
