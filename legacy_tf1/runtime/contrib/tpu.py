"""`TPUEstimator` with `use_tpu=False`, which was an `Estimator` that passes the batch size on."""

import enum
import inspect
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.internals import estimator_api

_estimator = estimator_api()
InputPipelineConfig = enum.IntEnum(
    "InputPipelineConfig", "PER_SHARD_V1 PER_HOST_V1 PER_HOST_V2 BROADCAST SLICED"
)


class TPUConfig:
    """Holds settings that have no effect without a TPU."""

    def __init__(self, iterations_per_loop: int = 2, num_shards: Any = None, **others: Any) -> None:
        vars(self).update(others, iterations_per_loop=iterations_per_loop, num_shards=num_shards)


class RunConfig(_estimator.RunConfig):  # type: ignore[name-defined]
    def __init__(
        self,
        tpu_config: Any = None,
        evaluation_master: Any = None,
        master: Any = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        if master or evaluation_master or cluster:
            raise ValueError(
                "`lockstep run` supports no TPU. Leave out the master and the cluster."
            )
        super().__init__(**kwargs)
        self.tpu_config = tpu_config or TPUConfig()


def TPUEstimatorSpec(
    mode: str,
    predictions: Any = None,
    loss: Any = None,
    train_op: Any = None,
    eval_metrics: Any = None,
    export_outputs: Any = None,
    scaffold_fn: Any = None,
    host_call: Any = None,
    training_hooks: Any = None,
    evaluation_hooks: Any = None,
    prediction_hooks: Any = None,
) -> Any:
    def called(function: Any, tensors: Any) -> Any:
        return function(**tensors) if isinstance(tensors, dict) else function(*tensors)

    extra = [_AlsoRunning(called(*host_call))] if host_call else []
    return _estimator.EstimatorSpec(
        mode,
        predictions,
        loss,
        train_op,
        eval_metric_ops=called(*eval_metrics) if eval_metrics else None,
        export_outputs=export_outputs,
        scaffold=scaffold_fn() if scaffold_fn else None,
        training_hooks=[*(training_hooks or ()), *extra],
        evaluation_hooks=[*(evaluation_hooks or ()), *extra],
        prediction_hooks=[*(prediction_hooks or ()), *extra],
    )


class _AlsoRunning(tf.train.SessionRunHook):
    def __init__(self, tensors: Any) -> None:
        self._tensors = tensors

    def before_run(self, run_context: Any) -> Any:
        return tf.train.SessionRunArgs(self._tensors)


def TPUEstimator(
    model_fn: Any = None,
    model_dir: Any = None,
    config: Any = None,
    params: Any = None,
    use_tpu: bool = True,
    train_batch_size: int | None = None,
    eval_batch_size: int | None = None,
    predict_batch_size: int | None = None,
    warm_start_from: Any = None,
    **for_a_tpu: Any,
) -> Any:
    if use_tpu:
        raise ValueError("`lockstep run` supports no TPU. Give TPUEstimator use_tpu=False.")
    sizes = {"train": train_batch_size, "eval": eval_batch_size, "infer": predict_batch_size}

    def call(function: Any, mode: str, **given: Any) -> Any:
        size = {"batch_size": sizes[mode]} if sizes[mode] else {}
        given |= {"mode": mode, "params": {**(params or {}), **size, "use_tpu": False}}
        taken = inspect.signature(function).parameters
        return function(**{name: value for name, value in given.items() if name in taken})

    def with_sizes(features: Any, labels: Any, mode: str, config: Any) -> Any:
        return call(model_fn, mode, features=features, labels=labels, config=config)

    estimator = _estimator.Estimator(with_sizes, model_dir, config, None, warm_start_from)
    estimator._call_input_fn = lambda input_fn, mode, input_context=None: call(
        input_fn, mode, config=estimator.config
    )
    return estimator
