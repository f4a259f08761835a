"""Where a conversion may write."""

from pathlib import Path

from lockstep_common.checkpoints.locate import checkpoint_files, list_checkpoints
from lockstep_common.errors import InputError


def destination_prefix(destination: Path, source: Path, force: bool) -> Path:
    """A name with `.ckpt` in it is a prefix. In a folder, the source's name is kept."""
    is_prefix = ".ckpt" in destination.name and not destination.is_dir()
    if not is_prefix and destination.exists() and not destination.is_dir():
        raise InputError(f"{destination} is a file. Name a folder, or a prefix such as model.ckpt.")
    prefix = destination if is_prefix else destination / source.name
    if prefix.resolve() == source.resolve():
        raise InputError(f"{prefix} is the source itself. Choose another destination.")
    if is_prefix:
        in_the_way = checkpoint_files(prefix) if prefix.parent.is_dir() else []
    else:
        in_the_way = list_checkpoints(destination)
    if in_the_way and not force:
        raise InputError(
            f"{in_the_way[-1]} is already there. Choose another destination, or pass --force."
        )
    return prefix
