"""Prints the notices of training, and names its checkpoints."""

from lockstep_common import console
from lockstep_common.ocr.settings import Settings
from lockstep_common.runs.program import Start


def before_training(start: Start[Settings]) -> None:
    settings, checkpoint = start.settings, start.checkpoint
    if settings.num_devices > 1:
        console.notice(
            f"--num_devices={settings.num_devices} trains on the first device's batch alone, as "
            "the original did. In tf2, --strategy=mirrored distributes."
        )
    is_calibrated = checkpoint is not None and not checkpoint.has_untouched_statistics()
    if is_calibrated and not settings.fixes("batch_norm_updates"):
        console.warn(
            "The checkpoint's moving statistics will go stale, because training never updates "
            "them. Recalibrate afterwards, or train in tf2 with --fix=batch_norm_updates."
        )


def infeasible_words(count: int, settings: Settings) -> None:
    if count:
        effect = "zeroed" if settings.fixes("infeasible_labels") else "infinite"
        console.notice(
            f"Words too narrow for their doubled letters in this epoch: {count}. "
            f"Their loss is {effect} (see --fix=infeasible_labels)."
        )


def numbered_checkpoint(epochs_done: int, settings: Settings) -> str | None:
    """Returns the name to save under after this epoch. The last epoch has only the final one."""
    is_due = epochs_done % settings.checkpoint_interval == 0 and epochs_done < settings.n_epochs
    return f"checkpoint-{epochs_done}epochs.ckpt" if is_due else None
