"""Writing a checkpoint of either kind without a model, a few tensors at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import trackable_object_graph_pb2

from lockstep_common import console
from lockstep_common.checkpoints.names import NAME_MAP_EDGE, OBJECT_GRAPH_KEY, object_key
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.files import reporting_write_errors

_LEAST_SHARD_BYTES = 4 << 20


def write_streamed(
    prefix: Path, checkpoint: StoredCheckpoint, sources: Mapping[str, str], kind: str
) -> None:
    """`sources` gives each TF1 name to write, and the checkpoint's tensor to write there."""
    keys = {name: object_key(name) if kind == "tf2" else name for name in sources}
    parts: list[str] = []
    with reporting_write_errors(tf.errors.OpError, prefix):
        for names in console.progress(list(_shards(checkpoint, sources)), unit="shard"):
            tensors = {keys[name]: _read(checkpoint, sources[name]) for name in names}
            if kind == "tf2" and not parts:
                tensors[OBJECT_GRAPH_KEY] = tf.constant(_object_graph(keys))
            parts.append(f"{prefix}_part{len(parts)}")
            tf.raw_ops.SaveV2(
                prefix=parts[-1],
                tensor_names=list(tensors),
                shape_and_slices=[""] * len(tensors),
                tensors=list(tensors.values()),
            )
            del tensors
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=str(prefix), delete_old_dirs=False
        )


def _shards(checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> Iterator[list[str]]:
    """No shard is larger than the largest tensor, which has to fit in memory anyway."""
    layouts = {name: checkpoint.layout[source] for name, source in sources.items()}
    sizes = {name: info.size * tf.as_dtype(info.dtype).size for name, info in layouts.items()}
    limit = max([_LEAST_SHARD_BYTES, *sizes.values()])
    shard: list[str] = []
    held = 0
    for name, size in sizes.items():
        if held + size > limit:
            yield shard
            shard, held = [], 0
        shard.append(name)
        held += size
    yield shard


def _read(checkpoint: StoredCheckpoint, name: str) -> tf.Tensor:
    """Straight into a tensor, which saves NumPy's copy and suits every type."""
    try:
        with tf.device("CPU:0"):
            return tf.raw_ops.RestoreV2(
                prefix=checkpoint.reader_path,
                tensor_names=[checkpoint.key_of(name)],
                shape_and_slices=[""],
                dtypes=[tf.as_dtype(checkpoint.layout[name].dtype)],
            )[0]
    except tf.errors.OpError:
        return tf.constant(checkpoint[name])  # This words the error, if it is one.


def _object_graph(keys: Mapping[str, str]) -> bytes:
    """Each variable is reached as `tf1["dense/kernel"]` and as `dense.kernel`."""
    graph = trackable_object_graph_pb2.TrackableObjectGraph()
    graph.nodes.add()
    ids: dict[tuple[str, ...], int] = {(): 0}

    def node_at(path: tuple[str, ...], node_id: int | None = None) -> Any:
        if path not in ids:
            parent = node_at(path[:-1])
            ids[path] = len(graph.nodes) if node_id is None else node_id
            parent.children.add(node_id=ids[path], local_name=path[-1])
            if node_id is None:
                graph.nodes.add()
        return graph.nodes[ids[path]]

    for name in sorted(keys, key=len):  # A variable comes before the slots that hang from it.
        variable = node_at((NAME_MAP_EDGE, name))
        variable.attributes.add(name="VARIABLE_VALUE", full_name=name, checkpoint_key=keys[name])
        if name.partition("/")[0] not in (NAME_MAP_EDGE, "save_counter"):
            node_at(tuple(name.split("/")), ids[NAME_MAP_EDGE, name])
    return bytes(graph.SerializeToString())
