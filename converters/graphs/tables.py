"""Reads the vocabularies that a graph fills once, so that a port can look words up itself."""

import copy
from collections.abc import Collection

import numpy as np

from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.graphs.ordering import needed_ops
from converters.graphs.pruning import inputs_needed
from converters.graphs.stateful import GraphState
from lockstep_common.errors import InputError


def read_vocabularies(state: GraphState, fed: Collection[str]) -> None:
    """Notes the content of each table whose results should not, or cannot, become inputs."""
    graph = state.graph
    for table in (op for op in graph.flow.ops if op.type == "HashTableV2" and not op.in_function):
        readers = [op for op in graph.flow.users(table) if op.type in op_types.TABLE_LOOKUPS]
        if not any(_needs_the_table(state, op, fed) for op in readers):
            continue
        graph_def = copy.deepcopy(graph.meta.graph_def)
        export = graph_def.node.add(name="lockstep_export", op="LookupTableExportV2")
        export.input.append(table.name)
        for key, dtype in (("Tkeys", "key_dtype"), ("Tvalues", "value_dtype")):
            export.attr[key].CopyFrom(table.attr[dtype])
        columns = [f"{export.name}:{port}" for port in (0, 1)]
        try:
            keys, values = state.run(graph.with_nodes(graph_def), [], {}, columns).values.values()
        except InputError:  # Its file is gone, or a feed filled it.
            continue
        order = np.argsort(keys)
        graph.vocabularies[table.name] = keys[order], values[order]
        for op in readers:
            op.attr[op_types.KNOWN_TABLE].b = True


def _needs_the_table(state: GraphState, reader: Op, fed: Collection[str]) -> bool:
    graph = state.graph
    if reader.outputs[0] in fed:
        return False
    sources = needed_ops(graph.flow, reader.inputs[1:], fed)
    if any(op.type in op_types.VARIABLES for op in sources):
        return True
    has_words = not inputs_needed(graph, reader.inputs[1:], fed)
    return "Size" in reader.type or (has_words and not graph.checkpoint.capture)
