"""The helpers of the original's `utils.py`, under their names, for TF2."""

from lockstep_common.reid.log import Tee
from lockstep_common.reid.set_up import (
    _config_pretrain_model,
    config_and_print_log,
    config_eval_ckpt_path,
    get_pair_type,
    print_log,
)
from tf2.reid.losses import build_graph, loss_entropy
from tf2.reid.optimization import (
    _configure_learning_rate,
    _configure_optimizer,
    _get_init_fn,
    _get_variables_to_train,
)
from tf2.reid.preprocessing import get_img_func

__all__ = [
    "Tee",
    "_config_pretrain_model",
    "_configure_learning_rate",
    "_configure_optimizer",
    "_get_init_fn",
    "_get_variables_to_train",
    "build_graph",
    "config_and_print_log",
    "config_eval_ckpt_path",
    "get_img_func",
    "get_pair_type",
    "loss_entropy",
    "print_log",
]
