"""Writes outputs whole or not at all."""

import contextlib
import errno
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_name, check_output_file, refuse_inputs, refuse_url

_SCRATCH = re.compile(r"\.partial-[a-z0-9_]{8}(\.lock)?")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def made_folder(folder: Path) -> Iterator[None]:
    """Makes the folder and its parents. Those that the block leaves empty go again."""
    refuse_url(folder)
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
def scratch_for(output: Path, folder: Path | None = None) -> Iterator[Path]:
    """Yields a hidden temporary folder beside the output, or in `folder`.

    A lock marks it as in use, so that the next writer can clear it if this process is killed.
    """
    folder = folder or output.parent
    scratch = folder / f".partial-{secrets.token_hex(4)}"
    with made_folder(folder), contextlib.ExitStack() as stack:
        stack.callback(_lock_of(scratch).unlink, missing_ok=True)
        with _writing_in(folder):
            remove_stale_scratch(folder)
            stack.enter_context(filelock.FileLock(_lock_of(scratch)))
            scratch.mkdir()
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        try:
            yield scratch
        except _NoRoom as error:
            if not error.is_staged:
                raise
            raise _NoRoom(output, error.cause) from error
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise _NoRoom(output, os.strerror(error.errno)) from error


def remove_stale_scratch(folder: Path) -> None:
    """Clears the temporary folders that killed processes left."""
    for scratch in folder.glob(".partial-*"):
        if _SCRATCH.fullmatch(scratch.name) and scratch.is_dir():
            with contextlib.suppress(OSError):  # Also the timeout, if it is in use.
                with filelock.FileLock(_lock_of(scratch), timeout=0):
                    shutil.rmtree(scratch)
                _lock_of(scratch).unlink()


@contextlib.contextmanager
def staged_file(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yields a temporary name that becomes `path` once the block has succeeded."""
    check_output_file(path, force=True, suffix=suffix)
    with scratch_for(path) as scratch:
        yield scratch / path.name
        refuse_inputs(path)
        move_durably(scratch / path.name, path)


def check_output_folder(path: Path, force: bool) -> None:
    check_name(path)
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give the name of a folder to write.")
    entries_there = path.iterdir() if path.is_dir() else ()
    if not force and any(not _SCRATCH.fullmatch(entry.name) for entry in entries_there):
        raise InputError(f"{path} is not empty. Choose another folder, or pass --force.")


@contextlib.contextmanager
def staged_folder(path: Path, *, force: bool, outdates: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a temporary folder whose content appears at `path` once the block has succeeded.

    With `force`, it replaces files of the same names and those that match an `outdates` pattern.
    Whatever else the folder holds is left alone, at any depth.
    """
    check_output_folder(path, force)
    is_new = not path.exists()
    with scratch_for(path, None if is_new else path) as scratch:
        (new := scratch / "new").mkdir()
        yield new
        if is_new:
            new.rename(path)
        else:
            _merge(new, path, [file for pattern in outdates for file in path.glob(pattern)])


def ignore_in_git(folder: Path, *patterns: str) -> None:
    """Writes the folder's `.gitignore`, unless it has one."""
    with contextlib.suppress(FileExistsError), open(folder / ".gitignore", "x") as file:
        file.writelines(f"{pattern}\n" for pattern in patterns)


def move_durably(source: Path, destination: Path) -> None:
    """Renames a file once its bytes are on the disk."""
    with open(source, "rb+") as file:
        os.fsync(file.fileno())
    source.replace(destination)


def require_room(folder: Path, size: int) -> None:
    """Raises the error of a full disk beforehand, for a library that would crash on it."""
    if shutil.disk_usage(folder).free < size:
        raise OSError(errno.ENOSPC, "")
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.truncate(size)


@contextlib.contextmanager
def reporting_write_errors(errors: type[Exception], path: Path) -> Iterator[None]:
    """Turns a library's error for a full or read-only disk into `InputError`."""
    try:
        yield
    except errors as error:
        cause = str(getattr(error, "message", error)).strip().splitlines()[-1]
        known = (text for text in map(os.strerror, _NO_ROOM) if text in cause)
        raise _NoRoom(path, next(known, cause)) from error


def _merge(new: Path, folder: Path, outdated: Sequence[Path]) -> None:
    """Moves the new files into a folder that exists, after checking all of them."""
    places = {entry: folder / entry.relative_to(new) for entry in sorted(new.rglob("*"))}
    refuse_inputs(*outdated, *places.values())
    for entry, place in places.items():
        if place.exists() and place.is_dir() != entry.is_dir():
            raise InputError(f"{place} is in the way. Move it, or choose another folder.")
    for file in filter(Path.is_file, outdated):
        file.unlink()
    for entry, place in places.items():
        if entry.is_dir():
            place.mkdir(exist_ok=True)
        else:
            place.unlink(missing_ok=True)
            shutil.move(entry, place)


def _lock_of(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}.lock")


class _NoRoom(InputError):
    def __init__(self, output: Path, cause: str) -> None:
        self.cause = cause
        self.is_staged = any(map(_SCRATCH.fullmatch, output.parts))  # The user never named it.
        super().__init__(
            f"Cannot write {output.name if self.is_staged else output}: {cause}. "
            "Free some space on the disk, or write elsewhere."
        )


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise _NoRoom(folder, os.strerror(error.errno)) from error
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another folder."
        ) from error
