"""Ops that TensorFlow 2 has dropped, or whose namesakes compute something else."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


def where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> tf.Tensor:
    """A vector of conditions chooses whole rows."""
    if x is None:
        return tf.where(condition, name=name)
    return tf.raw_ops.Select(condition=condition, x=x, y=y, name=name)


def _first_beside_nan(choose: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def chosen(x: Any, y: Any, name: Any = None) -> tf.Tensor:
        """Where `y` is NaN this gives `x`, which `maximum(1e-10, a / b)` relies on."""
        if tf.is_tensor(y) and y.dtype.is_floating:
            y = tf.where(tf.math.is_nan(y), x, y)
        return choose(x, y, name)

    return chosen


maximum, minimum = _first_beside_nan(tf.maximum), _first_beside_nan(tf.minimum)


def div(x: Any, y: Any, name: Any = None) -> tf.Tensor:
    """Rounds down if the operands are whole numbers."""
    x = tf.convert_to_tensor(x, dtype_hint=getattr(y, "dtype", None))
    return x // y if x.dtype.is_integer else x / y


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: Any = None,
    keep_dims: Any = None,
    keepdims: Any = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Has TF1's second derivative, which a gradient penalty needs."""
    x = tf.convert_to_tensor(x)
    wide = tf.cast(x, tf.float32) if x.dtype == tf.float16 else x
    with tf.name_scope(name or "moments"):
        mean = tf.reduce_mean(wide, axes, True, "mean")
        squares = tf.math.squared_difference(wide, tf.stop_gradient(mean))
        pair = [mean, tf.reduce_mean(squares, axes, True, "variance")]
        if not (keep_dims or keepdims):
            pair = [tf.squeeze(each, axes) for each in pair]
    return tf.cast(pair[0], x.dtype), tf.cast(pair[1], x.dtype)


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: Any = None,
) -> tuple[tf.Tensor, ...]:
    is_first = data_format == "NCHW"  # A CPU has no kernel for that order.
    outputs, *statistics = tf.raw_ops.FusedBatchNormV3(
        x=tf.transpose(x, [0, 2, 3, 1]) if is_first else x,
        scale=scale,
        offset=offset,
        mean=[] if mean is None else mean,
        variance=[] if variance is None else variance,
        epsilon=max(epsilon, 1.001e-5),
        is_training=is_training,
    )[:3]
    return tf.transpose(outputs, [0, 3, 1, 2]) if is_first else outputs, *statistics


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: Any = None,
    name: Any = None,
    rate: Any = None,
) -> tf.Tensor:
    return tf.nn.dropout(x, 1.0 - keep_prob if rate is None else rate, noise_shape, seed, name)


def conv2d_transpose(
    value: Any = None, filter: Any = None, output_shape: Any = None, *more: Any, **options: Any
) -> tf.Tensor:
    """Its result is known to have `output_shape`, the number of rows too."""
    value, filter = options.pop("input", value), options.pop("filters", filter)
    result = tf.nn.conv2d_transpose(value, filter, output_shape, *more, **options)
    known = tf.get_static_value(tf.convert_to_tensor(output_shape))
    return (
        result if known is None else tf.ensure_shape(result, [None if n < 0 else n for n in known])
    )


def xw_plus_b(x: Any, weights: Any, biases: Any, name: Any = None) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, weights), biases, name=name)


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: Any = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> tf.Tensor:
    """For a table in several parts, whose rows TF1 dealt out in turn."""
    if partition_strategy == "mod" and isinstance(params, list | tuple) and len(params) > 1:
        places = [tf.range(tf.shape(p)[0]) * len(params) + n for n, p in enumerate(params)]
        params = tf.dynamic_stitch(places, params)
    return tf.nn.embedding_lookup(params, ids, max_norm, name)


def embedding_lookup_sparse(
    params: Any, sp_ids: Any, sp_weights: Any, *, combiner: Any = None, name: Any = None
) -> tf.Tensor:
    """Looks up each row's ids in a table of one part, and takes their mean by default."""
    (table,) = tf.nest.flatten(params)
    return tf.nn.embedding_lookup_sparse(table, sp_ids, sp_weights, combiner or "mean", name=name)


def _resizing(op: Any) -> Callable[..., tf.Tensor]:
    def resize(
        images: Any, size: Any, align_corners: bool = False, name: Any = None, **options: Any
    ) -> tf.Tensor:
        """Samples at the pixels' corners, where `tf.image.resize` samples at their centres."""
        return op(images=images, size=size, align_corners=align_corners, name=name, **options)

    return resize


resize_bilinear = _resizing(tf.raw_ops.ResizeBilinear)
resize_nearest_neighbor = _resizing(tf.raw_ops.ResizeNearestNeighbor)
resize_bicubic = _resizing(tf.raw_ops.ResizeBicubic)
resize_area = _resizing(tf.raw_ops.ResizeArea)


def resize_images(
    images: Any, size: Any, method: int = 0, align_corners: bool = False, name: Any = None
) -> tf.Tensor:
    images = tf.convert_to_tensor(images)
    if images.shape.rank == 3:
        return resize_images(images[tf.newaxis], size, method, align_corners)[0]
    wanted = tf.get_static_value(tf.convert_to_tensor(size, tf.int32))
    if wanted is not None and images.shape[1:3].as_list() == list(wanted):
        return images  # In its own type, too.
    ways = resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area
    return ways[method](images, size, align_corners)


def per_image_standardization(image: Any) -> tf.Tensor:
    """Gives back the image's own type, as TensorFlow 1.15 did."""
    image = tf.convert_to_tensor(image)
    floats = tf.image.per_image_standardization(tf.image.convert_image_dtype(image, tf.float32))
    return tf.image.convert_image_dtype(floats, image.dtype, saturate=True)


