"""The original's set-up functions, which both paths' `utils` offer under the original's names."""

import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from tabulate import tabulate
from tqdm import tqdm

from lockstep_common import console
from lockstep_common.checkpoints.stored import Opener
from lockstep_common.cli.options import flag_specs, spell
from lockstep_common.cli.script_flags import global_flags, values_of
from lockstep_common.reid import naming
from lockstep_common.reid.settings import DISTRIBUTION_NET, Settings
from lockstep_common.reid.starting import WarmStart, find_warm_start

_SCOPE_LISTS = ("trainable_scopes", "checkpoint_exclude_scopes")


def as_settings(FLAGS: Any) -> Settings:
    """Converts a script's flags. None means `tf.app.flags.FLAGS`, as in the original."""
    if isinstance(FLAGS, Settings):
        return FLAGS
    FLAGS = global_flags(Settings) if FLAGS is None else FLAGS
    values = {} if FLAGS is None else values_of(FLAGS)
    # To a script, an unset list of scopes is an empty one and not the stage's default.
    values |= {name: () for name in _SCOPE_LISTS if name in values and values[name] is None}
    known = flag_specs(Settings)
    return Settings.from_values({n: v for n, v in values.items() if n in known and v is not None})


def warm_start_for(FLAGS: Any, open_checkpoint: Opener) -> WarmStart | None:
    """Finds what `_get_init_fn` loads. A script's global flags count just as they stand."""
    are_global = FLAGS is None and global_flags(Settings) is not None
    return find_warm_start(as_settings(FLAGS), open_checkpoint, fill_defaults=not are_global)


def sampled_logits(returned: Sequence[Any], end_points: Any, settings: Settings) -> list[Any]:
    """Returns DistributionNet's sampled logits: the network's middle result, or its end points."""
    if settings.model_name != DISTRIBUTION_NET:
        return []
    named = [value for name, value in end_points.items() if name.startswith("sample_logits_")]
    return list(returned[0]) if returned else named


def changed(FLAGS: Any, changes: Mapping[str, Any]) -> Any:
    """Returns a changed copy of `Settings`, or changes a script's flags in place."""
    if isinstance(FLAGS, Settings):
        return FLAGS.updated(**changes)
    for name, value in changes.items():
        setattr(FLAGS, name, list(value) if isinstance(value, tuple) else value)
    return FLAGS


class Tee:
    """Writes to several files at once, and flushes so that a crash loses no line."""

    def __init__(self, *files: TextIO) -> None:
        self.files = files

    def write(self, text: str) -> None:
        for file in self.files:
            file.write(text)
        self.flush()

    def flush(self) -> None:
        for file in self.files:
            file.flush()


def say_and_log(log_prefix: str, text: str) -> None:
    path = Path(f"{log_prefix}train.log")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a", encoding="utf-8") as file, tqdm.external_write_mode():
        Tee(sys.stdout, file).write("\n".join(map(console.printable, text.split("\n"))) + "\n")


_ANNOUNCEMENTS = {
    "sub_dir": "Set sub_dir to",
    "model_scope": "Set model scope to",
    "checkpoint_exclude_scopes": "Set checkpoint exclude scopes to :",
}
_UNLOGGED = ("saved_flags", "net_name", "log_root")


def config_and_print_log(FLAGS: Any) -> Any:
    """Fills in the defaults, points `train_dir` at the run's folder and starts the log."""
    FLAGS = _config_pretrain_model(FLAGS)
    settings = as_settings(FLAGS)
    names = {"sub_dir": naming.sub_dir(settings), "train_dir": naming.run_folder(settings)}
    FLAGS = changed(FLAGS, names)
    print_log(naming.log_prefix(settings), FLAGS)
    return FLAGS


def _config_pretrain_model(FLAGS: Any, is_train: bool = True) -> Any:
    return _announced(FLAGS, naming.defaults_taken(as_settings(FLAGS), is_train))


def config_eval_ckpt_path(FLAGS: Any, flag: int = 1) -> str:
    """Returns the name of the run's folder. As in the original, `flag` has no effect."""
    return str(_config_pretrain_model(FLAGS, is_train=False).sub_dir)


def print_log(log_prefix: str, FLAGS: Any) -> None:
    """Prints the banner and the table of flags, and adds them to `<log_prefix>train.log`."""
    values = {n: v for n, v in values_of(FLAGS).items() if n not in _UNLOGGED}
    rows = sorted((name.upper(), console.printable(spell(v))) for name, v in values.items())
    rows.append(("HOST_NAME", socket.gethostname().partition(".")[0]))
    table = tabulate(rows, ("FLAG_NAME", "Value"), tablefmt="fancy_grid", disable_numparse=True)
    banner = f" {values.get('model_name', '')} ".center(80, "=")
    say_and_log(log_prefix, f"{banner}\nTensorflow flags:\n{table}")


def get_pair_type(is_training: bool = True) -> str:
    return "single" if is_training else "eval"


def _announced(FLAGS: Any, defaults: dict[str, Any]) -> Any:
    for name, words in _ANNOUNCEMENTS.items():
        if name in defaults:
            console.say(f"{words} {spell(defaults[name])}")
    return changed(FLAGS, defaults)
