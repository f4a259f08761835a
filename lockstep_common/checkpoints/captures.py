"""The folder that `lockstep run --capture` writes. docs/old-scripts.md describes it."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from lockstep_common.formats.versioned import read_as, write_versioned

FORMAT_VERSION = 2
DESCRIPTION = "capture.json"
BEFORE, AFTER = "model.ckpt", "after/model.ckpt"
CALLS, STATES = "calls.npz", "states.npz"
REFUSAL = "refusal.txt"
"""What the recording process leaves in place of a capture, with the reason."""
SHORTER_RUN = "Give the script arguments for a shorter run, or raise --capture_seconds."


class Role(enum.Enum):
    """What a kind of call is for."""

    TRAIN = "train"
    UPDATE = "update"
    """It changes variables without a gradient, as a copy to a target network does."""
    EVALUATE = "evaluate"
    INITIALISE = "initialise"
    RESTORE = "restore"
    SAVE = "save"
    READ = "read"
    """It only fetches variables."""
    SUMMARY = "summary"
    INPUT = "input"
    """It starts, fills or reads an input pipeline, and involves no weight."""
    OTHER_GRAPH = "other graph"

    @property
    def computes(self) -> bool:
        return self in (Role.TRAIN, Role.UPDATE, Role.EVALUATE)


class Kind(msgspec.Struct):
    """The calls that run the same ops with the same tensors fed."""

    role: Role
    targets: list[str]
    fetches: list[str]
    places: list[str] = []
    count: int = 0
    """It is 0 for a call that the script had yet to make when the recording ended."""
    setup_count: int = 0
    """How many of them came before the training."""
    name: str = ""
    """What the script calls the thing that it runs."""
    switches: dict[str, bool] = {}
    """The values of its scalar booleans."""
    fed: list[str] = []
    replaces: list[str] = []
    """The variables in use that it restores from a save of this run, or starts anew."""

    @property
    def place(self) -> str:
        return self.places[0] if self.places else ""


class KeptCall(msgspec.Struct):
    """A call whose values are in `CALLS`, under `step` and its index."""

    targets: list[str]
    fetches: list[str]
    inputs: list[str]
    kind: int = -1
    is_setup: bool = False
    """Whether it came before the training."""
    before: dict[str, str] | None = None
    """Where each variable's value lies: in `BEFORE`, in `AFTER`, or under this key in `STATES`."""
    after: dict[str, str] | None = None


class OrderEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One call, or else a run of `calls` that came `repeat` times in a row."""

    kind: int = -1
    place: str = ""
    shares_batch: bool = False
    """Whether it was fed what the call before it was."""
    repeat: int = 1
    calls: tuple[OrderEntry, ...] = ()


class Omission(msgspec.Struct, frozen=True):
    """Something that the script does, and that the new code does not cover."""

    place: str
    what: str
    mend: str

    def __str__(self) -> str:
        return f"{self.place}: {self.what} {self.mend}".removeprefix(": ")


class Capture(msgspec.Struct):
    command: list[str]
    """The script and the names of its flags. Their values may be secrets."""
    calls: list[KeptCall]
    names: dict[str, str] = {}
    """What the script calls each tensor that it feeds or fetches, and its own constants."""
    kinds: list[Kind] = []
    order: list[OrderEntry] = []
    is_order_whole: bool = False
    is_cut_short: bool = True
    """Whether the script would have gone on."""
    sources: list[str] = []
    """The script and its modules."""
    omissions: list[Omission] = []
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.format_version == 1:  # It held only the first calls that changed variables.
            self.command = without_values(self.command)
            for call in self.calls:
                call.kind = len(self.kinds)
                self.kinds.append(Kind(Role.UPDATE, call.targets, call.fetches, count=1))
        named = {call.kind for call in self.calls} | set(_kinds_in(self.order))
        if not self.calls or not named <= set(range(len(self.kinds))):
            raise ValueError("its calls do not fit their kinds")

    def write(self, folder: Path) -> None:
        write_versioned(folder / DESCRIPTION, FORMAT_VERSION, msgspec.to_builtins(self))


def read_description(folder: Path) -> Capture | None:
    """Returns a capture's description, or None for any other folder. Raises if it is too new."""
    is_capture = all((folder / name).is_file() for name in (DESCRIPTION, CALLS))
    return read_as(Capture, folder / DESCRIPTION, FORMAT_VERSION) if is_capture else None


def unfolded(order: Sequence[OrderEntry]) -> Iterator[OrderEntry]:
    """Yields the calls one by one."""
    for entry in order:
        if not entry.calls:
            yield entry
        for _ in range(entry.repeat if entry.calls else 0):
            yield from unfolded(entry.calls)


def without_values(command: Sequence[str]) -> list[str]:
    """Keeps the script and the names of its flags, since any value may be a secret."""
    words = list(command[:1])
    for word in command[1:]:
        flag = re.match(r"--[A-Za-z][\w.-]*(=|$)|-[A-Za-z]", word)
        name = flag[0] if flag else ""
        words.append(name if name == word else f"{name}…")
    return words


def _kinds_in(order: Sequence[OrderEntry]) -> Iterator[int]:
    for entry in order:
        yield from _kinds_in(entry.calls) if entry.calls else [entry.kind]
