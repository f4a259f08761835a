"""The folder that `lockstep run --capture` writes. docs/old-scripts.md describes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lockstep_common.formats.versioned import read_versioned, write_versioned

FORMAT_VERSION = 1
DESCRIPTION = "capture.json"
BEFORE, AFTER = "model.ckpt", "after/model.ckpt"
CALLS = "calls.npz"


def write_description(
    folder: Path, command: Sequence[str], calls: Sequence[Any], names: Mapping[str, str]
) -> None:
    write_versioned(
        folder / DESCRIPTION, FORMAT_VERSION, {"command": command, "calls": calls, "names": names}
    )


def read_description(folder: Path) -> dict[str, Any] | None:
    """Returns a capture's description, or None for any other folder. Raises if it is too new."""
    is_capture = all((folder / name).is_file() for name in (DESCRIPTION, CALLS))
    return read_versioned(folder / DESCRIPTION, FORMAT_VERSION) if is_capture else None
