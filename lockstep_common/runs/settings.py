"""The settings that every program has, and the options of its evaluate and export commands."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from lockstep_common.cli.options import Options, flag, flag_specs, spell
from lockstep_common.errors import InputError, suggestion

S = TypeVar("S", bound="Settings")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """Base of a program's settings, from which both paths get the same flags."""

    QUIRKS: ClassVar[Mapping[str, str]] = {}
    """Each quirk that `--fix` can fix: its name, and what fixing it does."""
    TF2_ONLY: ClassVar[tuple[str, ...]] = ("fix", "strategy", "mixed_precision")
    """The flags that the original has no counterpart of."""

    checkpoint: str = flag("", "Checkpoint to start from or use: prefix, file or folder.")
    seed: int = flag(0, "Seed of initial weights, data order and noise.", minimum=0, maximum=2**31)
    step_limit: int | None = flag(
        None, "Save and stop at this step, counting the checkpoint's steps too.", minimum=0
    )
    fix: tuple[str, ...] = flag((), "Quirks of the original to fix, or `all` (tf2 only).")
    strategy: str = flag(
        "default",
        "The tf.distribute strategy (tf2 only). multi_worker reads TF_CONFIG.",
        choices=("default", "mirrored", "multi_worker"),
    )
    replicas: int = flag(
        0,
        "Devices for --strategy=mirrored. 0 takes every GPU; without GPUs, the CPU is split.",
        minimum=0,
    )
    mixed_precision: bool = flag(
        False, "Train in bfloat16 with float32 weights (tf2 only). It changes the numbers."
    )
    tf32: bool = flag(False, "Let a GPU round float32 to 10 bits. It changes the numbers.")
    deterministic: bool = flag(False, "Use only ops that repeat bit for bit, also on a GPU.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.fix:
            if name != "all" and name not in self.QUIRKS:
                raise InputError(
                    f"--fix has no {name!r}. Choose from {', '.join([*self.QUIRKS, 'all'])}."
                    + suggestion(name, self.QUIRKS)
                )
        chosen = tuple(name for name in self.QUIRKS if {name, "all"} & set(self.fix))
        object.__setattr__(self, "fix", chosen)
        if self.replicas > 1 and self.strategy == "default":
            raise InputError(f"--replicas={self.replicas} needs --strategy=mirrored.")

    def fixes(self, quirk: str) -> bool:
        if quirk not in self.QUIRKS:
            raise KeyError(quirk)
        return quirk in self.fix

    def departures(self) -> list[str]:
        """Returns the flags in force that only `tf2` can follow."""
        return [name for name in self.TF2_ONLY if getattr(self, name) != getattr(type(self), name)]

    def as_original(self: S) -> S:
        return self.updated(**{name: getattr(type(self), name) for name in self.departures()})

    def distribution(self) -> tuple[str, int]:
        """Returns strategy and device count.

        A program maps its original's device flags onto them here.
        """
        return self.strategy, self.replicas

    def adopt(self: S, facts: Mapping[str, Any], origin: str) -> S:
        """Takes on what a checkpoint or data set dictates, and refuses a choice against it."""
        specs = flag_specs(type(self))
        for name, value in facts.items():
            own = getattr(self, name)
            if self.is_given(name) and own != specs[name].parse(value):
                raise InputError(
                    f"{origin} has {name}={spell(value)}, but this run has {name}={spell(own)}. "
                    f"Drop or correct --{name}, or use files that belong together."
                )
        return self.updated(**facts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    json: bool = flag(False, "Print JSON instead of a table.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    output: str = flag("", "Folder to write the SavedModel to.")
    force: bool = flag(False, "Replace a SavedModel that is already there.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SkipOptions(Options):
    skip_bad: bool = flag(False, "Leave out and count bad items instead of stopping at the first.")
