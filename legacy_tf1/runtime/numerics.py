"""Gives TensorFlow back the formulas and gradients that it had in 1.15.

tests/tf1_inputs/api_table.py has a call that shows each difference.
"""

import sys
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime import internals
from legacy_tf1.runtime.importing import is_library

_FUSED_EPSILON_FLOOR = 1.001e-5
_SMALL_INTEGERS = (tf.uint8, tf.int8, tf.uint16, tf.int16)
_raw = tf.raw_ops


def restore_numerics() -> None:
    internals.replace("ops.nn_impl", "moments", lambda _: _moments, also_in=[tf.nn, internals.nn])
    internals.replace("ops.gen_nn_ops", "fused_batch_norm_v3", _with_epsilon_floor)
    internals.replace("ops.gen_math_ops", "cast", _wrapping_round)
    internals.replace("ops.gen_image_ops", "non_max_suppression_v3", _suppressing_ties)
    internals.replace("ops.gen_nn_ops", "conv2d_backprop_input", _with_known_rows)
    for op_type, gradient in _GRADIENTS.items():
        internals.replace_gradient(op_type, gradient)
    _for_old_code(tf.Dimension, "__bool__", lambda dimension: True)
    _for_old_code(tf.TensorShape, "__eq__", _are_equal_shapes)
    _for_old_code(tf.TensorShape, "__ne__", lambda one, other: not _are_equal_shapes(one, other))


def _moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: Any = None,
    keep_dims: Any = None,
    keepdims: Any = None,
) -> tuple[Any, Any]:
    """Today's variance has a correcting term of 0, whose second derivative is not 0."""
    with tf.name_scope(name, "moments", [x, axes]):
        x = tf.convert_to_tensor(x)
        wide = tf.cast(x, tf.float32) if x.dtype == tf.float16 else x
        mean = tf.reduce_mean(wide, axes, keepdims=True, name="mean")
        squares = tf.squared_difference(wide, tf.stop_gradient(mean))
        results = mean, tf.reduce_mean(squares, axes, keepdims=True, name="variance")
        if not (keep_dims or keepdims):
            results = tf.squeeze(results[0], axes), tf.squeeze(results[1], axes)
        return tf.cast(results[0], x.dtype.base_dtype), tf.cast(results[1], x.dtype.base_dtype)


def _with_epsilon_floor(fused: Callable[..., Any]) -> Callable[..., Any]:
    def normalise(*arguments: Any, epsilon: float = 1e-4, **options: Any) -> Any:
        return fused(*arguments, epsilon=max(epsilon, _FUSED_EPSILON_FLOOR), **options)

    return normalise


def _with_known_rows(transposed: Callable[..., Any]) -> Callable[..., Any]:
    """A transposed convolution had the static shape asked for. Today's has its input's rows."""

    def convolve(input_sizes: Any, *arguments: Any, **options: Any) -> Any:
        result = transposed(input_sizes, *arguments, **options)
        sizes = tf.get_static_value(result.op.inputs[0]) if not tf.executing_eagerly() else None
        if (
            sizes is not None
            and len(sizes) == 4
            and sizes[0] >= 0
            and result.shape.as_list()[0] is None
        ):
            result.set_shape(sizes)
        return result

    return convolve


def _wrapping_round(cast: Callable[..., Any]) -> Callable[..., Any]:
    """A float beyond a small integer's range wrapped round, where today's stops at its end."""

    def old_cast(x: Any, DstT: Any, *more: Any, **options: Any) -> Any:
        if DstT in _SMALL_INTEGERS and tf.convert_to_tensor(x).dtype.is_floating:
            x = cast(x, tf.int32)
        return cast(x, DstT, *more, **options)

    return old_cast


def _suppressing_ties(suppress: Callable[..., Any]) -> Callable[..., Any]:
    """A box went whose overlap equals the threshold. Today's op keeps it."""

    def old_suppress(
        boxes: Any, scores: Any, count: Any, overlap: Any, *more: Any, **rest: Any
    ) -> Any:
        return suppress(boxes, scores, count, tf.math.nextafter(overlap, 0.0), *more, **rest)

    return old_suppress


def per_image_standardization(image: Any) -> Any:
    """Gives back the image's own type, as only version 1.15 did."""
    image = tf.convert_to_tensor(image)
    standard = tf.image.per_image_standardization(tf.image.convert_image_dtype(image, tf.float32))
    return tf.image.convert_image_dtype(standard, image.dtype, saturate=True)


