"""The settings that a checkpoint's record, names and shapes imply."""

import contextlib

from lockstep_common import console
from lockstep_common.checkpoints.names import Role, owner_of, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.options import spell
from lockstep_common.reid import scopes
from lockstep_common.reid.scopes import SIG_KERNEL
from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET, OUTPUT_STRIDE, Settings

# These decide which tensors a checkpoint holds, or how large images are.
_CARRIED_ON = (
    "train_image_height",
    "train_image_width",
    "hd_data",
    "trainable_scopes",
    "moving_average_decay",
    "use_clf",
    "entropy_loss",
    "sample_number",
)
_USUAL_AVERAGE_DECAY = 0.9999


def completed_from(checkpoint: StoredCheckpoint, settings: Settings) -> Settings:
    """Fills in what the user left open, and says what it had to assume."""
    recorded = checkpoint.record.settings if checkpoint.record else {}
    settings = settings.updated(
        **{n: recorded[n] for n in _CARRIED_ON if n in recorded and not settings.is_given(n)}
    )
    if SIG_KERNEL in checkpoint:
        settings = _with_image_size(checkpoint, _with_distribution_model(checkpoint, settings))
    has_shadows = any(role_of(name) is Role.SHADOW for name in checkpoint)
    if has_shadows and not settings.moving_average_decay:
        cause = "holds averaged weights but not their decay"
        settings = _assumed(checkpoint, cause, settings, moving_average_decay=_USUAL_AVERAGE_DECAY)
    return _with_trainable_scopes(checkpoint, settings)


def check_sig_kernel(checkpoint: StoredCheckpoint, settings: Settings) -> None:
    stored = checkpoint.layout[SIG_KERNEL].shape[:2]
    if stored != settings.last_map_size:
        raise InputError(
            f"{checkpoint.prefix} is from another image size: its sig kernel covers a "
            f"{_by(stored)} feature map, as from {_by(_largest_image(checkpoint))} images, but "
            f"{_by(settings.image_size)} images give {_by(settings.last_map_size)}. Use the "
            "--train_image_height and --train_image_width that it was trained with, or warm-start "
            "with Distributions among --checkpoint_exclude_scopes."
        )


def _with_distribution_model(checkpoint: StoredCheckpoint, settings: Settings) -> Settings:
    if settings.has_sig:
        return settings
    if settings.is_given("model_name"):
        raise InputError(
            f"{checkpoint.prefix} holds {SIG_KERNEL}, which {settings.model_name} has no place "
            f"for. Pass --model_name={DISTRIBUTION_NET} or --model_name={BASELINE}."
        )
    model = BASELINE if "baseline" in checkpoint.prefix.resolve().parent.name else DISTRIBUTION_NET
    cause = "could be the baseline or DistributionNet, which have the same variables"
    return _assumed(checkpoint, cause, settings, model_name=model)


def _with_image_size(checkpoint: StoredCheckpoint, settings: Settings) -> Settings:
    is_open = not any(map(settings.is_given, ("train_image_height", "train_image_width")))
    fits = checkpoint.layout[SIG_KERNEL].shape[:2] == settings.last_map_size
    if is_open and not fits and not settings.hd_data:
        height, width = _largest_image(checkpoint)
        cause = f"gives its image size only to the next {OUTPUT_STRIDE} pixels"
        settings = _assumed(
            checkpoint, cause, settings, train_image_height=height, train_image_width=width
        )
    check_sig_kernel(checkpoint, settings)
    # The kernel bears this size out, so it now counts as chosen.
    return settings.updated(
        train_image_height=settings.train_image_height, train_image_width=settings.train_image_width
    )


def _with_trainable_scopes(checkpoint: StoredCheckpoint, settings: Settings) -> Settings:
    """The variables that have Adam's slots are the ones that were trained."""
    weights = [name for name in checkpoint if role_of(name) is Role.WEIGHT]
    with_slots = {owner_of(n) for n in checkpoint if role_of(n) is Role.SLOT} & set(weights)
    if not with_slots or settings.is_given("trainable_scopes"):
        return settings
    with contextlib.suppress(InputError):
        if with_slots == set(scopes.trained(weights, settings)):
            return settings
    found = scopes.scopes_selecting(with_slots, weights)
    cause = "has optimizer state for other variables than its stage trains"
    return _assumed(checkpoint, cause, settings, trainable_scopes=found)


def _assumed(
    checkpoint: StoredCheckpoint, cause: str, settings: Settings, **values: object
) -> Settings:
    spelled = " ".join(f"--{name}={spell(value)}" for name, value in values.items())
    console.notice(f"{checkpoint.prefix} {cause}. Assuming {spelled}.")
    return settings.updated(**values)


def _largest_image(checkpoint: StoredCheckpoint) -> tuple[int, int]:
    rows, columns = checkpoint.layout[SIG_KERNEL].shape[:2]
    return OUTPUT_STRIDE * (rows or 0), OUTPUT_STRIDE * (columns or 0)


def _by(size: tuple[int | None, ...]) -> str:
    return "×".join(map(str, size))
