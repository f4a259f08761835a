"""The original's rules for a run's defaults and for the names of its folder and log."""

import os
from pathlib import Path
from typing import Any

from lockstep_common.reid.settings import DISTRIBUTION_NET, RESNET, Settings

PRETRAINED_CHECKPOINT = "./pretrained_model/resnet_v1_50.ckpt"


def defaults_taken(settings: Settings, is_train: bool = True) -> dict[str, Any]:
    """What stands in for the flags that were left empty."""
    defaults: dict[str, Any] = {
        "sub_dir": settings.model_name,
        "model_scope": RESNET,
        "checkpoint_exclude_scopes": (
            ("verifier",) if settings.has_sig else ("logits", "concat_comb", "fusion", "verifier")
        ),
    }
    if is_train and settings.imagenet_pretrain:
        defaults["checkpoint_path"] = PRETRAINED_CHECKPOINT
    return {name: value for name, value in defaults.items() if not getattr(settings, name)}


def with_defaults(settings: Settings) -> Settings:
    return settings.updated(**defaults_taken(settings))


def sub_dir(settings: Settings) -> str:
    settings = with_defaults(settings)
    return settings.sub_dir + _joined(
        ("_nclf", not settings.use_clf),
        ("_ts", not settings.checkpoint_path),
        ("_re", settings.rand_erase),
        ("_hd", settings.hd_data),
        (f"_{settings.dataset_name.lower()}", settings.dataset_name != "Market"),
    )


def run_folder(settings: Settings) -> str:
    is_sampled = settings.model_name == DISTRIBUTION_NET
    return os.path.join(settings.train_dir, sub_dir(settings)) + _joined(
        ("_con", settings.resume_train),
        (f"_scelw{settings.sampled_ce_loss_weight}", is_sampled),
        (f"_sample{settings.sample_number}", is_sampled),
        (f"_target{settings.target}", True),
        (f"_noise_{settings.set.split('train_')[-1]}", "_0." in settings.set),
        ("_standard", settings.standard),
        ("_entropy", settings.entropy_loss),
    )


def log_prefix(settings: Settings) -> str:
    return os.path.join(settings.train_dir, "logs", f"{settings.dataset_name}_{sub_dir(settings)}_")


def set_file(name: str, hd_data: bool) -> str:
    return f"{name}_hd.h5" if hd_data else f"{name}.h5"


def set_path(settings: Settings, name: str) -> Path:
    return Path(settings.dataset_dir, set_file(name, settings.hd_data))


def checkpoint_name(steps_done: int) -> str:
    """Steps count from 0, so the number in the name is one less than `global_step`."""
    return f"model.ckpt-{max(steps_done - 1, 0)}"


def shadow_name(variable: str) -> str:
    return f"{variable}/ExponentialMovingAverage"


def _joined(*suffixes: tuple[str, bool]) -> str:
    return "".join(suffix for suffix, applies in suffixes if applies)
