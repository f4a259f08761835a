"""Puts a checkpoint's files in place so that a half-written one never looks whole."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from google.protobuf import text_encoding

from lockstep_common.checkpoints.locate import (
    STATE_FILE,
    checkpoint_files,
    has_foreign_state_file,
    is_checkpoint,
    list_checkpoints,
)
from lockstep_common.checkpoints.record import Record, readable_record
from lockstep_common.formats.outputs import move_durably, scratch_for

STAND_IN = "incoming-"

Writer = Callable[[Path], None]
"""Writes a checkpoint's tensors under the given prefix."""


def publish(prefix: Path, write: Writer, record: Record) -> None:
    """Writes under a temporary name, then renames, the index last."""
    with scratch_for(prefix) as scratch:
        staged = scratch / prefix.name
        write(staged)
        record.write(staged)
        stand_in = prefix.with_name(STAND_IN + prefix.name)
        # Several files cannot be replaced at once, so a whole one stands by meanwhile.
        is_free = not is_checkpoint(stand_in) or written_name(stand_in) in ("", prefix.name)
        if is_free and is_checkpoint(prefix):
            remove_checkpoint(stand_in)
            _duplicate(staged, scratch / stand_in.name)
            move_checkpoint(scratch / stand_in.name, prefix.parent)
        remove_checkpoint(prefix)
        move_checkpoint(staged, prefix.parent)
        if is_free:
            remove_checkpoint(stand_in)


def move_checkpoint(prefix: Path, folder: Path) -> None:
    for file in checkpoint_files(prefix):
        move_durably(file, folder / file.name)


def remove_checkpoint(prefix: Path) -> None:
    for file in reversed(replaced_files(prefix)):
        file.unlink()


def replaced_files(prefix: Path) -> list[Path]:
    """Lists the files that go when a checkpoint is replaced or deleted.

    A graph that Lockstep did not write stays, and so does a file that only has the prefix's name.
    """
    files = checkpoint_files(prefix) if prefix.parent.is_dir() else []
    record = readable_record(prefix)
    has_own_graph = record is not None and (record.written_by, record.kind) == ("train", "tf1")
    kept = {prefix} if has_own_graph else {prefix, prefix.with_name(f"{prefix.name}.meta")}
    return [file for file in files if file not in kept]


def written_name(prefix: Path) -> str | None:
    """Returns the name in the record, which is empty in an early one, or None without a record."""
    record = readable_record(prefix)
    return record.name if record else None


def mark_latest(prefix: Path) -> None:
    """Writes the `checkpoint` file with relative names, so that the folder can be moved."""

    def line(field: str, checkpoint: Path) -> str:
        return f'{field}: "{text_encoding.CEscape(os.fsencode(checkpoint.name), False)}"\n'

    if has_foreign_state_file(prefix.parent):
        return
    earlier = [other for other in list_checkpoints(prefix.parent) if other != prefix]
    lines = [line("all_model_checkpoint_paths", checkpoint) for checkpoint in [*earlier, prefix]]
    with scratch_for(prefix) as scratch:
        text = line("model_checkpoint_path", prefix) + "".join(lines)
        (scratch / STATE_FILE).write_text(text, encoding="ascii")
        move_durably(scratch / STATE_FILE, prefix.parent / STATE_FILE)


def _duplicate(prefix: Path, copy: Path) -> None:
    for file in checkpoint_files(prefix):
        twin = copy.with_name(copy.name + file.name.removeprefix(prefix.name))
        try:
            os.link(file, twin)
        except OSError:
            shutil.copyfile(file, twin)
