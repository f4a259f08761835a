"""Finds and reads the graph that belongs to a checkpoint."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import node_name
from converters.graphs.switches import mode_switches
from converters.internals import protos
from lockstep_common import console
from lockstep_common.checkpoints.locate import SAVED_MODEL_FILES
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array

LARGE_CONSTANT = 2**18
"""The number of elements from which a constant is kept out of graphs."""
_ESTIMATOR_GRAPH = "graph.pbtxt"
_UNTAGGED = "untagged"


class Storage(NamedTuple):
    """Where the checkpoint holds a variable."""

    name: str
    slice_spec: str = ""
    """Which part of that tensor, for a partitioned variable."""


class SavedGraph:
    """A `MetaGraphDef` that is never imported whole, because many no longer can be."""

    def __init__(self, path: Path, checkpoint: StoredCheckpoint, tags: Sequence[str] = ()) -> None:
        self.path, self.checkpoint = path, checkpoint
        note_inputs(path, *path.parent.glob("assets/*"))
        self.meta = parse_graph(path, tags)
        if checkpoint.thaw:
            checkpoint.thaw(self.meta)
        self.large_constants = _take_large_constants(self.meta)
        """The values of the `Const` nodes that have been emptied, since a graph is often copied."""
        if self.large_constants:  # A message frees its memory only as a whole.
            self.meta = type(self.meta).FromString(self.meta.SerializeToString())
        self.nodes = {node.name: node for node in self.meta.graph_def.node}
        self.vocabularies: dict[str, tuple[Array, Array]] = {}
        """The keys and values of those fixed tables that have been read."""
        self._restored_columns: dict[object, list[Any]] = {}

    def with_nodes(self, graph_def: Any) -> "SavedGraph":
        """Returns a rewritten graph, whose variables are stored as this one's."""
        other = SavedGraph.__new__(SavedGraph)
        kept = ("path", "checkpoint", "storage", "tables", "vocabularies", "large_constants")
        vars(other).update({name: getattr(self, name) for name in kept})
        parts = {name: getattr(self.meta, name) for name in ("collection_def", "signature_def")}
        other.meta = type(self.meta)(graph_def=graph_def, **parts)
        other.nodes = {node.name: node for node in other.meta.graph_def.node}
        return other

    @functools.cached_property
    def variables(self) -> set[str]:
        return {name for name, node in self.nodes.items() if node.op in op_types.VARIABLES}

    @functools.cached_property
    def flow(self) -> Dataflow:
        return Dataflow(self.meta.graph_def, self.large_constants)

    @functools.cached_property
    def storage(self) -> dict[str, Storage]:
        """Returns where the checkpoint holds each variable.

        By variable node. A Saver may store a variable under any name, so its ops decide.
        """
        saver = self.meta.saver_def.restore_op_name.rpartition("/")[0] + "/"
        by_own_saver: dict[str, Storage] = {}
        by_others: dict[str, Storage] = {}
        for op in self.flow.ops:
            if op.type in ("Assign", "AssignVariableOp") and (
                stored := self._restored_as(op.inputs[1])
            ):
                found = by_own_saver if op.name.startswith(saver) else by_others
                found[node_name(self.flow.origin(op.inputs[0]))] = stored
        by_name = {
            name: Storage(name)
            for name, node in self.nodes.items()
            if node.op in op_types.VARIABLES and name in self.checkpoint
        }
        return by_others | by_name | by_own_saver

    @functools.cached_property
    def tables(self) -> dict[str, tuple[str, str]]:
        """Returns the checkpoint's names for the keys and the values of each mutable table."""
        imports = (op for op in self.flow.ops if op.type.startswith("LookupTableImport"))
        found = ((op, [*map(self._restored_as, op.inputs[1:])]) for op in imports)
        return {node_name(op.inputs[0]): (k.name, v.name) for op, (k, v) in found if k and v}

    @functools.cached_property
    def mode_switches(self) -> dict[str, bool]:
        """Returns each boolean that turns on dropout or batch statistics, and its value then."""
        return mode_switches(self.flow, set(self.collection("trainable_variables")))

    @functools.cached_property
    def switch_defaults(self) -> dict[str, bool]:
        ops = (self.flow.producer(tensor) for tensor in self.mode_switches)
        defaults = {op.outputs[0]: self.flow.default_of(op) for op in ops if op.inputs}
        return {tensor: bool(value) for tensor, value in defaults.items() if value is not None}

    def shape_of_variable(self, variable: str) -> tuple[int, ...]:
        return tuple(dim.size for dim in self.nodes[variable].attr["shape"].shape.dim)

    def type_of_variable(self, variable: str) -> tuple[str, tuple[int, ...]]:
        import tensorflow as tf

        dtype = tf.as_dtype(self.nodes[variable].attr["dtype"].type)
        return dtype.base_dtype.name, self.shape_of_variable(variable)

    def stored_name(self, tensor: str) -> str | None:
        """Returns the checkpoint's name for the variable that this tensor reads."""
        stored = self.storage.get(node_name(self.flow.origin(tensor)))
        return stored.name if stored else None

    def collection(self, key: str) -> list[str]:
        """Returns the nodes in a collection of ops, tensors or variables."""

        if key not in self.meta.collection_def:
            return []
        found = self.meta.collection_def[key]
        variables = map(protos("framework.variable").VariableDef.FromString, found.bytes_list.value)
        names = [*found.node_list.value, *(variable.variable_name for variable in variables)]
        return [node_name(name) for name in names if node_name(name) in self.nodes]

    def signature(self, side: str) -> dict[str, str]:
        """Returns a SavedModel's names for its `inputs` or `outputs`, and their tensors."""
        signatures = self.meta.signature_def
        return {
            key: info.name
            for name in sorted(signatures, key=lambda name: (name == "serving_default", name))
            for key, info in sorted(getattr(signatures[name], side).items())
            if info.name and not name.startswith("__")
        }

    def _restored_as(self, tensor: str) -> Storage | None:
        value = self.flow.origin(tensor)
        restore = self.flow.producer(value)
        if restore.type not in ("Restore", "RestoreSlice", "RestoreV2"):
            return None
        index = int(value.rpartition(":")[2])
        if restore not in self._restored_columns:  # One op restores all variables.
            self._restored_columns[restore] = [*map(self.flow.constant, restore.inputs[1:3])]
        columns = self._restored_columns[restore]
        words = [column.reshape(-1)[index].decode() for column in columns if column is not None]
        return Storage(*words) if words and words[0] in self.checkpoint else None


