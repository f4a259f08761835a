"""Several workers that average their gradients, under `MultiWorkerMirroredStrategy`.

It has Horovod's names, and stands in for parameter servers. Each worker keeps all weights.
"""

import functools
import json
import os
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, monitoring, training
from tf2.faithful.program.hooks import Hook

Compression = SimpleNamespace(none=None, fp16=None)
is_alone = False
"""A test sets it, so that one worker of a cluster runs without the others."""
_strategy: Any = None
_LAUNCHERS = ("HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def init(comm: Any = None) -> None:
    """Joins the workers that `TF_CONFIG` names, if it does."""
    global _strategy
    if "TF_CONFIG" in os.environ and not is_alone:
        _strategy = _strategy or tf.distribute.MultiWorkerMirroredStrategy()
    elif any(int(os.environ.get(name, "1")) > 1 for name in _LAUNCHERS):
        sys.exit("Error: each worker needs TF_CONFIG, or it would train alone.")


def size() -> int:
    return _strategy.num_replicas_in_sync if _strategy else 1


def rank() -> int:
    if not _strategy:
        return 0
    resolver = _strategy.cluster_resolver
    is_after_a_chief = resolver.task_type != "chief" and "chief" in resolver.cluster_spec().jobs
    return resolver.task_id + is_after_a_chief


def local_rank() -> int:
    """Each worker sees one device. Choose it with `CUDA_VISIBLE_DEVICES`."""
    return 0


def local_size() -> int:
    return 1


def shutdown() -> None:
    pass


@functools.cache
def _summing(specs: tuple[Any, ...]) -> Any:
    """All traces share this one, since the workers match their exchanges by its numbers."""

    def total(*tensors: Any) -> Any:
        placed = tf.nest.map_structure(tf.identity, list(tensors), expand_composites=True)
        return tf.distribute.get_replica_context().all_reduce("SUM", placed)

    with tf.init_scope():
        function = tf.function(lambda *own: _strategy.run(total, own), autograph=False)
        return function.get_concrete_function(*specs)


def _sums(values: list[Any]) -> list[Any]:
    found = {}
    for dtype in dict.fromkeys(value.dtype for value in values):  # One exchange has one type.
        own = [value for value in values if value.dtype == dtype]
        found[dtype] = iter(_summing(tuple(map(tf.type_spec_from_value, own)))(*own))
    return [next(found[value.dtype]) for value in values]


def _divided(value: Any) -> Any:
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(value.values / size(), value.indices, value.dense_shape)
    return value / size()


def allreduce(tensor: Any, average: bool = True, **_: Any) -> Any:
    if not _strategy:
        return tensor
    (total,) = _sums([tf.convert_to_tensor(tensor)])
    return _divided(total) if average else total


def _averaged(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    pairs = list(pairs)
    if not _strategy:
        return pairs
    sums = iter(_sums([gradient for gradient, _ in pairs if gradient is not None]))
    return [(own if own is None else _divided(next(sums)), weight) for own, weight in pairs]


def DistributedOptimizer(optimizer: Any, *_: Any, **__: Any) -> Any:
    """Has an optimizer, ours or Keras's, take the mean of all workers' gradients."""
    if hasattr(optimizer, "gradient_aggregator"):
        optimizer.gradient_aggregator = _averaged
        return optimizer
    alone = optimizer.compute_gradients
    optimizer.compute_gradients = lambda *given, **options: _averaged(alone(*given, **options))
    return optimizer


def broadcast_variables(variables: Iterable[tf.Variable], root_rank: int = 0) -> None:
    if _strategy and (weights := [each for each in variables if each.dtype.is_numeric]):
        given = [tf.identity(w) if rank() == root_rank else tf.zeros_like(w) for w in weights]
        for weight, value in zip(weights, _sums(given), strict=True):
            weight.assign(value)


def broadcast_global_variables(root_rank: int = 0) -> Any:
    """Returns a function that gives every worker the weights of one."""
    return functools.partial(broadcast_variables, groups.global_variables(), root_rank)


class BroadcastGlobalVariablesHook(Hook):
    def __init__(self, root_rank: int = 0, device: str = "") -> None:
        self._root = root_rank

    def after_create_session(self, session: Any, coord: Any) -> None:
        broadcast_global_variables(self._root)()


def _broadcasting_callback(root_rank: int = 0, device: str = "") -> Any:
    from tf_keras.callbacks import LambdaCallback

    callback: Any = LambdaCallback(
        on_train_begin=lambda _: broadcast_variables(callback.model.weights, root_rank)
    )
    return callback


def _averaging_callback(device: str = "") -> Any:
    from tf_keras.callbacks import LambdaCallback

    def average(epoch: int, logs: dict[str, float]) -> None:
        logs.update({name: float(allreduce(float(logs[name]))) for name in sorted(logs)})

    return LambdaCallback(on_epoch_end=average)


callbacks = SimpleNamespace(
    BroadcastGlobalVariablesCallback=_broadcasting_callback,
    MetricAverageCallback=_averaging_callback,
)


class Server:
    """Joins a cluster's workers. From then on, they start alike and take each step together."""

    target = ""

    def __init__(
        self, server_or_cluster_def: Any, job_name: Any = None, task_index: Any = None, **_: Any
    ) -> None:
        jobs = tf.train.ClusterSpec(server_or_cluster_def).as_dict()
        places = [(job, n) for job in sorted(jobs) if job != "ps" for n in range(len(jobs[job]))]
        if job_name != "ps" and len(places) > 1:
            cluster = {"worker": [jobs[job][n] for job, n in places]}
            task = {"type": "worker", "index": places.index((job_name, task_index or 0))}
            os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
            init()
            training.combiners.append(_averaged)
            monitoring.after_start.append(lambda: broadcast_global_variables()())

    def join(self) -> None:
        print("This program needs no parameter server. Start only its workers.", file=sys.stderr)


def SyncReplicasOptimizer(opt: Any, replicas_to_aggregate: int, *_: Any, **__: Any) -> Any:
    """All workers' gradients are averaged anyway."""
    opt.make_session_run_hook = lambda *_, **__: Hook()
    return opt


def replica_device_setter(*_: Any, **__: Any) -> None:
    return None
