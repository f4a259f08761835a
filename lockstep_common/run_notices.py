"""What a training run says about where it starts."""

from pathlib import Path
from typing import Any

from lockstep_common import console
from lockstep_common.options import spell
from lockstep_common.program import Start

# These say where a run starts or stops, or have a warning of their own.
_UNREMARKABLE = ("checkpoint", "step_limit", "fix")


def announce(start: Start[Any], folder: Path) -> None:
    settings, checkpoint = start.settings, start.checkpoint
    if settings.QUIRKS:
        kept = [name for name in settings.QUIRKS if name not in settings.fix]
        console.notice(
            f"Oddities of the original kept: {', '.join(kept) or 'none'}; "
            f"fixed: {', '.join(settings.fix) or 'none'}."
        )
    if checkpoint is None or start.warm is not None:
        return
    console.notice(f"Continuing from {checkpoint.prefix} at step {start.position.step}.")
    if checkpoint.record is None:
        return
    before = checkpoint.record.settings
    if dropped := [name for name in before.get("fix", []) if name not in settings.fix]:
        console.warn(f"The checkpoint was trained with --fix={','.join(dropped)}; this is not.")
    changes = [
        f"--{name} from {spell(before[name]) or 'nothing'} to {spell(value) or 'nothing'}"
        for name, value in settings.values().items()
        if name in before and name not in _UNREMARKABLE and spell(before[name]) != spell(value)
    ]
    if changes and checkpoint.record.written_by == "train" and checkpoint.prefix.parent == folder:
        console.notice(f"Changed since that checkpoint: {'; '.join(changes)}.")
