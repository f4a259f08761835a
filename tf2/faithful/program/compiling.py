"""Runs a step's arithmetic through XLA, and leaves the rest of the step to TensorFlow.

XLA would ignore seeds and assertions, and clamp an index that is out of range. So a step has three
stages: what XLA must not do and all that this needs, then the arithmetic, then summaries and
assertions.
"""

import collections
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program import internals
from tf2.faithful.program.copying import Twins, cut_down, in_order, ops_behind, repeat

_NOT_FOR_XLA = re.compile(
    "Random(?!UniformFullIntV2)|TruncatedNormal|Multinomial|Sampler|PyFunc|Assert|CheckNumerics"
    "|Print|Iterator|Queue|Lookup|^Where$|^Unique|^Sparse(?!Softmax)|^CTC|Gather"
    "|ResourceSparseApply"
)
_CALLS_BEFORE_COMPILING, _MOST_SHAPES, _MOST_COUNTED = 50, 8, 10_000
_PHILOX, _MANTISSA, _BITS_OF_ONE = 1, 0x7FFFFF, 0x3F800000


def compiled(concrete: Any, trace_again: Callable[[bool], Any]) -> Callable[[list[Any]], list[Any]]:
    """Returns a trace as a function of tensors. A loop's gradient must be traced for XLA."""
    if any("While" in op.type for op in concrete.graph.get_operations()):
        with contextlib.suppress(LookupError):
            again = trace_again(True)
            if not any(op.type.startswith("Xla") for op in again.graph.get_operations()):
                return _Compiled(again)
    return _Compiled(concrete)


class _Compiled:
    """The first shapes are compiled at once, and a few others once they have come often."""

    def __init__(self, concrete: Any) -> None:
        ends = [*concrete.graph.outputs, *concrete.graph.control_outputs]
        self._whole = cut_down(concrete, ops_behind(ends), _repeat_for_stages)
        graph = self._whole.graph
        given = {tensor.ref() for tensor in graph.inputs}
        ops = ops_behind([*graph.outputs, *graph.control_outputs], given)
        firsts = [*filter(_comes_first, ops), *_of_schedules(ops)]
        early, late = set(ops_behind(firsts, given)), set[tf.Operation]()
        for op in (op for op in ops if op not in early):
            sources = (*op.control_inputs, *(tensor.op for tensor in op.inputs))
            if _comes_last(op) or not late.isdisjoint(sources):
                late.add(op)
        middle = set(ops) - early - late
        self._early, self._plain, self._late = (_Stage(graph, o) for o in (early, middle, late))
        self._compiled = _Stage(graph, middle, jit_compile=True)
        self._inputs = [tensor.name for tensor in graph.inputs]
        self._outputs = [tensor.name for tensor in graph.outputs]
        self._counts: collections.Counter[Any] = collections.Counter()
        self._known: dict[Any, _Stage] = {}

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        values = dict(zip(self._inputs, tensors, strict=False))
        self._early.run(values)
        self._run_the_middle(values)
        self._late.run(values)
        return [values[name] for name in self._outputs]

    def _run_the_middle(self, values: dict[str, Any]) -> None:
        key = tuple(_compiled_in(values[name]) for name in self._plain.inputs)
        if key not in self._known and self._is_due(key):
            self._known[key] = self._compiled
            try:
                return self._compiled.run(values)
            except tf.errors.OpError:  # What cannot be compiled has had no effect.
                self._known[key] = self._plain
        return self._known.get(key, self._plain).run(values)

    def _is_due(self, key: Any) -> bool:
        if len(self._counts) > _MOST_COUNTED:
            self._counts.clear()
        self._counts[key] += 1
        is_common = self._counts[key] >= _CALLS_BEFORE_COMPILING
        return not self._known or (is_common and len(self._known) < _MOST_SHAPES)


def _compiled_in(tensor: Any) -> Any:
    """A whole number may be a length, for each of which XLA would compile again."""
    return internals.sizes_of(tensor) or (tensor.dtype.is_integer and int(tensor))


