"""Fixes a graph's mode switches, and removes the branches that they rule out."""

from collections.abc import Mapping
from typing import Any

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op, node_name, tensor_name
from converters.graphs.saved import SavedGraph
from converters.graphs.switches import CARRYING
from lockstep_common.op_kinds import writes_a_variable


def in_mode(graph: SavedGraph, switches: Mapping[str, bool]) -> SavedGraph:
    """Returns the graph with these inputs as constants. Every live tensor keeps its name."""
    known, dead, taken = _decide(graph, switches)
    if not taken and not switches:
        return graph
    orphans = _writes_behind_dead_branches(graph.flow, dead)
    fixed = type(graph.meta.graph_def)(versions=graph.meta.graph_def.versions)
    fixed.library.CopyFrom(graph.meta.graph_def.library)
    for node in (node for node in graph.meta.graph_def.node if node.name not in dead):
        fixed.node.append(node)
        copy = fixed.node[-1]
        live = [t for t in node.input if node_name(t) not in dead and tensor_name(t) not in dead]
        copy.input[:] = [node_name(t) if node_name(t) in taken and ":" in t else t for t in live]
        if f"{node.name}:0" in switches:
            _make_constant(copy, known[node.name])
        elif node.name in taken:
            _make_identity(copy)
        elif node.op in ("Merge", "RefMerge") and len(live) < len(node.input):
            copy.attr["N"].i = sum(not tensor.startswith("^") for tensor in live)
            if copy.attr["N"].i == 1:
                _make_identity(copy)
                copy.input.extend(f"^{write}" for write in orphans.get(node.name, ()))
    return graph.with_nodes(fixed)


def _decide(
    graph: SavedGraph, switches: Mapping[str, bool]
) -> tuple[dict[str, bool], set[str], set[str]]:
    """Returns the known truth values, the dead nodes and tensors, and the decided `Switch` ops."""
    known = {node_name(tensor): value for tensor, value in switches.items()}
    dead, taken = set[str](), set[str]()
    for op in (op for op in graph.flow.ops if op.name in graph.nodes and op.name not in known):
        sources = [t for t in op.inputs if graph.flow.producer(t).type != "NextIteration"]
        are_dead = [tensor in dead or node_name(tensor) in dead for tensor in sources]
        waits_in_vain = op.type != "Merge" and not dead.isdisjoint(op.controls)
        if waits_in_vain or (all(are_dead) if op.type == "Merge" else any(are_dead)):
            dead.add(op.name)
            continue
        if op.type == "Const" and op.types == [op_types.BOOL_TYPE]:
            value = graph.flow.constant(op.outputs[0])
            known |= {op.name: bool(value.item())} if value is not None and value.size == 1 else {}
        elif op.type in CARRYING and node_name(op.inputs[0]) in known:
            known[op.name] = known[node_name(op.inputs[0])] != (op.type == "LogicalNot")
        if op.type == "Switch" and node_name(op.inputs[1]) in known:
            taken.add(op.name)
            dead.add(op.outputs[not known[node_name(op.inputs[1])]])
    return known, dead, taken


def _writes_behind_dead_branches(flow: Dataflow, dead: set[str]) -> dict[str, list[str]]:
    """Returns, by `Merge`, the writes that only its dead side needs.

    They were built outside the `tf.cond`, and so TF1 ran them in either mode.
    """

    def is_plain(op: Op) -> bool:
        return op.name not in dead and not op.in_function and not flow.is_in_loop(op)

    writes = [op for op in flow.ops if writes_a_variable(op.type) and is_plain(op)]
    bits = {op: 1 << place for place, op in enumerate(writes) if not flow.is_conditional(op)}
    needed, live, orphans = dict(bits), dict(bits), {}  # The writes before each op, as bits.
    for op in flow.ops:
        for tensor in (*op.inputs, *op.controls):
            source = flow.producer(tensor)
            needed[op] = needed.get(op, 0) | needed.get(source, 0)
            if tensor not in dead and source.name not in dead:
                live[op] = live.get(op, 0) | live.get(source, 0)
        if op.type == "Merge" and is_plain(op) and (lost := needed[op] & ~live.get(op, 0)):
            orphans[op.name] = [write.name for write, bit in bits.items() if bit & lost]
            live[op] = needed[op]
    return orphans


def _make_constant(node: Any, value: bool) -> None:
    import tensorflow as tf

    node.op = "Const"
    node.ClearField("input")
    node.attr.pop("shape", None)
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))


def _make_identity(node: Any) -> None:
    node.op = "RefIdentity" if node.op.startswith("Ref") else "Identity"
    node.input[1:] = [tensor for tensor in node.input[1:] if tensor.startswith("^")]
    node.attr.pop("N", None)
    if "_output_shapes" in node.attr:
        del node.attr["_output_shapes"].list.shape[1:]
