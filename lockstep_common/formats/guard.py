"""Decides whether an output may be written. No output of a command replaces one of its inputs.

Readers note each file that they open. Files are known by identity, so links and other spellings
of a path count.
"""

import contextlib
import contextvars
import dataclasses
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lockstep_common.errors import InputError

SOFTWARE = "tf-lockstep"
"""What a picture's metadata name as its maker."""

IsOwn = Callable[[Path], bool]
"""Tells whether Lockstep wrote a file, as the same kind of output."""

_Identity = tuple[int, ...]


@dataclasses.dataclass
class _Files:
    inputs: dict[_Identity, str] = dataclasses.field(default_factory=dict)
    to_replace: dict[_Identity, Path] = dataclasses.field(default_factory=dict)


_files = contextvars.ContextVar[_Files | None]("files", default=None)
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A `Path` keeps only one of the two slashes.
_OTHER_FORMATS = ".pb .pbtxt .onnx .pt .pth .keras .tflite .safetensors .mlmodel .mlpackage .engine"


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Remembers the inputs that are read in a command or function, and in those that it calls."""
    token = _files.set(_known_files())
    try:
        yield
    finally:
        _files.reset(token)


def note_inputs(*paths: str | Path) -> None:
    """Protects these files until the command ends. What is no file is passed over.

    Raises at once for a file that an output is to replace, so that no work is done in vain.
    """
    if files := _files.get():
        noted = {identity: str(path) for path in paths if (identity := _identity(path))}
        files.inputs |= noted
        refuse_inputs(*(path for identity, path in files.to_replace.items() if identity in noted))


def is_input(path: Path) -> bool:
    return _identity(path) in _known_files().inputs


def refuse_inputs(*paths: Path) -> None:
    """Raises if writing or removing one of these would cost an input."""
    for path in paths:
        if name := _known_files().inputs.get(_identity(path) or ()):
            same = "" if Path(name) == path else f"the same file as {name}, "
            raise InputError(
                f"{path} is {same}an input of this command, and would be lost. "
                "Choose another name for the output."
            )


def check_output_file(
    path: Path, force: bool = False, is_own: IsOwn | None = None, suffix: str = ""
) -> None:
    """Raises unless the file is new, is Lockstep's own, or may be replaced because of `force`."""
    check_name(path, suffix)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. Choose another name.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another folder.")
    refuse_inputs(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a device or a pipe. Give the name of a file to write.")
    if path.exists() and not force and not (is_own and (not path.stat().st_size or is_own(path))):
        whose = ", and Lockstep cannot tell that it wrote it" if is_own else ""
        raise InputError(f"{path} is already there{whose}. Choose another name, or pass --force.")
    if identity := _identity(path):
        _known_files().to_replace[identity] = path


def holding(mark: bytes) -> IsOwn:
    """Returns a test for a mark near the start or the end of a file."""

    def is_own(path: Path) -> bool:
        with open(path, "rb") as file:
            start = file.read(4096)
            file.seek(max(0, path.stat().st_size - 4096))
            return mark in start or mark in file.read()

    return is_own


def check_name(path: Path, suffix: str = "") -> None:
    """Raises for a URL, and for a name that promises a model format other than `suffix`."""
    refuse_url(path)
    if path.suffix.lower() in set(_OTHER_FORMATS.split()) - {suffix} and not path.is_dir():
        raise InputError(
            f"{path} is named like a {path.suffix} model, which Lockstep does not write "
            + ("without --model. " if path.suffix == ".keras" else "here. ")
            + "Choose a name without that suffix."
        )


def refuse_url(path: Path) -> None:
    if _URL.match(path.as_posix()) and not path.exists():
        url = path.as_posix().replace(":/", "://", 1)
        raise InputError(f"{url} is a URL. Use a local path, and copy the files yourself.")


def check_readable_by_tensorflow(path: Path) -> None:
    """Raises for a place from which a checkpoint or a SavedModel could not be read back."""
    if found := re.search(r"[\[*?\\]", "/".join(path.parts[bool(path.anchor) :])):
        raise InputError(
            f"TensorFlow takes the {found[0]} in {path} for a pattern, and cannot read from "
            "there. Use a name without it."
        )


def _known_files() -> _Files:
    """Returns those of the running command, or none outside of one."""
    return _files.get() or _Files()


def _identity(path: str | Path) -> _Identity | None:
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    # The time tells a file from an earlier one that was deleted and had the same number.
    return status.st_dev, status.st_ino, status.st_mtime_ns
