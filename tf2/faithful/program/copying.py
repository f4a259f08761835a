"""Computes a tensor that was written down while a function was being built."""

from typing import Any

import tensorflow as tf

from tf2.faithful.program import internals


def evaluated(tensor: Any) -> Any:
    """Returns its value. It must not depend on an input, and each call makes its draws anew."""
    if not tf.is_symbolic_tensor(tensor):
        return tensor
    known = tf.get_static_value(tensor)
    with tf.init_scope():
        if known is not None:
            return tf.constant(known, tensor.dtype)
        return tf.function(lambda: copied([tensor], {})[0], autograph=False)()


def copied(tensors: list[tf.Tensor], given: dict[Any, tf.Tensor]) -> list[tf.Tensor]:
    """Repeats the ops behind tensors in the current trace. `given` replaces some, by `ref`."""
    source, target = tensors[0].graph, tf.constant(0).graph
    copies = {inner.ref(): outer for outer, inner in source.captures} | given
    internals.share_functions(source, target)

    def copy(tensor: tf.Tensor) -> tf.Tensor:
        if tensor.ref() not in copies:
            op, kinds = tensor.op, [output.dtype for output in tensor.op.outputs]
            twin = target.create_op(
                op.type, list(map(copy, op.inputs)), kinds, attrs=dict(op.node_def.attr)
            )
            for old, new in zip(op.outputs, twin.outputs, strict=True):
                new.set_shape(old.shape)
                copies[old.ref()] = new
        return copies[tensor.ref()]

    return list(map(copy, tensors))