class _Stage:
    """Some ops of a trace, as a function from the named tensors that they need to the others."""

    def __init__(self, graph: Any, ops: set[tf.Operation], jit_compile: bool = False) -> None:
        ops = {op for op in ops if op.type != "Const"}
        captured = {inner.ref(): outer for outer, inner in graph.captures}
        needed = {t.name: t for op in ops for t in op.inputs if t.op not in ops}
        constants = {t.op for t in needed.values() if t.op.type == "Const"}
        inputs = [t for t in needed.values() if t.op not in constants and t.ref() not in captured]
        returned = {tensor.name for tensor in graph.outputs}
        outputs = [
            tensor
            for op in ops
            for tensor in op.outputs
            if tensor.name in returned or not ops.issuperset(tensor.consumers())
        ]

        def stage(*tensors: Any) -> list[Any]:
            twins = captured | {old.ref(): new for old, new in zip(inputs, tensors, strict=True)}
            repeat(in_order(ops | constants), twins)
            return [twins[tensor.ref()] for tensor in outputs]

        self.inputs, self._outputs = [t.name for t in inputs], [t.name for t in outputs]
        function = tf.function(stage, autograph=False, jit_compile=jit_compile or None)
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in inputs]
        self._call = internals.flat_call(function.get_concrete_function(*specs)) if ops else None

    def run(self, values: dict[str, Any]) -> None:
        if self._call:
            found = self._call([values[name] for name in self.inputs])
            values.update(zip(self._outputs, found, strict=True))


def _of_schedules(ops: Sequence[tf.Operation]) -> list[tf.Operation]:
    """Returns the ops that make a fraction of a step's count, and of other scalars alone.

    XLA multiplies by a reciprocal, so `1 - step / steps` can end below 0, where it has no root.
    """
    is_counted: dict[tf.Operation, bool] = {}
    for op in ops:
        is_a_source = op.type in ("Const", "ReadVariableOp", "Placeholder")
        sources = [] if is_a_source else [tensor.op for tensor in op.inputs]
        given = (own in is_counted or _is_a_given_scalar(own) for own in sources)
        if op.outputs and all(own.shape == () for own in op.outputs) and all(given):
            counts = [t for t in (*op.inputs, *op.outputs) if t.dtype.is_integer and t.shape == ()]
            is_counted[op] = any(t.op.type in ("ReadVariableOp", "Placeholder") for t in counts)
            is_counted[op] |= any(is_counted.get(own) for own in sources)
    return [op for op, is_so in is_counted.items() if is_so and op.outputs[0].dtype.is_floating]


def _is_a_given_scalar(op: tf.Operation) -> bool:
    return op.type == "Placeholder" and op.outputs[0].shape == ()


def _comes_last(op: tf.Operation) -> bool:
    return "Summary" in op.type or op.type == "Assert"


def _comes_first(op: tf.Operation) -> bool:
    if _comes_last(op):
        return False
    if op.type.startswith("Gather"):  # Only a table's rows are chosen by the data.
        return op.inputs[0].op.type in ("Placeholder", "ReadVariableOp")
    is_a_length = op.type in ("Max", "Sum") and op.outputs[0].dtype.is_integer
    is_a_length = is_a_length and op.inputs[0].op.type == "Placeholder"
    is_text = op.type != "Const" and any(own.dtype == tf.string for own in op.outputs)
    is_text = is_text and op.type != "Identity"
    return is_a_length or is_text or any(map(_NOT_FOR_XLA.search, internals.types_within(op)))


def _repeat_for_stages(ops: Sequence[tf.Operation], twins: Twins) -> None:
    """Dropout's draws need a late shape. So only their keys are drawn first."""
    raw = tf.raw_ops
    for op in ops:
        is_a_mask = op.type.endswith("RandomUniform") and op.outputs[0].dtype == tf.float32
        is_seeded = op.type == "RandomUniform" and (op.get_attr("seed") or op.get_attr("seed2"))
        if not is_a_mask or is_seeded:  # A seed's draws stay those of the plain step.
            repeat([op], twins)
            if op.type == "Assert":
                del twins[op]  # Nothing waits for it, so that it can come last.
            continue
        shape, *seeds = (twins[tensor.ref()] for tensor in op.inputs)
        if not seeds:
            seeds = [raw.RandomUniformInt(shape=[2], minval=0, maxval=2**31 - 1)]
        key, counter = raw.StatelessRandomGetKeyCounter(seed=seeds[0])
        bits = raw.StatelessRandomUniformFullIntV2(
            shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=tf.uint32
        )
        # XLA's own floats would take other bits than TensorFlow's.
        fraction = tf.bitwise.bitwise_and(bits, _MANTISSA)
        drawn = tf.bitcast(tf.bitwise.bitwise_or(fraction, _BITS_OF_ONE), tf.float32) - 1
        twins[op], twins[op.outputs[0].ref()] = (
            drawn.op,
            tf.ensure_shape(drawn, op.outputs[0].shape),
        )
