"""Puts a checkpoint's files in place so that a half-written one never looks whole."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from google.protobuf import text_encoding

from lockstep_common.checkpoints.locate import (
    STATE_FILE,
    checkpoint_files,
    is_checkpoint,
    list_checkpoints,
)
from lockstep_common.checkpoints.record import Record
from lockstep_common.formats.outputs import move_durably, scratch_in, staged_file

Writer = Callable[[Path], None]
"""Writes a checkpoint's tensors under the given prefix."""


def publish(prefix: Path, write: Writer, record: Record) -> None:
    """Writes under a temporary name, then renames, the index last."""
    with scratch_in(prefix.parent) as scratch:
        staged = scratch / prefix.name
        write(staged)
        record.write(staged)
        stand_in = prefix.with_name(f"incoming-{prefix.name}")
        if is_checkpoint(prefix):
            # Several files cannot be replaced at once, so a whole one stands by meanwhile.
            remove_checkpoint(stand_in)
            _duplicate(staged, scratch / stand_in.name)
            move_checkpoint(scratch / stand_in.name, prefix.parent)
        remove_checkpoint(prefix)
        move_checkpoint(staged, prefix.parent)
        remove_checkpoint(stand_in)


def move_checkpoint(prefix: Path, folder: Path) -> None:
    for file in checkpoint_files(prefix):
        move_durably(file, folder / file.name)


def remove_checkpoint(prefix: Path) -> None:
    for file in reversed(checkpoint_files(prefix)):
        file.unlink()


def mark_latest(prefix: Path) -> None:
    """Writes the `checkpoint` file with relative names, so that the folder can be moved."""

    def line(field: str, checkpoint: Path) -> str:
        return f'{field}: "{text_encoding.CEscape(os.fsencode(checkpoint.name), False)}"\n'

    earlier = [other for other in list_checkpoints(prefix.parent) if other != prefix]
    lines = [line("all_model_checkpoint_paths", checkpoint) for checkpoint in [*earlier, prefix]]
    with staged_file(prefix.parent / STATE_FILE) as staged:
        staged.write_text(line("model_checkpoint_path", prefix) + "".join(lines), encoding="ascii")


def _duplicate(prefix: Path, copy: Path) -> None:
    for file in checkpoint_files(prefix):
        twin = copy.with_name(copy.name + file.name.removeprefix(prefix.name))
        try:
            os.link(file, twin)
        except OSError:
            shutil.copyfile(file, twin)
