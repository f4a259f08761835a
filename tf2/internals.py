"""The private TensorFlow APIs that `tf2` relies on, all in one place."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto
from tensorflow.python.eager import context
from tensorflow.python.ops.resource_variable_ops import UninitializedVariable


@contextlib.contextmanager
def sums_in_fixed_order(replicas: int = 1) -> Iterator[None]:
    """Makes the `tf.function` calls inside the block add their terms in a fixed order.

    In a large graph, Grappler's memory optimizer adds a weight's gradients in the order in which
    they arrive, so the last bits vary from run to run. It has no public switch.
    Its arithmetic optimizer regroups sums across the devices of one process, which would then
    round differently from as many workers.
    """
    eager = context.context()
    before = eager.function_call_options
    config = ConfigProto.FromString(before.config_proto_serialized)
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = RewriterConfig.NO_MEM_OPT
    if replicas > 1:
        rewrites.arithmetic_optimization = RewriterConfig.OFF
    eager.function_call_options = context.FunctionCallOptions(before.executor_type, config)
    try:
        yield
    finally:
        eager.function_call_options = before


@contextlib.contextmanager
def variables_without_values() -> Iterator[None]:
    """Gives the variables that are made inside the block a shape and a type, but no memory."""

    def create(_: Any, initial_value: Any, dtype: Any = None, **options: Any) -> tf.Variable:
        if callable(initial_value):
            with tf.Graph().as_default():
                initial_value = initial_value()
        if not tf.is_tensor(initial_value):
            initial_value = tf.constant(initial_value, dtype)
        return UninitializedVariable(
            shape=initial_value.shape, dtype=initial_value.dtype, trainable=options["trainable"]
        )

    with tf.variable_creator_scope(create):
        yield


def ensure_global_seed(seed: int) -> None:
    """Sets the global seed if it is another.

    Setting it drops every compiled function, which then has to be optimised again.
    """
    if context.global_seed() != seed:
        tf.random.set_seed(seed)


def slices_in(entry: bytes) -> list[list[tuple[int, int]]]:
    """Decodes an entry of a checkpoint's index: each slice's start and length on each axis."""
    stored = BundleEntryProto.FromString(entry)
    return [
        [
            (extent.start, extent.length if extent.HasField("length") else dim.size)
            for extent, dim in zip(piece.extent, stored.shape.dim, strict=True)
        ]
        for piece in stored.slices
    ]
