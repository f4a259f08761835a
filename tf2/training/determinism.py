"""Keeping a compiled step's result independent of the timing of threads."""

import contextlib
from collections.abc import Iterator

from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2
from tensorflow.python.eager import context


@contextlib.contextmanager
def sums_in_fixed_order() -> Iterator[None]:
    """For calls of a `tf.function`.

    In a large graph, Grappler's memory optimizer adds a weight's gradients in the order in which
    they arrive, so the last bits vary from run to run. It has no public switch.
    """
    eager = context.context()
    before = eager.function_call_options
    config = config_pb2.ConfigProto.FromString(before.config_proto_serialized)
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewriter_config_pb2.RewriterConfig.NO_MEM_OPT
    eager.function_call_options = context.FunctionCallOptions(before.executor_type, config)
    try:
        yield
    finally:
        eager.function_call_options = before
