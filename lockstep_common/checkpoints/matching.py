"""Checks a checkpoint against a program's variables before anything is assigned."""

from collections.abc import Callable, Collection

from lockstep_common import console
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Layout


def match_all(
    checkpoint: StoredCheckpoint, layout: Layout, may_lack: Callable[[str], bool] = lambda _: False
) -> list[str]:
    """Checks that the checkpoint and the layout account for each other, and returns the names to
    load.

    The optimizer's state may be absent as a whole, but a part of it may not: that is damage.
    """
    absent = [name for name in layout if name not in checkpoint]
    excused = {name for name in absent if may_lack(name)}
    if excused:
        console.notice(f"{checkpoint.prefix} lacks {listing(sorted(excused))}.")
    if not any(role_of(name) in (Role.SLOT, Role.POWER) for name in checkpoint):
        fresh = {name for name in absent if role_of(name).is_optimizer_state}
        if fresh:
            console.notice(f"{checkpoint.prefix} has no optimizer state, which starts afresh.")
        excused |= fresh
    wanted = {name: info for name, info in layout.items() if name not in excused}
    return match_some(checkpoint, wanted, unexpected=[n for n in checkpoint if n not in layout])


def match_some(
    checkpoint: StoredCheckpoint, layout: Layout, unexpected: Collection[str] = ()
) -> list[str]:
    """Checks that the checkpoint holds each of the layout's tensors, and returns their names."""
    faults = {
        "it lacks": [name for name in layout if name not in checkpoint],
        "the program has no place for": unexpected,
        "it holds": [
            f"{name} as {checkpoint.layout[name]} instead of {info}"
            for name, info in layout.items()
            if name in checkpoint and checkpoint.layout[name] != info
        ],
    }
    found = [f"{fault} {listing(names)}" for fault, names in faults.items() if names]
    if found:
        raise InputError(
            f"{checkpoint.prefix} does not fit: {'; '.join(found)}. "
            "Check the program's flags, and look at it with `lockstep inspect`."
        )
    return list(layout)
