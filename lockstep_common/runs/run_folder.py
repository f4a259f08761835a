"""The folder of a training run: one run at a time, and the newest few checkpoints."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from lockstep_common import console
from lockstep_common.checkpoints import publishing
from lockstep_common.checkpoints.locate import checkpoint_files, list_checkpoints
from lockstep_common.checkpoints.record import Record, readable_record
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_name, check_readable_by_tensorflow
from lockstep_common.formats.outputs import made_folder, remove_stale_scratch

LOCK_FILE = ".lockstep.lock"


@contextlib.contextmanager
def occupying(folder: Path, flag: str) -> Iterator[None]:
    """Keeps other runs out. The system frees the lock when a process dies, however it dies."""
    check_name(folder)
    check_readable_by_tensorflow(folder)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write in {existing}. Choose another --{flag}.")
    with made_folder(folder), _locked(folder, flag):
        try:
            remove_stale_scratch(folder)
            yield
        finally:
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink()


def refuse_if_occupied(folder: Path, flag: str) -> None:
    """Answers before a large network is built."""
    if (folder / LOCK_FILE).is_file():
        with _locked(folder, flag):
            pass


def add_checkpoint(prefix: Path, write: publishing.Writer, record: Record, kept: int) -> None:
    """Writes a checkpoint, and only then deletes the run's oldest ones."""
    is_taken = any(".data-" not in file.name for file in checkpoint_files(prefix))
    if is_taken and not _is_disposable(prefix, record, prefix.name):
        _set_aside(prefix)
    publishing.publish(prefix, write, record)
    publishing.mark_latest(prefix)
    present = list_checkpoints(prefix.parent)
    older = [p for p in present if p != prefix and _is_disposable(p, record, prefix.name)]
    for outdated in older[: max(0, len(older) + 1 - kept)]:
        publishing.remove_checkpoint(outdated)
    publishing.mark_latest(prefix)


@contextlib.contextmanager
def _locked(folder: Path, flag: str) -> Iterator[None]:
    try:
        # The wait outlasts another worker's look at the lock.
        held = filelock.FileLock(folder / LOCK_FILE).acquire(timeout=0.5)
    except filelock.Timeout:
        raise InputError(
            f"Another run is training in {folder}. Stop it, or choose another --{flag}."
        ) from None
    with held:
        yield


def _is_disposable(prefix: Path, newest: Record, newest_name: str) -> bool:
    """Returns whether this path's training wrote the checkpoint under that name.

    The checkpoint that the run was told to start from is an input, and is never disposable.
    """
    record = readable_record(prefix)
    if record is None or (record.written_by, record.kind) != ("train", newest.kind):
        return False
    indexes = [Path(f"{name}.index") for name in (prefix, newest.source)]
    if all(map(Path.is_file, indexes)) and os.path.samefile(*indexes):
        return False
    name = prefix.name.removeprefix(publishing.STAND_IN)
    if record.name:
        return record.name == name
    return re.sub(r"\d+", "0", name) == re.sub(r"\d+", "0", newest_name)


def _set_aside(prefix: Path) -> None:
    candidates = (prefix.parent / f"replaced-{number}" for number in itertools.count(1))
    folder = next(folder for folder in candidates if not folder.exists())
    folder.mkdir()
    publishing.move_checkpoint(prefix, folder)
    console.notice(f"Moved {prefix}, which this run did not write, to {folder}.")
