"""Cuts a saved graph down to its fetches, in a form that any TensorFlow imports."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from converters.graphs import op_types
from converters.graphs.ops import node_name, tensor_name
from converters.graphs.saved import SavedGraph
from converters.internals import definition_of
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array

_STALE_ATTRIBUTES = ("_output_shapes", "_class", "debug_name")
_WAITING = op_types.PLACEHOLDERS | op_types.READERS
_MUTABLE_TABLE = re.compile(r"Mutable(Dense)?HashTable")


@dataclasses.dataclass(frozen=True)
class Pruned:
    graph_def: Any
    placeholders: dict[str, str]
    """For each fed tensor or large constant that is needed, the placeholder that stands for it."""
    restores: list[str]
    initializers: list[str]
    """The ops that fill tables, and variables that the checkpoint lacks."""


def needed_nodes(graph: SavedGraph, fetches: Iterable[str], fed: Collection[str]) -> set[str]:
    needed: set[str] = set()
    fed_nodes = {node_name(tensor) for tensor in fed}
    pending = list(fetches)
    while pending:
        tensor = pending.pop()
        name = node_name(tensor)
        is_fed = name in fed_nodes if tensor.startswith("^") else tensor_name(tensor) in fed
        if is_fed or name in needed:
            continue
        if name not in graph.nodes:
            raise InputError(f"{graph.path} is damaged: it lacks the node {name}. Copy it again.")
        needed.add(name)
        if graph.nodes[name].op not in _WAITING:
            pending += graph.nodes[name].input
    return needed


def tensors_read(graph: SavedGraph, fetches: Collection[str], fed: Collection[str]) -> set[str]:
    return {*fetches, *_inputs_of(graph, needed_nodes(graph, fetches, fed))}


def inputs_needed(graph: SavedGraph, fetches: Collection[str], fed: Collection[str]) -> list[str]:
    """Returns the placeholders, and the outputs of queues and iterators, that are still to
    be fed.
    """
    read = tensors_read(graph, fetches, fed) - set(fed)
    waiting = {tensor for tensor in read if graph.nodes[node_name(tensor)].op in _WAITING}
    place = {name: index for index, name in enumerate(graph.nodes)}
    return sorted(waiting, key=lambda tensor: (place[node_name(tensor)], tensor))


def prune(
    graph: SavedGraph,
    fetches: Collection[str],
    feeds: Mapping[str, Array],
    substitutes: Mapping[str, str],
    restoring: bool = True,
) -> Pruned:
    """Cuts the graph down to what the fetches need, and adds ops that restore its variables.

    `substitutes` names stored tensors to load in place of others, such as averaged shadows.
    Without `restoring`, the caller gives the variables their values.
    """
    import tensorflow as tf

    needed = needed_nodes(graph, fetches, feeds)
    tables = _table_initializers(graph, needed)
    needed |= needed_nodes(graph, tables, feeds)
    variables = [n for n in graph.nodes if n in needed and graph.nodes[n].op in op_types.VARIABLES]
    variables = variables if restoring else []
    fresh = [name for name in variables if name not in graph.storage]
    initializers = [_initializer(graph, name) for name in fresh]
    if fresh:
        console.warn(f"{graph.checkpoint.prefix} lacks {listing(fresh, 3)}, which starts afresh.")
    needed |= needed_nodes(graph, initializers, feeds)
    variables += [name for name in sorted(graph.variables & needed - {*variables}) if restoring]

    pruned = tf.compat.v1.GraphDef(versions=graph.meta.graph_def.versions)
    read = {*fetches, *_inputs_of(graph, needed)}
    placeholders = {}
    for tensor in (tensor for tensor in feeds if tensor in read):
        name = tensor.removesuffix(":0")
        name = f"{tensor.replace(':', '_')}_fed" if name in needed or ":" in name else name
        node = pruned.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = tf.as_dtype(feeds[tensor].dtype).as_datatype_enum
        node.attr["shape"].shape.unknown_rank = True
        placeholders[tensor] = f"{name}:0"
    for name in (name for name in graph.nodes if name in needed):
        if name in graph.large_constants:
            node = pruned.node.add(name=name, op="Placeholder")
            node.attr["dtype"].CopyFrom(graph.nodes[name].attr["dtype"])
            node.attr["shape"].shape.CopyFrom(graph.nodes[name].attr["value"].tensor.tensor_shape)
            placeholders[f"{name}:0"] = f"{name}:0"
        else:
            _add_cleaned(pruned, graph.nodes[name], placeholders, needed)
    _add_functions(pruned, graph.meta.graph_def.library)
    _point_at_assets(pruned, graph)
    restores = [
        _add_restore(pruned, graph, name, substitutes)
        for name in variables
        if name in graph.storage
    ]
    mutable = [n for n in graph.nodes if n in needed and _MUTABLE_TABLE.match(graph.nodes[n].op)]
    restores += [_add_table_restore(pruned, graph, name) for name in mutable]
    return Pruned(pruned, placeholders, restores, [*initializers, *tables])


def _inputs_of(graph: SavedGraph, needed: Iterable[str]) -> Iterator[str]:
    for node in (graph.nodes[name] for name in needed):
        if node.op not in _WAITING:
            yield from (tensor_name(t) for t in node.input if not t.startswith("^"))


def _add_cleaned(pruned: Any, node: Any, placeholders: Mapping[str, str], kept: set[str]) -> None:
    copy = pruned.node.add(name=node.name, op=node.op)
    for tensor in node.input:
        if not tensor.startswith("^"):
            copy.input.append(placeholders.get(tensor_name(tensor), tensor))
        elif tensor[1:] in kept:
            copy.input.append(tensor)
    for key, value in node.attr.items():
        copy.attr[key].CopyFrom(value)
    _drop_needless_attributes(copy)


def _drop_needless_attributes(node: Any) -> None:
    definition = definition_of(node.op)
    # An older TensorFlow refuses an attribute that is new to it, even at its default.
    defaults = {a.name: a.default_value for a in definition.attr} if definition else {}
    for key, value in list(node.attr.items()):
        is_default = key in defaults and value == defaults[key] and not value.HasField("type")
        if key in _STALE_ATTRIBUTES or is_default:
            del node.attr[key]


def _add_functions(pruned: Any, library: Any) -> None:
    functions = {function.signature.name: function for function in library.function}
    pending = list(pruned.node)
    while pending:
        node = pending.pop()
        called = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        for name in (node.op, *called):
            if name in functions:
                pruned.library.function.append(functions.pop(name))
                body = pruned.library.function[-1].node_def
                for inner in body:
                    inner.device = ""
                    _drop_needless_attributes(inner)
                pending += body


def _table_initializers(graph: SavedGraph, needed: set[str]) -> list[str]:
    initializers = {
        node_name(node.input[0]): name
        for name, node in graph.nodes.items()
        if node.op.startswith("InitializeTable")
        or (
            node.op.startswith("LookupTableImport")
            and name in graph.collection("table_initializer")
        )
    }
    return [name for table, name in initializers.items() if table in needed]


def _point_at_assets(pruned: Any, graph: SavedGraph) -> None:
    """Points a SavedModel's vocabulary files at its `assets` folder, wherever that lies today."""
    folder = graph.path.parent / "assets"
    assets = {file.name.encode(): file for file in folder.iterdir()} if folder.is_dir() else {}
    for node in pruned.node:
        strings = node.attr["value"].tensor.string_val if node.op == "Const" else []
        if len(strings) == 1 and (file := assets.get(os.path.basename(strings[0]))):
            strings[0] = os.fsencode(file.resolve())


