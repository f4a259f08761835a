"""`convert --to=saved_model` for a folder that `migrate` or `port` wrote."""

import dataclasses
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from converters.generate.convert_back import is_migrated_program, newest_checkpoint
from converters.generate.port_file import CAPTURE, CHECKPOINTS
from converters.migration import command_in
from converters.serving import checking
from converters.serving.checking import EXPECTED, MODEL
from lockstep_common.checkpoints.locate import checkpoint_files, find_checkpoint
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.outputs import check_output_folder, staged_folder
from lockstep_common.formats.versioned import read_as
from lockstep_common.startup import expect_any_graph, quiet_startup

_KERAS_FILES = (".h5", ".hdf5")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServingOptions(Options):
    to: str = flag("", "Must be saved_model.")
    checkpoint: str = flag("", "The weights to export. Default: the newest that were saved.")
    command: str = flag("", "The command that builds the network. Default: the migrated ones.")
    force: bool = flag(False, "Replace what is at the destination.")
    unguarded: bool = flag(
        False, "Run the program even where the system cannot protect your files."
    )


@dataclasses.dataclass(frozen=True)
class Served:
    inputs: dict[str, list[int | None]]
    outputs: list[str]
    has_free_batch_size: bool


@dataclasses.dataclass(frozen=True)
class Export:
    source: Path
    """The checkpoint."""
    destination: Path
    signatures: dict[str, Served]


@dataclasses.dataclass
class _Recorded:
    commands: list[dict[str, Any]]


def export(folder: Path, destination: Path, options: ServingOptions) -> Export:
    check_output_folder(destination, options.force)
    is_program = is_migrated_program(folder)
    if options.checkpoint:
        given = Path(options.checkpoint)
        weights = (
            given if given.suffix in _KERAS_FILES and given.is_file() else find_checkpoint(given)
        )
    else:
        weights = (
            newest_checkpoint(folder, _KERAS_FILES)
            if is_program
            else find_checkpoint(folder / CHECKPOINTS)
        )
    if weights.is_dir():  # It was saved to a folder's own path, and its files have no name.
        files, stem = [weights / ".index", *weights.glob(".data-*")], ""
    else:
        files, stem = [weights] if weights.is_file() else checkpoint_files(weights), weights.name
    note_inputs(folder, *files)
    expect_any_graph()
    with quiet_startup():
        import tensorflow  # noqa: F401  Its processes are forked from this one.

        from converters.proving.runs import Run
        from converters.proving.worker import Job
    with tempfile.TemporaryDirectory(prefix="lockstep-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        (scratch / "weights").mkdir()
        for file in files:  # The program may save over them as it runs.
            shutil.copy(file, scratch / "weights")
        commands = _commands_of(folder, options) if is_program else [(["train.py"], False)]
        job = Job(commands, str(folder.resolve()), unguarded=options.unguarded)
        job.exports, job.is_a_port = f"{scratch}/weights/{stem}", not is_program
        job.starts_in_root = not options.command
        run = Run(job, scratch / "run")
        outcomes = run.outcomes()
        written = sorted(run.outlet.glob(f"*/{EXPECTED}"), key=lambda file: int(file.parent.name))
        if not written:
            raise InputError(_why_nothing_is_served(outcomes, weights, job.exports))
        _check(written[-1].parent)
        with staged_folder(
            destination, force=options.force, outdates=["variables/variables.*"]
        ) as staged:
            shutil.copytree(written[-1].with_name(MODEL), staged, dirs_exist_ok=True)
        expected = pickle.loads(written[-1].read_bytes())
    return Export(weights, destination, {name: _described(own) for name, own in expected.items()})


def _commands_of(folder: Path, options: ServingOptions) -> list[tuple[list[str], bool]]:
    if options.command:
        (script, *words), is_module = command_in(options.command)
        inside = folder / script if (folder / script).is_file() else Path(script)
        return [([script if is_module else str(inside.resolve()), *words], is_module)]
    file = folder / CAPTURE / "replay" / "commands.json"
    if not file.exists():
        raise InputError(f"{folder} has lost its {CAPTURE}/. Name a script of it with --command.")
    return [(own["words"], own["is_module"]) for own in read_as(_Recorded, file, 1).commands]


def _why_nothing_is_served(outcomes: list[Any], weights: Path, copy: str) -> str:
    failures = [
        own.facts.get("refusal") or (own.status and f"{own.place}: {own.failure}")
        for own in outcomes
    ]
    if failure := next(filter(None, failures), None):
        return (
            f"{failure.replace(copy, str(weights))} Give --command the flags that {weights} was "
            "trained with, or name other weights with --checkpoint."
        )
    return (
        "These commands compute nothing without training, so there is nothing to serve. Give "
        "--command one that predicts."
    )


def _check(folder: Path) -> None:
    command = [sys.executable, checking.__file__, str(folder)]
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"The export failed its check, and is not written: {last}")


def _described(expected: dict[str, Any]) -> Served:
    return Served(expected["shapes"], list(expected["results"]), expected["is_free"])
