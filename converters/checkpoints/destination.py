"""Chooses where a conversion writes, and publishes it there."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lockstep_common.checkpoints import publishing
from lockstep_common.checkpoints.locate import (
    STATE_FILE,
    checkpoint_files,
    has_foreign_state_file,
    list_checkpoints,
)
from lockstep_common.checkpoints.record import Position, Record
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_name, check_readable_by_tensorflow, refuse_inputs
from lockstep_common.tensors import Array


def publish_at(prefix: Path, destination: Path, write: publishing.Writer, record: Record) -> None:
    """Publishes a checkpoint, and marks it as the folder's latest."""
    refuse_inputs(*_replaced(prefix, destination))
    publishing.publish(prefix, write, record)
    if _becomes_latest(prefix, destination):
        publishing.mark_latest(prefix)


def destination_prefix(destination: Path, source: Path, force: bool) -> Path:
    """Returns the prefix to write, and raises if something is in the way.

    A name with `.ckpt` in it is a prefix. In a folder, the source's name is kept.
    """
    is_prefix = ".ckpt" in destination.name and not destination.is_dir()
    if not is_prefix and destination.exists() and not destination.is_dir():
        raise InputError(f"{destination} is a file. Name a folder, or a prefix such as model.ckpt.")
    name = "model.ckpt" if source.suffix in (".pb", ".pbtxt") else source.name
    prefix = destination if is_prefix else destination / name
    if prefix.resolve() == source.resolve():
        raise InputError(f"{prefix} is the source itself. Choose another destination.")
    check_name(destination)
    check_readable_by_tensorflow(prefix)
    refuse_inputs(*_replaced(prefix, destination))
    in_the_way = checkpoint_files(prefix) if prefix.parent.is_dir() else []
    if not is_prefix:
        in_the_way += [destination / STATE_FILE] if has_foreign_state_file(destination) else []
        in_the_way += list_checkpoints(destination)
    if in_the_way and not force:
        raise InputError(
            f"{in_the_way[-1]} is already there. Choose another destination, or pass --force."
        )
    return prefix


def publish_copy(
    prefix: Path,
    destination: Path,
    checkpoint: StoredCheckpoint,
    sources: Mapping[str, str],
    record: Record,
    **extras: Any,
) -> None:
    """Streams the checkpoint to `prefix` as `record.kind`. `extras` go to `write_streamed`."""
    from converters.checkpoints.streaming import write_streamed

    def write(staged: Path) -> None:
        write_streamed(staged, checkpoint, sources, record.kind, **extras)

    publish_at(prefix, destination, write, record)


def publish_tf1(
    prefix: Path, destination: Path, tensors: Mapping[str, Array], step: int | None, source: Path
) -> None:
    """Publishes these arrays as the TF1 checkpoint that `source` goes back to."""
    from tf2.checkpoints.bundles import save_tensors

    record = Record("", "tf1", "convert", Position(step or 0), {}, str(source.resolve()))
    publish_at(prefix, destination, lambda staged: save_tensors(staged, tensors), record)


def refuse_same_kind(checkpoint: StoredCheckpoint, kind: str) -> None:
    if checkpoint.kind == kind:
        other = "tf1" if kind == "tf2" else "tf2"
        raise InputError(f"{checkpoint.prefix} is already {kind}. Did you mean --to={other}?")


def _becomes_latest(prefix: Path, destination: Path) -> bool:
    """Returns False for a prefix that the user chose, which does not displace a folder's latest."""
    return prefix != destination or not (prefix.parent / STATE_FILE).exists()


def _replaced(prefix: Path, destination: Path) -> list[Path]:
    state = [prefix.parent / STATE_FILE] if _becomes_latest(prefix, destination) else []
    return [*publishing.replaced_files(prefix), *state]
