"""The private TensorFlow APIs that this package relies on, all in one place."""

from typing import Any

from tensorflow.core.framework.summary_pb2 import Summary
from tensorflow.python.data.util import structure
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

__all__ = ["CheckpointState", "Summary"]


def call_flat(concrete: Any, tensors: list[Any]) -> Any:
    """Calls a traced function without matching its signature, which takes most of a small step."""
    return concrete._call_flat(tensors, concrete.captured_inputs)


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
        target._add_function_recursive(function)
