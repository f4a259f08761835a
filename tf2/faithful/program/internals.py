"""The private TensorFlow APIs that this package relies on, all in one place."""

from typing import Any

from tensorflow.core.framework.summary_pb2 import Summary
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.core.util.event_pb2 import Event
from tensorflow.python.data.ops import iterator_ops
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

__all__ = ["CheckpointState", "Event", "Summary", "TrackableObjectGraph"]


def call_flat(concrete: Any, tensors: list[Any]) -> Any:
    """Calls a traced function without matching its signature, which takes most of a small step."""
    return concrete._call_flat(tensors, concrete.captured_inputs)


def make_iterator(dataset: Any, handle: Any) -> Any:
    """Points an iterator's resource at the start of a dataset."""
    return iterator_ops.gen_dataset_ops.make_iterator(dataset._variant_tensor, handle)
