"""Refusing an output file before the work that would fill it."""

import os
from collections.abc import Sequence
from pathlib import Path

from lockstep_common.errors import InputError


def check_output_file(path: Path, replaces: Sequence[bytes] = (b"",)) -> None:
    """An existing file is replaced only if it is empty or starts with one of `replaces`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file. Choose another name.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is read-only. Choose another folder.")
    if path.is_file():
        with open(path, "rb") as file:
            start = file.read(256).lstrip()
        if start and not start.startswith(tuple(replaces)):
            raise InputError(f"{path} is another kind of file, and would be lost. Choose another.")
