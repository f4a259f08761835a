"""`port.json`, which sets a port's names against the old graph's."""

import dataclasses
from pathlib import Path
from typing import Any

from lockstep_common.formats.versioned import read_as, write_versioned

FILE = "port.json"
CHECKPOINTS = "checkpoints"
CAPTURE = "capture"
"""The one folder with samples of the user's data."""
BATCHES, FIGURES = "batches.npz", "parity.npz"
LEFT_BEHIND = "left_behind/tensors"
"""The old checkpoint's tensors that the code has no use for."""
_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Variable:
    attribute: str
    key: str
    """In the port's checkpoints."""
    shape: list[int]
    """In TF1."""
    stored_as: str
    """In the old checkpoint. Empty where that lacked it."""
    slice_spec: str


@dataclasses.dataclass(frozen=True)
class Names:
    keras: int
    predict: dict[str, Any]
    steps: dict[str, dict[str, Any]]
    variables: dict[str, Variable]
    """By the graph's node."""
    checkpoint: str
    """The old checkpoint's name, without the number of its step."""
    counter: str
    """The variable that gave that number, if any."""
    left_behind: list[str]
    restores: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The methods that go back to a checkpoint, each with the places where the script does."""

    def write(self, folder: Path) -> None:
        write_versioned(folder / FILE, _VERSION, dataclasses.asdict(self))


def read_names(folder: Path) -> Names:
    return read_as(Names, folder / FILE, _VERSION)


def port_folder_of(source: Path) -> Path | None:
    """Returns the port that a path is, or whose checkpoints it names."""
    folders = [path.parent for path in (source, source.parent) if path.name == CHECKPOINTS]
    return next((folder for folder in (source, *folders) if (folder / FILE).is_file()), None)
