"""The JSON beside a checkpoint that Lockstep wrote."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.formats.versioned import read_versioned, write_versioned
from lockstep_common.tensors import Array


def steps_from_powers(
    checkpoint: Mapping[str, Array], beta2: float = 0.999, name: str = "beta2_power"
) -> int | None:
    """Counts the steps taken from the power that TF1's Adam stores.

    After n steps the power is beta2^(n + 1), until it underflows to 0 near step 87,000.
    """
    if name not in checkpoint or checkpoint[name].size != 1:
        return None
    power = float(checkpoint[name].item())
    if not (0 < power < 1 and 0 < beta2 < 1):
        return None
    # The float32 value of beta2 is the one that was multiplied; the double miscounts late steps.
    return max(0, round(math.log(power) / math.log(float(np.float32(beta2)))) - 1)


FORMAT_VERSION = 1
SUFFIX = ".lockstep.json"


@dataclasses.dataclass(frozen=True)
class Position:
    """How far a run has come. A step is one batch, whatever the program's `global_step` counts."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    """Batches done within the epoch."""

    def __post_init__(self) -> None:
        if not all(isinstance(count, int) and count >= 0 for count in dataclasses.astuple(self)):
            raise ValueError(f"not a position: {self}")

    def after_step(self) -> "Position":
        return Position(self.step + 1, self.epoch, self.batch + 1)

    def after_epoch(self) -> "Position":
        return Position(self.step, self.epoch + 1, 0)


@dataclasses.dataclass(frozen=True)
class Record:
    program: str
    kind: str
    """`tf1` for a name-based checkpoint, `tf2` for an object-based one."""
    written_by: str
    """`train` or `convert`. Training deletes only what training wrote."""
    position: Position
    settings: dict[str, Any]
    source: str
    """The checkpoint that this one was converted from or that its run started from."""
    name: str = dataclasses.field(default="", compare=False)
    """The name that it was written under, if known. A copy under another name is the user's."""

    def write(self, prefix: Path) -> None:
        content = dataclasses.asdict(self) | {"name": prefix.name}
        write_versioned(record_path(prefix), FORMAT_VERSION, content)


def record_path(prefix: Path) -> Path:
    return prefix.with_name(prefix.name + SUFFIX)


def read_record(prefix: Path) -> Record | None:
    """Returns the record, or None for a checkpoint that another program wrote."""
    path = record_path(prefix)
    if not path.exists():
        return None
    content = read_versioned(path, FORMAT_VERSION, is_input=False)  # Also read of destinations.
    try:
        return Record(
            program=str(content["program"]),
            kind=str(content["kind"]),
            written_by=str(content["written_by"]),
            position=Position(**content["position"]),
            settings=dict(content["settings"]),
            source=str(content["source"]),
            name=str(content.get("name", "")),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error


def readable_record(prefix: Path) -> Record | None:
    """Returns the record, or None if it is absent or damaged."""
    try:
        return read_record(prefix)
    except InputError:
        return None  # Reported if this checkpoint is opened.
