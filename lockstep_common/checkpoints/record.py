"""The JSON beside a checkpoint that Lockstep wrote."""

import dataclasses
from pathlib import Path
from typing import Any

from lockstep_common.errors import InputError
from lockstep_common.versioned import read_versioned, write_versioned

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

    def write(self, prefix: Path) -> None:
        write_versioned(record_path(prefix), FORMAT_VERSION, dataclasses.asdict(self))


def record_path(prefix: Path) -> Path:
    return prefix.with_name(prefix.name + SUFFIX)


def read_record(prefix: Path) -> Record | None:
    """The record, or None for a checkpoint that another program wrote."""
    path = record_path(prefix)
    if not path.exists():
        return None
    content = read_versioned(path, FORMAT_VERSION)
    try:
        return Record(
            program=str(content["program"]),
            kind=str(content["kind"]),
            written_by=str(content["written_by"]),
            position=Position(**content["position"]),
            settings=dict(content["settings"]),
            source=str(content["source"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