def _initializer(graph: SavedGraph, variable: str) -> str:
    """Returns the initializer of a variable that the checkpoint lacks, or raises if it is
    trained.
    """
    name = f"{variable}/Assign"
    if name in graph.nodes and variable not in graph.collection("trainable_variables"):
        sources = {graph.nodes[node].op for node in needed_nodes(graph, [name], ())}
        if sources.isdisjoint(op_types.RANDOM | _WAITING):
            return name
    raise InputError(
        f"{graph.checkpoint.prefix} lacks the variable {variable}, which {graph.path.name} needs "
        "for these fetches. Name every checkpoint of this graph, with commas between them, "
        "or fetch another tensor."
    )


def _add_restore(
    pruned: Any, graph: SavedGraph, variable: str, substitutes: Mapping[str, str]
) -> str:
    (name, slice_spec), dtype = graph.storage[variable], graph.nodes[variable].attr["dtype"]
    value = _add_read(pruned, graph, substitutes.get(name, name), dtype.type, slice_spec)
    is_resource = graph.nodes[variable].op == "VarHandleOp"
    op, type_key = ("AssignVariableOp", "dtype") if is_resource else ("Assign", "T")
    assign = pruned.node.add(name=f"{value}/assign", op=op, input=[variable, value])
    assign.attr[type_key].CopyFrom(dtype)
    return assign.name


def _add_table_restore(pruned: Any, graph: SavedGraph, table: str) -> str:
    if table not in graph.tables:
        raise InputError(
            f"{graph.checkpoint.prefix} lacks the content of the table {table}, so every lookup "
            "would miss. Feed the tensor after the lookup."
        )
    node = graph.nodes[table]
    types = {"Tin": node.attr["key_dtype"], "Tout": node.attr["value_dtype"]}
    stored = zip(graph.tables[table], types.values(), strict=True)
    keys, values = [_add_read(pruned, graph, name, dtype.type) for name, dtype in stored]
    op = "LookupTableImportV2" if node.op.endswith("V2") else "LookupTableImport"
    fill = pruned.node.add(name=f"{keys}/import", op=op, input=[table, keys, values])
    for key, dtype in types.items():
        fill.attr[key].CopyFrom(dtype)
    return fill.name


def _add_read(pruned: Any, graph: SavedGraph, name: str, dtype: int, slice_spec: str = "") -> str:
    """Adds the ops that read a tensor from the checkpoint, and returns the last."""
    import tensorflow as tf

    scope = f"lockstep_restore/{len(pruned.node)}"
    arguments = {
        "prefix": os.fsencode(os.path.abspath(graph.checkpoint.reader_path)),
        "names": [graph.checkpoint.key_of(name)],
        "slices": [slice_spec],
    }
    for key, value in arguments.items():
        constant = pruned.node.add(name=f"{scope}/{key}", op="Const")
        constant.attr["dtype"].type = tf.string.as_datatype_enum
        constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.string))
    inputs = [f"{scope}/{key}" for key in arguments]
    restore = pruned.node.add(name=f"{scope}/value", op="RestoreV2", input=inputs)
    restore.attr["dtypes"].list.type.append(dtype)
    return restore.name
