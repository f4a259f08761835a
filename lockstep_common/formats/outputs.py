"""Writes outputs whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from lockstep_common.errors import InputError


def check_output_file(path: Path, replaces: Sequence[bytes] = (b"",), force: bool = True) -> None:
    """Raises unless the file is new, empty or starts with one of `replaces`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. Choose another name.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another folder.")
    if path.exists() and not force:
        raise InputError(f"{path} is already there. Choose another name, or pass --force.")
    if path.is_file():
        with open(path, "rb") as file:
            start = file.read(256).lstrip()
        if start and not start.startswith(tuple(replaces)):
            raise InputError(f"{path} is another kind of file, and would be lost. Choose another.")


_SCRATCH = ".partial-"


@contextlib.contextmanager
def made_folder(folder: Path) -> Iterator[None]:
    """Makes the folder and its parents. Those that the block leaves empty go again."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with _writing_in(folder):
            folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            with contextlib.suppress(OSError):
                path.rmdir()


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yields a hidden temporary folder inside `folder`."""
    with made_folder(folder):
        with _writing_in(folder):
            scratch = tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder)
        with scratch:
            yield Path(scratch.name)


def remove_scratch(folder: Path) -> None:
    """Clears what a killed process left. No other may be writing in the folder."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yields a temporary name that becomes `path` once the block has succeeded."""
    check_output_file(path)
    with scratch_in(path.parent) as scratch:
        yield scratch / path.name
        move_durably(scratch / path.name, path)


@contextlib.contextmanager
def staged_folder(path: Path, *, force: bool, outdates: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a temporary folder whose content appears at `path` once the block has succeeded.

    With `force`, it replaces entries of the same names and those that match an `outdates`
    pattern. Whatever else the folder holds is left alone.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give the name of a folder to write.")
    entries_there = path.iterdir() if path.is_dir() else ()
    if not force and any(not entry.name.startswith(_SCRATCH) for entry in entries_there):
        raise InputError(f"{path} is not empty. Choose another folder, or pass --force.")
    is_new = not path.exists()
    with scratch_in(path.parent if is_new else path) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        if is_new:
            new.rename(path)
            return
        old.mkdir()
        entries = sorted(new.iterdir())
        outdated = {match for pattern in outdates for match in path.glob(pattern)}
        for entry in outdated | {path / entry.name for entry in entries}:
            if entry.exists():
                shutil.move(entry, old / entry.name)
        for entry in entries:
            entry.rename(path / entry.name)


def move_durably(source: Path, destination: Path) -> None:
    """Renames a file once its bytes are on the disk."""
    with open(source, "rb+") as file:
        os.fsync(file.fileno())
    source.replace(destination)


@contextlib.contextmanager
def reporting_write_errors(errors: type[Exception], path: Path) -> Iterator[None]:
    """Turns a library's error for a full or read-only disk into `InputError`."""
    try:
        yield
    except errors as error:
        cause = str(getattr(error, "message", error)).strip().splitlines()[-1]
        raise InputError(f"Cannot write {path.name}: {cause}. Check the disk's space.") from error


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another folder."
        ) from error
