"""Tells which program a checkpoint belongs to."""

from typing import Any

from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError, listing
from lockstep_common.registry import all_programs, program_named
from lockstep_common.runs.program import Program


def detect_program(checkpoint: StoredCheckpoint) -> Program[Any] | None:
    return next((p for p in all_programs() if p.recognises(checkpoint.layout)), None)


def program_of(checkpoint: StoredCheckpoint, expected: str = "") -> Program[Any]:
    """Returns the checkpoint's program, which must be the expected one if one is named."""
    program = program_named(expected) if expected else detect_program(checkpoint)
    if program is None:
        raise InputError(
            f"{checkpoint.prefix} belongs to none of the programs "
            f"({', '.join(p.name for p in all_programs())}): it holds {listing(checkpoint, 3)}. "
            "Check the path, or look at it with `lockstep inspect`."
        )
    program.check_owns(checkpoint)
    return program


def belongs_to_a_program(checkpoint: StoredCheckpoint) -> bool:
    """Returns whether the checkpoint is one of the five programs'.

    Also by its record, so that a damaged one is refused and not taken for a stranger's.
    """
    return bool(checkpoint.record and checkpoint.record.program) or bool(detect_program(checkpoint))


def warn_of_near_miss(checkpoint: StoredCheckpoint) -> None:
    for program in all_programs():
        if cause := program.near_miss(checkpoint.layout):
            console.warn(f"{checkpoint.prefix} is not taken for {program.name}'s: {cause}.")