def linspace(start: Any, stop: Any, num: Any, name: Any = None) -> tf.Tensor:
    """It has no gradient."""
    return tf.stop_gradient(tf.linspace(start, stop, num, name))


def dynamic_stitch(indices: Any, data: Any, name: Any = None) -> tf.Tensor:
    """Each part gets its rows' gradient, also where a later part has overwritten them."""

    @tf.custom_gradient
    def stitch(*parts: tf.Tensor) -> Any:
        def backward(gradient: Any) -> list[tf.Tensor]:
            return [tf.gather(tf.convert_to_tensor(gradient), places) for places in indices]

        return tf.dynamic_stitch(indices, list(parts), name), backward

    return stitch(*map(tf.convert_to_tensor, data))


def batch_gather(params: Any, indices: Any, name: Any = None) -> tf.Tensor:
    return tf.gather(params, indices, batch_dims=-1, name=name)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: Any = None,
) -> tf.Tensor:
    return tf.raw_ops.SparseToDense(
        sparse_indices=sparse_indices,
        output_shape=output_shape,
        sparse_values=sparse_values,
        default_value=default_value,
        validate_indices=validate_indices,
    )


def string_split(
    source: Any, sep: Any = None, skip_empty: bool = True, delimiter: Any = None
) -> tf.SparseTensor:
    """Splits at any of the characters of `sep`."""
    given = sep if delimiter is None else delimiter
    parts = tf.raw_ops.StringSplit(
        input=source, delimiter=" " if given is None else given, skip_empty=skip_empty
    )
    return tf.SparseTensor(*parts)


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: Any = None) -> Any:
    results = tf.numpy_function(func, inp, Tout, stateful, name)
    is_unwrapped = isinstance(Tout, list | tuple) and not isinstance(results, list | tuple)
    return [results] if is_unwrapped and len(Tout) == 1 else results


def printed(
    input_: Any,
    data: Any,
    message: Any = None,
    first_n: Any = None,
    summarize: Any = None,
    name: Any = None,
) -> tf.Tensor:
    """Returns `input_`, and prints `data` to the standard error whenever that is computed."""
    options = {"message": message or "", "first_n": first_n or -1, "summarize": summarize or 3}
    return tf.raw_ops.Print(input=input_, data=data, **options)


def ctc_loss(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    time_major: bool = True,
    logits: Any = None,
    **options: Any,
) -> tf.Tensor:
    scores = inputs if logits is None else logits
    return tf.raw_ops.CTCLoss(
        inputs=scores if time_major else tf.transpose(scores, [1, 0, 2]),
        labels_indices=labels.indices,
        labels_values=labels.values,
        sequence_length=sequence_length,
        **options,
    )[0]


def ctc_beam_search_decoder(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[tf.SparseTensor], tf.Tensor]:
    *parts, scores = tf.raw_ops.CTCBeamSearchDecoder(
        inputs=inputs,
        sequence_length=sequence_length,
        beam_width=beam_width,
        top_paths=top_paths,
        merge_repeated=merge_repeated,
    )
    return [tf.SparseTensor(*path) for path in zip(*parts, strict=True)], scores


def assign(
    ref: Any, value: Any, validate_shape: Any = None, use_locking: Any = None, name: Any = None
) -> Any:
    return ref.assign(value)


def scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: Any = None, name: Any = None
) -> Any:
    return ref.scatter_update(_rows(ref, indices, updates))


def scatter_add(
    ref: Any, indices: Any, updates: Any, use_locking: Any = None, name: Any = None
) -> Any:
    return ref.scatter_add(_rows(ref, indices, updates))


def scatter_sub(
    ref: Any, indices: Any, updates: Any, use_locking: Any = None, name: Any = None
) -> Any:
    return ref.scatter_sub(_rows(ref, indices, updates))


def scatter_nd_update(ref: Any, indices: Any, updates: Any, name: Any = None) -> Any:
    return ref.scatter_nd_update(indices, updates)


def scatter_nd_add(ref: Any, indices: Any, updates: Any, name: Any = None) -> Any:
    return ref.scatter_nd_add(indices, updates)


def relu_layer(x: Any, weights: Any, biases: Any, name: Any = None) -> tf.Tensor:
    return tf.nn.relu(xw_plus_b(x, weights, biases))


def with_dependencies(dependencies: Any, output_tensor: Any, name: Any = None) -> tf.Tensor:
    with tf.control_dependencies(dependencies):
        return tf.identity(output_tensor)


def has_gpu(*_: Any, **__: Any) -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def _rows(ref: Any, indices: Any, updates: Any) -> tf.IndexedSlices:
    return tf.IndexedSlices(tf.convert_to_tensor(updates, ref.dtype), tf.convert_to_tensor(indices))


def choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`tf.cond` for a condition that may also be a plain boolean."""
    if tf.is_tensor(condition):
        return tf.cond(tf.cast(condition, tf.bool), if_true, if_false)
    return if_true() if condition else if_false()


def cond(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: Any = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """As in TF1, a list of one result is that result, and both branches are always built."""
    result = tf.cond(tf.convert_to_tensor(pred), true_fn or fn1, false_fn or fn2, name)
    is_single = not strict and type(result) in (list, tuple) and len(result) == 1
    return result[0] if is_single else result


def device(name: Any) -> Any:
    """Like `tf.device`, but stays on this machine, and leaves a function's choice to TensorFlow."""
    local = re.sub(r"/?(job|replica|task):\w+", "", name) if isinstance(name, str) else ""
    return tf.device(local) if local else contextlib.nullcontext()
