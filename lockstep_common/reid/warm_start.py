"""Which checkpoint a stage begins from, and which of its variables it takes."""

import dataclasses
from pathlib import Path

from lockstep_common import console
from lockstep_common.checkpoints.names import role_of
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.reid import naming
from lockstep_common.reid.detection import check_sig_kernel
from lockstep_common.reid.scopes import LOGITS_KERNEL, SIG_KERNEL
from lockstep_common.reid.settings import Settings


@dataclasses.dataclass(frozen=True)
class WarmStart:
    checkpoint: StoredCheckpoint
    excluded: tuple[str, ...]
    ignore_missing: bool

    def loads(self, name: str) -> bool:
        """Model variables only: the optimizer, the step and the averages start afresh."""
        if not role_of(name).is_model or name.startswith(self.excluded):
            return False
        return name in self.checkpoint or not self.ignore_missing


def find_warm_start(settings: Settings, open_checkpoint: Opener) -> WarmStart | None:
    settings = naming.with_defaults(settings)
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
    """The heads are what differs between stages and data sets, so these messages name the mend."""
    checkpoint = warm.checkpoint
    heads = {"logits": LOGITS_KERNEL} | ({"Distributions": SIG_KERNEL} if settings.has_sig else {})
    for scope, kernel in heads.items():
        if not warm.loads(kernel):
            continue
        mend = f"add {scope} to --checkpoint_exclude_scopes"
        if kernel not in checkpoint:
            raise InputError(
                f"{checkpoint.prefix} lacks {kernel}. Pass --ignore_missing_vars, or {mend}."
            )
        classes = checkpoint.layout[kernel].shape[-1]
        if kernel == SIG_KERNEL:
            check_sig_kernel(checkpoint, settings)
        elif settings.num_classes not in (None, classes):
            raise InputError(
                f"{checkpoint.prefix} has {classes} classes, but the set has "
                f"{settings.num_classes}. Use the set that it was trained on, or {mend}."
            )
