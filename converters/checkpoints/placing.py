"""Putting the conversion of anyone's checkpoint in its place."""

from pathlib import Path

from lockstep_common.checkpoints import publishing
from lockstep_common.checkpoints.locate import STATE_FILE
from lockstep_common.checkpoints.record import Record
from lockstep_common.errors import InputError


def check_free(file: Path, force: bool) -> None:
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of a file to write.")
    if file.exists() and not force:
        raise InputError(f"{file} is already there. Choose another name, or pass --force.")


def publish_at(prefix: Path, destination: Path, write: publishing.Writer, record: Record) -> None:
    """A prefix that the user chose does not displace the latest checkpoint of its folder."""
    publishing.publish(prefix, write, record)
    if prefix != destination or not (prefix.parent / STATE_FILE).exists():
        publishing.mark_latest(prefix)