def _first_beside_nan(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Beside NaN the first operand won, which `maximum(1e-10, a / b)` relies on."""

    def chosen(x: Any, y: Any, name: Any = None) -> Any:
        if _may_be_nan_alone(y, x):
            with tf.name_scope("nan_ignored"):
                y = tf.where_v2(tf.is_nan(y), x, y)
        return choose(x, y, name)

    return chosen


def _may_be_nan_alone(y: Any, x: Any) -> bool:
    """False for a number and for a leaky ReLU, whose graphs then stay as they were."""
    if not tf.is_tensor(y) or not y.dtype.is_floating:
        return False
    if tf.executing_eagerly() or not isinstance(x, tf.Tensor) or not isinstance(y, tf.Tensor):
        return True
    pairs = ((x, y), (y, x))
    return not any(a.op.type == "Mul" and any(b is f for f in a.op.inputs) for a, b in pairs)


maximum, minimum = _first_beside_nan(tf.maximum), _first_beside_nan(tf.minimum)


def linspace(start: Any, stop: Any, num: Any, name: Any = None) -> Any:
    """It had no gradient."""
    return _raw.LinSpace(start=start, stop=stop, num=num, name=name)


def _xlogy_gradient(op: Any, gradient: Any) -> list[Any]:
    x, y = op.inputs
    slopes = tf.math.xlogy(tf.cast(tf.not_equal(x, 0), x.dtype), y), tf.math.xdivy(x, y)
    axes = _raw.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(y))
    parts = zip(op.inputs, slopes, axes, strict=True)
    return [tf.reshape(tf.reduce_sum(gradient * s, a), tf.shape(given)) for given, s, a in parts]


def _inverse_times(op: Any, factor: Any) -> Any:
    return factor[..., None, None] * tf.linalg.inv(op.inputs[0], adjoint=True)


def _inverse_gradient(op: Any, gradient: Any) -> Any:
    """It took no notice of `adjoint`, which shows in a determinant's second derivative."""
    transposed = tf.linalg.adjoint(op.outputs[0])
    return -transposed @ gradient @ transposed


def logdet(matrix: Any, name: Any = None) -> Any:
    diagonal = tf.real(tf.linalg.diag_part(tf.linalg.cholesky(matrix)))
    return tf.multiply(tf.reduce_sum(tf.log(diagonal), -1), 2, name)


def _stitch_gradient(op: Any, gradient: Any) -> list[Any]:
    """Each part got its rows' gradient, also where a later part had overwritten them."""
    indices = op.inputs[: len(op.inputs) // 2]
    dense = tf.convert_to_tensor(gradient)
    return [None] * len(indices) + [tf.gather(dense, places) for places in indices]


def _segment_sum_gradient(op: Any, gradient: Any) -> list[Any]:
    """Today's is one op, which has no gradient of its own."""
    data, rows, segments = op.inputs
    if op.get_attr("sparse_gradient"):  # `embedding_lookup_sparse` gathered these rows first.
        values = tf.gather(gradient, segments)
        return [tf.IndexedSlices(values, rows, tf.shape(data)), None, None]
    return [
        tf.unsorted_segment_sum(tf.gather(gradient, segments), rows, tf.shape(data)[0]),
        None,
        None,
    ]


_GRADIENTS: dict[str, Callable[..., Any]] = {
    "Elu": lambda op, gradient: _raw.EluGrad(gradients=gradient, outputs=op.outputs[0]),
    "Selu": lambda op, gradient: _raw.SeluGrad(gradients=gradient, outputs=op.outputs[0]),
    "Xlogy": _xlogy_gradient,
    "MatrixDeterminant": lambda op, gradient: _inverse_times(op, gradient * op.outputs[0]),
    "LogMatrixDeterminant": lambda op, _, gradient: _inverse_times(op, gradient),
    "MatrixInverse": _inverse_gradient,
    "DynamicStitch": _stitch_gradient,
    "SparseSegmentSum": _segment_sum_gradient,
}


def _for_old_code(kind: type, name: str, old: Callable[..., Any]) -> None:
    """Replaces a method for the user's code alone, since TensorFlow relies on today's."""
    new = getattr(kind, name)

    def method(*arguments: Any) -> Any:
        return (new if is_library(sys._getframe(1).f_code.co_filename) else old)(*arguments)

    setattr(kind, name, method)


def _are_equal_shapes(shape: Any, other: Any) -> bool:
    """An unknown size equalled nothing but itself."""
    try:
        other = other if isinstance(other, tf.TensorShape) else tf.TensorShape(other)
    except TypeError:
        return False
    if shape is other or shape.rank is None:
        return other.rank == shape.rank
    return (
        shape.is_fully_defined() and other.rank is not None and shape.as_list() == other.as_list()
    )
