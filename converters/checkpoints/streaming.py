"""Writes a checkpoint of either kind without a model, a few tensors at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from converters.internals import protos
from lockstep_common import console
from lockstep_common.checkpoints.names import NAME_MAP_EDGE, OBJECT_GRAPH_KEY, object_key
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.tensors import Array
from tf2.checkpoints.bundles import save_tensors

_LEAST_SHARD_BYTES = 4 << 20
ObjectPath = tuple[str, ...]


def write_streamed(
    prefix: Path,
    checkpoint: StoredCheckpoint,
    sources: Mapping[str, str],
    kind: str,
    replaced: Mapping[str, Array] | None = None,
    aliases: Mapping[ObjectPath, str] | None = None,
) -> None:
    """Copies a checkpoint's tensors to `prefix`.

    Args:
      sources: Each TF1 name to write, and the checkpoint's tensor to write there.
      kind: `tf1` or `tf2`.
      replaced: Values to write in place of the stored ones, by TF1 name.
      aliases: Paths of attributes that lead to each TF1 name. Default: the name's own scopes.
    """
    replaced = replaced or {}
    keys = {name: object_key(name) if kind == "tf2" else name for name in sources}
    parts: list[str] = []
    with reporting_write_errors(tf.errors.OpError, prefix):
        for names in console.progress(list(_shards(checkpoint, sources)), unit="shard"):
            tensors = {keys[name]: _read(checkpoint, sources[name]) for name in names}
            tensors |= {keys[n]: tf.constant(replaced[n]) for n in names if n in replaced}
            if kind == "tf2" and not parts:
                tensors[OBJECT_GRAPH_KEY] = tf.constant(_object_graph(keys, aliases))
            parts.append(f"{prefix}_part{len(parts)}")
            save_tensors(parts[-1], tensors)
            del tensors
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=str(prefix), delete_old_dirs=False
        )


def _shards(checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> Iterator[list[str]]:
    """Groups the tensors into shards, none larger than the largest tensor."""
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
    """Reads a stored tensor without NumPy's copy. On failure, reads again for a clearer error."""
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


def _object_graph(keys: Mapping[str, str], aliases: Mapping[ObjectPath, str] | None) -> bytes:
    """Serialises an object graph that reaches each variable as `tf1["a/b"]` and by its alias."""
    graph = protos("protobuf.trackable_object_graph").TrackableObjectGraph()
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
        if aliases is None and name.partition("/")[0] not in (NAME_MAP_EDGE, "save_counter"):
            node_at(tuple(name.split("/")), ids[NAME_MAP_EDGE, name])
    for path, name in (aliases or {}).items():
        node_at(path, ids[NAME_MAP_EDGE, name])
    return bytes(graph.SerializeToString())


def paths_in(model: tf.Module, variables: Mapping[str, Any]) -> dict[ObjectPath, str]:
    """Returns the paths by which `tf.train.Checkpoint(model=model)` reaches these variables."""
    names = {id(variable): name for name, variable in variables.items()}
    paths, seen = {}, set()
    pending: list[tuple[ObjectPath, Any]] = [(("model",), model)]
    for path, node in pending:
        if id(node) in names:
            paths[path] = names[id(node)]
        elif id(node) not in seen:
            seen.add(id(node))
            children = tf.train.TrackableView.children(node).items()
            pending += [((*path, edge), child) for edge, child in children]
    return paths
