"""Repeats, in the current trace, ops that were written down in another."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program import internals

Twins = dict[Any, Any]
"""What stands for each tensor, by its `ref`, and for each op."""


def evaluated(tensor: Any) -> Any:
    """Returns its value. It must not depend on an input, and each call makes its draws anew."""
    if not tf.is_symbolic_tensor(tensor):
        return tensor
    known = tf.get_static_value(tensor)
    with tf.init_scope():
        if known is not None:
            return tf.constant(known, tensor.dtype)
        return tf.function(lambda: copied([tensor], {})[0], autograph=False)()


def key_of_symbol(symbol: Any) -> Any:
    return symbol if isinstance(symbol, tf.Operation) else symbol.ref()


def ops_behind(
    ends: Iterable[Any],
    known: Collection[Any] = (),
    ends_at: Callable[[tf.Operation], bool] = lambda op: False,
) -> list[tf.Operation]:
    """Returns the ops that these tensors and ops need, in the order in which they were made."""
    pending, found = list(ends), set[tf.Operation]()
    for end in pending:
        op = end if isinstance(end, tf.Operation) else end.op
        if key_of_symbol(end) not in known and op not in found:
            found.add(op)
            pending += () if ends_at(op) else (*op.inputs, *op.control_inputs)
    return in_order(found)


def in_order(ops: Collection[tf.Operation]) -> list[tf.Operation]:
    """Sorts ops as they were made, but for the inputs that a loop's gradient adds to it later."""
    done: dict[tf.Operation, None] = {}
    pending = sorted(ops, key=internals.number_of, reverse=True)
    while pending:
        sources = (tensor.op for tensor in pending[-1].inputs)
        if earlier := [op for op in sources if op in ops and op not in done]:
            pending += earlier
        else:
            done[pending.pop()] = None
    return list(done)


def copied(ends: Sequence[Any], twins: Twins) -> list[Any]:
    """Repeats the ops behind these tensors and ops, but not behind those that have twins."""
    source = ends[0].graph
    twins |= {inner.ref(): outer for outer, inner in source.captures if inner.ref() not in twins}
    repeat(ops_behind(ends, twins), twins)
    return [twins[key_of_symbol(end)] for end in ends]


def repeat(ops: Sequence[tf.Operation], twins: Twins) -> None:
    """Gives each of these ops of one graph a twin. Each waits only for ops that have one."""
    target = internals.current_graph()
    if ops:
        internals.share_functions(ops[0].graph, target)
    for op in ops:
        attributes = {name: own for name, own in op.node_def.attr.items() if name != "_class"}
        waits = [twins[other] for other in op.control_inputs if other in twins]
        with tf.control_dependencies(waits), tf.device(op.device or None):
            twins[op] = twin = target.create_op(
                op.type,
                [twins[tensor.ref()] for tensor in op.inputs],
                [output.dtype for output in op.outputs],
                name=op.name,
                attrs=attributes,
            )
        for old, new in zip(op.outputs, twin.outputs, strict=True):
            new.set_shape(old.shape)
            twins.setdefault(old.ref(), new)


def cut_down(concrete: Any, kept: Sequence[tf.Operation], repeat: Any = repeat) -> Any:
    """Returns a traced function that has only these of another's ops."""
    graph = concrete.graph
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]

    def again(*tensors: tf.Tensor) -> list[Any]:
        twins = {inner.ref(): outer for outer, inner in graph.captures}
        twins |= {old.ref(): new for old, new in zip(arguments, tensors, strict=True)}
        repeat([op for op in kept if not op.outputs or op.outputs[0].ref() not in twins], twins)

        def twin_of(output: tf.Tensor) -> tf.Tensor:
            while output.ref() not in twins:  # The end of a trace passes each through an identity.
                output = output.op.inputs[0]
            return twins[output.ref()]

        return tf.nest.map_structure(twin_of, graph.structured_outputs, expand_composites=True)

    again.__name__ = concrete.graph.name
    specs = [tf.TensorSpec(argument.shape, argument.dtype) for argument in arguments]
    smaller = tf.function(again, autograph=False).get_concrete_function(*specs)
    smaller.whole = concrete  # It owns the Python functions that ops call.
    return smaller
