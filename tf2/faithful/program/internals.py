"""The private TensorFlow APIs that this package relies on, all in one place."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tensorflow.core.framework.summary_pb2 import Summary
from tensorflow.python.data.ops import map_op
from tensorflow.python.data.util import structure
from tensorflow.python.eager import context, execute
from tensorflow.python.feature_column.feature_column_v2 import (
    CategoricalColumn,
    FeatureTransformationCache,
    SharedEmbeddingColumn,
)
from tensorflow.python.framework import ops
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.training import py_checkpoint_reader
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

__all__ = [
    "CategoricalColumn",
    "CheckpointState",
    "FeatureTransformationCache",
    "ResourceVariable",
    "SharedEmbeddingColumn",
    "Summary",
]


def flat_call(concrete: Any) -> Callable[[list[Any]], list[Any]]:
    """Returns a way to call a trace without the checks that take most of a small step's time."""
    function, captured = concrete._inference_function, concrete.captured_inputs
    name, count = function.name.decode(), len(concrete.graph.outputs)
    eager = context.context()
    options = tuple(itertools.chain(*eager.function_call_options.as_attrs().items()))

    def call(tensors: list[Any], owner: Any = concrete) -> list[Any]:
        return execute.execute(name, count, [*tensors, *captured], options, eager) or []

    return call


def tensor_of(array: Any) -> Any:
    return ops.EagerTensor(array, context.context().device_name)


def sizes_of(tensor: Any) -> tuple[int, ...]:
    return tensor._shape_tuple()


def types_within(op: Any) -> set[str]:
    """Returns the type of an op, and those in the functions that it calls, as a loop does."""
    found, nodes = set[str](), [op.node_def]
    for node in nodes:
        found.add(node.op)
        names = (f.name for own in node.attr.values() for f in (own.func, *own.list.func))
        for function in filter(None, map(op.graph._functions.get, names)):
            nodes += function.cached_definition.node_def
    return found


def variant_of(dataset: Any) -> Any:
    return dataset._variant_tensor


def layout_of(element_spec: Any) -> dict[str, Any]:
    """Returns the types and shapes of the tensors that an iterator's ops pass for one element."""
    types, shapes = structure.get_flat_tensor_types, structure.get_flat_tensor_shapes
    return {"output_types": types(element_spec), "output_shapes": shapes(element_spec)}


def element_from(element_spec: Any, tensors: list[Any]) -> Any:
    return structure.from_tensor_list(element_spec, tensors)


def share_functions(source: Any, target: Any) -> None:
    """Lets a graph call the functions of another, such as the branches of a `tf.cond`."""
    for function in source._functions.values():
        if source is not target:
            target._add_function_recursive(function)


def current_graph() -> Any:
    return ops.get_default_graph()


def number_of(op: Any) -> int:
    """Ops are numbered in the order in which they are made."""
    return op._id


def is_stateful(op: Any) -> bool:
    return op._is_stateful


def awaited_ops() -> list[Any]:
    """Returns those that the blocks of `tf.control_dependencies` around the caller name."""
    return list(current_graph()._current_control_dependencies())


def replace_input(op: Any, place: int, tensor: Any) -> None:
    op._update_input(place, tensor)


def map_until_the_end(dataset: Any, function: Any) -> Any:
    """Like `map`, but ends where the function raises `OutOfRangeError`."""
    return map_op._MapDataset(dataset, function, False, preserve_cardinality=False)


@contextlib.contextmanager
def noting_effects() -> Iterator[list[Any]]:
    """Gives a list that gets the ops of the block which change something."""
    graph, found = current_graph(), list[Any]()
    first = graph.version
    yield found
    made = () if context.executing_eagerly() else graph.get_operations()[first - graph.version :]
    found += [op for op in made if op._id > first and op._is_stateful and not op.outputs]


def reader_of(prefix: str) -> Any:
    return py_checkpoint_reader.NewCheckpointReader(prefix)