def _take_large_constants(meta: Any) -> dict[str, Array]:
    import tensorflow as tf

    found = {}
    for node in (node for node in meta.graph_def.node if node.op == "Const" and not node.input):
        tensor = node.attr["value"].tensor
        size = math.prod(dim.size for dim in tensor.tensor_shape.dim)
        if (
            size >= LARGE_CONSTANT
            and not tf.as_dtype(tensor.dtype).is_quantized
            and tensor.tensor_content
        ):
            found[node.name] = tf.make_ndarray(tensor)
            tensor.ClearField("tensor_content")
    return found


def open_graph(checkpoint: StoredCheckpoint, tags: Sequence[str] = ()) -> SavedGraph:
    path = find_graph(checkpoint)
    if path is None:
        raise InputError(
            f"{checkpoint.prefix} has no graph: there is no {checkpoint.prefix.name}.meta. Copy it "
            "here, or write it in TF1 with `tf.train.export_meta_graph`."
        )
    graph = SavedGraph(path, checkpoint, tags)
    if path.suffix == ".meta" and path.stem != checkpoint.prefix.name:
        console.notice(f"{checkpoint.prefix.name} has no .meta, so {path.name} is used.")
    return graph


def graph_if_any(checkpoint: StoredCheckpoint) -> SavedGraph | None:
    """Opens the checkpoint's graph if it has a usable one, for work that can do without."""
    if not checkpoint.has_tf1_names or find_graph(checkpoint) is None:
        return None
    try:
        graph = open_graph(checkpoint)
    except InputError as error:
        console.warn(f"{error} Going on without the graph.")
        return None
    return graph if graph.storage else None


def find_graph(checkpoint: StoredCheckpoint) -> Path | None:
    """Finds the graph's file. A run often writes it only once, so a sibling's will do."""
    if checkpoint.graph_file:
        return checkpoint.graph_file
    prefix, folder = checkpoint.prefix, checkpoint.prefix.parent
    stem = prefix.name.rstrip("0123456789").removesuffix("-")
    siblings = [
        file
        for file in sorted(folder.glob("*.meta"), key=lambda file: (len(file.name), file.name))
        if file.stem.rstrip("0123456789").removesuffix("-") == stem
    ]
    candidates = [Path(f"{prefix}.meta")]
    if folder.resolve().name == "variables":
        candidates += [folder.resolve().parent / name for name in SAVED_MODEL_FILES]
    candidates += [*siblings[::-1], folder / _ESTIMATOR_GRAPH]
    return next((path for path in candidates if path.is_file()), None)


def parse_graph(path: Path, tags: Sequence[str] = (), is_quiet: bool = False) -> Any:
    from google.protobuf import message, text_format

    meta = protos("protobuf.meta_graph").MetaGraphDef()
    saved_model = protos("protobuf.saved_model").SavedModel()
    whole = saved_model if path.name in SAVED_MODEL_FILES else meta
    target = meta.graph_def if whole is meta and path.suffix != ".meta" else whole
    content = path.read_bytes()
    try:
        try:
            target.ParseFromString(content)
        except message.DecodeError:
            target.Clear()
            text_format.Parse(content.decode(), target, allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError):
        target.Clear()
    if tags or saved_model.meta_graphs:
        meta = _tagged(path, saved_model.meta_graphs or [meta], tags, is_quiet)
    if not meta.graph_def.node:
        raise InputError(f"{path} is cut off or holds no graph. Copy it again.")
    return meta


def _tagged(path: Path, graphs: Sequence[Any], tags: Sequence[str], is_quiet: bool) -> Any:
    """Returns the graph with these tags, or else the one that is meant for inference."""
    by_tags = {",".join(sorted(graph.meta_info_def.tags)) or _UNTAGGED: graph for graph in graphs}
    likeliest = min(by_tags, key=lambda key: ("serve" not in key, "train" in key, key != _UNTAGGED))
    chosen = ",".join(sorted(tags)) or likeliest
    if chosen not in by_tags:
        raise InputError(f"{path} has no graph tagged {chosen}. Choose from: {'; '.join(by_tags)}.")
    if len(by_tags) > 1 and not tags and not is_quiet:
        console.notice(f"Of the graphs {'; '.join(by_tags)}, this takes {chosen}. --tags chooses.")
    return by_tags[chosen]
