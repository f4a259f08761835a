"""The project's JSON files, each of which states the version of its format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs

Content = TypeVar("Content")


def write_versioned(path: Path, version: int, content: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=2)
    path.write_text(text + "\n", encoding="utf-8")


def read_versioned(path: Path, newest: int, is_input: bool = True) -> dict[str, Any]:
    """Reads one of our JSON files, and raises if its `format_version` is too new."""
    if is_input:
        note_inputs(path)
    try:
        content = json.loads(path.read_bytes())
        check_version(content["format_version"], newest, path)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(path, error) from error
    return dict(content)


def read_as(kind: type[Content], path: Path, newest: int, is_input: bool = True) -> Content:
    """Reads one of our JSON files into a class, and checks each field against its type."""
    try:
        return msgspec.convert(read_versioned(path, newest, is_input), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise _damaged(path, error) from error


def check_version(version: int, newest: int, path: Path) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade tf-lockstep."
        )


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is damaged ({error}). Restore it from a copy.")
