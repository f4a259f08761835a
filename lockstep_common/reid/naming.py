"""The original's rules for a run's defaults and for the names of its folder and log."""

import os
from pathlib import Path
from typing import Any

from lockstep_common.reid.settings import DISTRIBUTION_NET, RESNET, Settings

PRETRAINED_CHECKPOINT = "./pretrained_model/resnet_v1_50.ckpt"


def defaults_taken(settings: Settings, is_train: bool = True) -> dict[str, Any]:
    """Returns the defaults for the flags that were left empty."""
    defaults: dict[str, Any] = {"sub_dir": settings.model_name, "model_scope": RESNET}
    if is_train:
        heads = () if settings.has_sig else ("logits", "concat_comb", "fusion")
        defaults["checkpoint_exclude_scopes"] = (*heads, "verifier")
    if is_train and settings.imagenet_pretrain:
        defaults["checkpoint_path"] = PRETRAINED_CHECKPOINT
    return {name: value for name, value in defaults.items() if not getattr(settings, name)}


def with_defaults(settings: Settings) -> Settings:
    return settings.updated(**defaults_taken(settings))


def sub_dir(settings: Settings, as_released: bool = False) -> str:
    settings = with_defaults(settings)
    data = settings.dataset_name
    return settings.sub_dir + _joined(
        ("_nclf", not settings.use_clf),
        ("_ts", not settings.checkpoint_path),
        ("_re", settings.rand_erase),
        ("_hd", settings.hd_data),
        (f"_{data.lower()}", data != "Market" if as_released else data.lower() != "market"),
    )


def run_folder(settings: Settings) -> str:
    """Returns the original's name for the run's folder, unless only release 0.1's name exists."""
    original, released = _folder_name(settings, False), _folder_name(settings, True)
    return released if os.path.isdir(released) and not os.path.isdir(original) else original


def _folder_name(settings: Settings, as_released: bool) -> str:
    """Builds the folder's name from the flags.

    Release 0.1 chose three of the suffixes by the network, and not by the flags' values.
    """
    weight, draws = settings.sampled_ce_loss_weight, settings.sample_number
    is_sampled = settings.model_name == DISTRIBUTION_NET
    return os.path.join(settings.train_dir, sub_dir(settings, as_released)) + _joined(
        ("_con", settings.resume_train),
        (f"_scelw{weight}", is_sampled if as_released else bool(weight)),
        (f"_sample{draws}", is_sampled if as_released else bool(draws)),
        (f"_target{settings.target}", as_released or bool(settings.target)),
        (f"_noise_{settings.set.split('train_')[:2][-1]}", "_0." in settings.set),
        ("_standard", settings.standard),
        ("_entropy", settings.entropy_loss),
    )


def log_prefix(settings: Settings) -> str:
    name = f"{settings.dataset_name.lower()}_{sub_dir(settings)}_"
    return os.path.join(settings.train_dir, "logs", name)


def set_file(name: str, hd_data: bool) -> str:
    return f"{name}_hd.h5" if hd_data else f"{name}.h5"


def set_path(settings: Settings, name: str) -> Path:
    return Path(settings.dataset_dir, set_file(name, settings.hd_data))


def checkpoint_name(steps_done: int) -> str:
    """Names a checkpoint after its last step, which counts from 0."""
    return f"model.ckpt-{max(steps_done - 1, 0)}"


def shadow_name(variable: str) -> str:
    return f"{variable}/ExponentialMovingAverage"


def _joined(*suffixes: tuple[str, bool]) -> str:
    return "".join(suffix for suffix, applies in suffixes if applies)
