"""What a stage takes from a checkpoint: settings, and the variables of a warm start."""

import contextlib
import dataclasses
from pathlib import Path

from lockstep_common import console
from lockstep_common.checkpoints.roles import Role, owner_of, role_of
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.cli.options import spell
from lockstep_common.errors import InputError
from lockstep_common.reid import naming, scopes
from lockstep_common.reid.scopes import LOGITS_KERNEL, SIG_KERNEL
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
    """Infers the trained scopes from the variables that have Adam's slots."""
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


@dataclasses.dataclass(frozen=True)
class WarmStart:
    checkpoint: StoredCheckpoint
    excluded: tuple[str, ...]
    ignore_missing: bool

    def loads(self, name: str) -> bool:
        """Returns whether to load this variable. The optimizer, step and averages start afresh."""
        if not role_of(name).is_model or name.startswith(self.excluded):
            return False
        return name in self.checkpoint or not self.ignore_missing


def find_warm_start(
    settings: Settings, open_checkpoint: Opener, fill_defaults: bool = True
) -> WarmStart | None:
    settings = naming.with_defaults(settings) if fill_defaults else settings
    path = _source(settings)
    if path is None:
        return None
    excluded = [f"{settings.model_scope}/{scope}" for scope in settings.checkpoint_exclude_scopes]
    warm = WarmStart(open_checkpoint(path), (*excluded, "instance/"), settings.ignore_missing_vars)
    _check_heads(warm, settings)
    return warm


def _source(settings: Settings) -> str | None:
    if not settings.checkpoint_path:
        if settings.checkpoint_path2:
            console.warn(
                "--checkpoint_path2 is ignored, as in the original: a warm start needs "
                "--checkpoint_path or --imagenet_pretrain too. Training starts from scratch."
            )
        return None
    if settings.resume_train:
        if not settings.checkpoint_path2:
            raise InputError(
                "With --resume_train, the default of the later stages, the warm start reads "
                "--checkpoint_path2. Set it to the first stage's folder, or pass --noresume_train."
            )
        return settings.checkpoint_path2
    path = Path(settings.checkpoint_path)
    if settings.checkpoint_path == naming.PRETRAINED_CHECKPOINT and not any(
        path.parent.glob(f"{path.name}*")
    ):
        raise InputError(
            f"{settings.checkpoint_path} is missing. Put slim's ImageNet ResNet-50 there, name "
            "another with --checkpoint_path, or train from scratch with --noimagenet_pretrain."
        )
    return settings.checkpoint_path


def _check_heads(warm: WarmStart, settings: Settings) -> None:
    """Raises if a head to be loaded is missing or has another size."""
    checkpoint = warm.checkpoint
    heads = {"logits": LOGITS_KERNEL} | ({"Distributions": SIG_KERNEL} if settings.has_sig else {})
    for scope, kernel in heads.items():
        if not warm.loads(kernel):
            continue
        advice = f"add {scope} to --checkpoint_exclude_scopes"
        if kernel not in checkpoint:
            raise InputError(
                f"{checkpoint.prefix} lacks {kernel}. Pass --ignore_missing_vars, or {advice}."
            )
        classes = checkpoint.layout[kernel].shape[-1]
        if kernel == SIG_KERNEL:
            check_sig_kernel(checkpoint, settings)
        elif settings.num_classes not in (None, classes):
            raise InputError(
                f"{checkpoint.prefix} has {classes} classes, but the set has "
                f"{settings.num_classes}. Use the set that it was trained on, or {advice}."
            )
