"""The original's set-up functions, which both paths' `utils` offer under the original's names."""

import socket
from typing import Any

from tabulate import tabulate

from lockstep_common import console
from lockstep_common.options import spell
from lockstep_common.reid import naming
from lockstep_common.reid.log import say_and_log
from lockstep_common.reid.script_flags import as_settings, changed, values_of

_ANNOUNCEMENTS = {
    "sub_dir": "Set sub_dir to",
    "model_scope": "Set model scope to",
    "checkpoint_exclude_scopes": "Set checkpoint exclude scopes to :",
}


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


def config_eval_ckpt_path(FLAGS: Any) -> str:
    defaults = naming.defaults_taken(as_settings(FLAGS), is_train=False)
    defaults.pop("checkpoint_exclude_scopes", None)
    return str(_announced(FLAGS, defaults).sub_dir)


def print_log(log_prefix: str, FLAGS: Any) -> None:
    """Prints the banner and the table of flags, and adds them to `<log_prefix>train.log`."""
    values = values_of(FLAGS)
    rows = sorted((name.upper(), console.printable(spell(v))) for name, v in values.items())
    rows.append(("HOST_NAME", socket.gethostname()))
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
