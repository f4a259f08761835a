"""What `tf.contrib.learn` had before `tf.estimator` took it over."""

from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.internals import estimator_api


class ModeKeys:
    TRAIN, EVAL, INFER = "train", "eval", "infer"


def RunConfig(
    master: str | None = None,
    num_cores: int = 0,
    log_device_placement: bool = False,
    gpu_memory_fraction: float = 1,
    **options: Any,
) -> Any:
    """Returns the `tf.estimator.RunConfig` with these settings."""
    if master:
        raise ValueError("RunConfig(master=…) is not supplied. Set TF_CONFIG instead.")
    session = tf.ConfigProto(
        log_device_placement=log_device_placement,
        inter_op_parallelism_threads=num_cores,
        intra_op_parallelism_threads=num_cores,
        gpu_options=tf.GPUOptions(per_process_gpu_memory_fraction=gpu_memory_fraction),
    )
    return estimator_api().RunConfig(**{"session_config": session} | options)
