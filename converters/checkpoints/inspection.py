"""What a checkpoint holds, and what looks wrong with it."""

import collections
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from converters.checkpoints.detect import detect_program
from converters.paths import open_checkpoint
from lockstep_common.checkpoints.adam import steps_from_powers
from lockstep_common.checkpoints.names import optimizer_of, owner_of, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import listing
from lockstep_common.program import Program

_SLOTS_PER_VARIABLE = {"Adam": 2, "RMSProp": 2}


@dataclasses.dataclass(frozen=True)
class TensorEntry:
    name: str
    shape: tuple[int | None, ...]
    dtype: str
    role: str


@dataclasses.dataclass(frozen=True)
class Inspection:
    checkpoint: str
    kind: str
    """`tf1` (name-based) or `tf2` (object-based)."""
    program: str | None
    step: int | None
    step_source: str
    optimizers: list[str]
    settings: dict[str, Any]
    """Those recorded, or else those that names and shapes reveal."""
    tensors: list[TensorEntry]
    warnings: list[str]


def inspect(path: str | Path) -> Inspection:
    """Reads every tensor, one at a time, so a damaged file raises `InputError`."""
    checkpoint = open_checkpoint(path)
    warnings = _warnings(checkpoint)
    program = detect_program(checkpoint)
    settings = program.settings_from_layout(checkpoint.layout) if program else {}
    step, step_source = _step(checkpoint, program, settings)
    return Inspection(
        checkpoint=str(checkpoint.prefix),
        kind=checkpoint.kind,
        program=program.name if program else None,
        step=step,
        step_source=step_source,
        optimizers=sorted({optimizer for name in checkpoint if (optimizer := optimizer_of(name))}),
        settings=checkpoint.record.settings if checkpoint.record else settings,
        tensors=[
            TensorEntry(name, info.shape, info.dtype, role_of(name).value)
            for name, info in checkpoint.layout.items()
        ],
        warnings=warnings,
    )


def _step(
    checkpoint: StoredCheckpoint, program: Program[Any] | None, settings: dict[str, Any]
) -> tuple[int | None, str]:
    if checkpoint.record:
        return checkpoint.record.position.step, "recorded"
    if program:
        position, how = program.guess_position(
            checkpoint, program.settings_class.from_values(settings)
        )
        return position.step, how
    if "global_step" in checkpoint and checkpoint["global_step"].size == 1:
        return int(checkpoint["global_step"].item()), "its global_step"
    step = steps_from_powers(checkpoint)
    return step, "not stored" if step is None else "counted from Adam's powers, if beta2 is 0.999"


def _warnings(checkpoint: StoredCheckpoint) -> list[str]:
    warnings = []
    not_finite = [
        name
        for name, value in checkpoint.items()
        if value.dtype.kind in "fc" and not np.isfinite(value).all()
    ]
    if not_finite:
        warnings.append(f"NaN or infinity in {listing(not_finite)}.")
    if checkpoint.has_untouched_statistics():
        warnings.append(
            "The moving statistics are untouched (mean 0, variance 1), so inference mode will "
            "give nonsense. Set them with `lockstep convert SOURCE DEST --recalibrate=DATA`."
        )
    slots = collections.Counter(
        (owner_of(n), optimizer_of(n)) for n in checkpoint if optimizer_of(n)
    )
    lacking = [
        owner
        for (owner, optimizer), count in slots.items()
        if count < _SLOTS_PER_VARIABLE.get(optimizer or "", 1)
    ]
    if lacking:
        warnings.append(f"An optimizer slot is missing for {listing(lacking)}.")
    return warnings
