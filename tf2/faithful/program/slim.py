"""The layers and helpers of slim and `tf.contrib.layers`, with their names and defaults."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, initializers, layers, losses, ops, scopes, training
from tf2.faithful.program.groups import Deferred, Keys
from tf2.faithful.program.scopes import add_arg_scope, arg_scope
from tf2.faithful.program.weights import global_step as the_global_step
from tf2.faithful.program.weights import name_of, weight

__all__ = ["add_arg_scope", "arg_scope"]
_XAVIER, _ZEROS, _ONES = initializers.xavier(), initializers.zeros(), initializers.ones()
_USUAL: Any = object()


def l1_regularizer(scale: Any, scope: Any = None) -> Callable[[Any], Any]:
    return lambda w: None if _is_zero(scale) else tf.cast(scale, w.dtype) * tf.reduce_sum(tf.abs(w))


def l2_regularizer(scale: Any, scope: Any = None) -> Callable[[Any], Any]:
    """Half the sum of squares, which is half of what Keras's `L2` gives."""
    return lambda w: None if _is_zero(scale) else tf.cast(scale, w.dtype) * tf.nn.l2_loss(w)


def l1_l2_regularizer(
    scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: Any = None
) -> Callable[[Any], Any]:
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)])


def sum_regularizer(regularizer_list: Iterable[Any], scope: Any = None) -> Callable[[Any], Any]:
    def total(w: Any) -> Any:
        found = [part for each in regularizer_list if each and (part := each(w)) is not None]
        return tf.add_n(found) if found else None

    return total


def _is_zero(scale: Any) -> bool:
    return not tf.is_tensor(scale) and scale == 0


def apply_regularization(regularizer: Any, weights_list: Any = None) -> tf.Tensor:
    found = map(regularizer, weights_list or groups.collection(Keys.WEIGHTS))
    total = tf.add_n([tf.constant(0.0) if part is None else part for part in found])
    groups.add_to_collection(Keys.REGULARIZATION_LOSSES, total)
    return total


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    device: Any = None,
) -> tf.Variable:
    return weight(name, shape, dtype, initializer, regularizer, trainable, collections or None)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    device: Any = None,
) -> tf.Variable:
    if isinstance(collections, dict):
        collections = collections.get(name)
    keys = [*(collections or ()), Keys.GLOBAL_VARIABLES, Keys.MODEL_VARIABLES]
    return weight(name, shape, dtype, initializer, regularizer, trainable, keys)


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    if collections:
        outputs.aliases = [*getattr(outputs, "aliases", ()), alias.rstrip("/")]
        groups.add_to_collections(collections, outputs)
    return outputs


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    return {alias: found for found in groups.collection(collection) for alias in found.aliases}


def _weighted(
    default_name: str,
    inputs: Any,
    transform: Callable[[tf.Tensor, Callable[..., tf.Variable]], tf.Tensor],
    data_format: Any = None,
    activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    """What all layers with a kernel share: a bias or else a normalizer, and an activation."""

    def compute(x: tf.Tensor) -> tf.Tensor:
        create = functools.partial(
            model_variable, dtype=x.dtype, trainable=trainable, collections=variables_collections
        )
        x = transform(
            x,
            functools.partial(
                create, initializer=weights_initializer, regularizer=weights_regularizer
            ),
        )
        if normalizer_fn or biases_initializer is None:
            return x
        return tf.nn.bias_add(
            x,
            create(
                "biases",
                [x.shape[-1]],
                initializer=biases_initializer,
                regularizer=biases_regularizer,
            ),
        )

    with scopes.scope(scope, default_name, reuse=reuse) as own:
        y = layers.channels_last(inputs, data_format, compute)
        y = normalizer_fn(y, **normalizer_params or {}) if normalizer_fn else y
        return collect_named_outputs(
            outputs_collections, own.name, layers.activated(y, activation_fn)
        )


@add_arg_scope
def fully_connected(inputs: Any, num_outputs: int, *more: Any, **options: Any) -> tf.Tensor:
    def transform(x: tf.Tensor, create: Any) -> tf.Tensor:
        return layers.project(x, create("weights", [x.shape[-1], num_outputs]))

    return _weighted("fully_connected", inputs, transform, None, *more, **options)


linear = functools.partial(fully_connected, activation_fn=None)
relu = functools.partial(fully_connected, activation_fn=tf.nn.relu)


def _convolution() -> Callable[..., tf.Tensor]:
    def layer(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: Any = None,
        rate: Any = 1,
        *more: Any,
        **options: Any,
    ) -> tf.Tensor:
        def transform(x: tf.Tensor, create: Any) -> tf.Tensor:
            shape = [*layers.per_axis(kernel_size, x.shape.rank - 2), x.shape[-1], num_outputs]
            return layers.convolve(x, create("weights", shape), stride, padding, rate)

        return _weighted("Conv", inputs, transform, data_format, *more, **options)

    return add_arg_scope(layer)


conv1d, conv2d, conv3d, convolution = (_convolution() for _ in range(4))


def _transposed_convolution(rank: int) -> Callable[..., tf.Tensor]:
    def layer(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: Any = None,
        *more: Any,
        **options: Any,
    ) -> tf.Tensor:
        def transform(x: tf.Tensor, create: Any) -> tf.Tensor:
            shape = [*layers.per_axis(kernel_size, rank), num_outputs, x.shape[-1]]
            return layers.convolve_transposed(x, create("weights", shape), stride, padding)

        return _weighted(f"Conv{rank}d_transpose", inputs, transform, data_format, *more, **options)

    return add_arg_scope(layer)


conv2d_transpose, conv3d_transpose = _transposed_convolution(2), _transposed_convolution(3)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = _ZEROS,
    regularizer: Any = None,
    **options: Any,
) -> tf.Tensor:
    options |= {"biases_initializer": initializer, "biases_regularizer": regularizer}
    return _weighted("BiasAdd", inputs, lambda x, _: x, activation_fn=activation_fn, **options)


@add_arg_scope
def separable_conv2d(
    inputs: Any,
    num_outputs: Any,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: Any = None,
    rate: Any = 1,
    *more: Any,
    **options: Any,
) -> tf.Tensor:
    def transform(x: tf.Tensor, create: Any) -> tf.Tensor:
        kernel = create(
            "depthwise_weights", [*layers.per_axis(kernel_size, 2), x.shape[-1], depth_multiplier]
        )
        steps = [1, *layers.per_axis(stride, 2), 1]
        x = tf.nn.depthwise_conv2d(x, kernel, steps, padding, dilations=layers.per_axis(rate, 2))
        if num_outputs is None:
            return x
        return tf.nn.conv2d(
            x, create("pointwise_weights", [1, 1, x.shape[-1], num_outputs]), 1, "VALID"
        )

    return _weighted("SeparableConv2d", inputs, transform, data_format, *more, **options)


def _pooling(pool: Callable[..., tf.Tensor], default_name: str) -> Callable[..., tf.Tensor]:
    def layer(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: Any = "NHWC",
        outputs_collections: Any = None,
        scope: Any = None,
    ) -> tf.Tensor:
        with scopes.name_scope(scope, default_name) as path:
            y = pool(inputs, kernel_size, stride, padding, data_format)
            return collect_named_outputs(outputs_collections, path, y)

    return add_arg_scope(layer)


max_pool2d = _pooling(layers.max_pooling2d, "MaxPool2D")
avg_pool2d = _pooling(layers.average_pooling2d, "AvgPool2D")
max_pool3d = _pooling(layers.max_pooling3d, "MaxPool3D")
avg_pool3d = _pooling(layers.average_pooling3d, "AvgPool3D")


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = Keys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    fused: Any = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
) -> tf.Tensor:
    """With `updates_collections=None`, the moving statistics change wherever this is computed."""
    x = tf.convert_to_tensor(inputs)
    rank = x.shape.rank
    axis = 1 if data_format == "NCHW" else rank - 1
    is_immediate, penalties = updates_collections is None, param_regularizers or {}
    is_fused = fused is not False and rank in (2, 4)
    is_plain = updates_collections == Keys.UPDATE_OPS and not zero_debias_moving_mean
    with scopes.scope(scope, "BatchNorm", reuse=reuse) as own:

        def create(name: str, first: Any, is_trained: bool = trainable) -> tf.Variable:
            first = (param_initializers or {}).get(name, first)
            return model_variable(
                name,
                [x.shape[axis]],
                x.dtype,
                first,
                penalties.get(name),
                is_trained,
                variables_collections,
            )

        wanted = {"gamma": _ONES} if scale else {}
        wanted = (
            (wanted | {"beta": _ZEROS} if is_plain and not is_fused else {"beta": _ZEROS} | wanted)
            if center
            else wanted
        )
        learned = {name: create(name, first) for name, first in wanted.items()}
        own.regularizer = None
        moving = create("moving_mean", _ZEROS, False), create("moving_variance", _ONES, False)
        weights = learned.get("gamma"), learned.get("beta"), *moving
        y, *batch = layers.normalise(x, axis, weights, epsilon, is_training, is_fused)
        is_frozen = not trainable and is_plain and not is_fused
        if (tf.is_tensor(is_training) or is_training) and not is_frozen:
            updates = [
                functools.partial(layers.move_towards, kept, seen, decay, is_training)
                for kept, seen in zip(moving, batch, strict=True)
            ]
            if zero_debias_moving_mean:
                updates[0] = functools.partial(
                    _debiased, moving[0], batch[0], decay, is_training, own
                )
                training.debiasing_state(moving[0])
            if is_immediate:
                y = _after([update() for update in updates], y)
            for update in () if is_immediate else updates:
                groups.add_to_collections(updates_collections, Deferred(update))
        return collect_named_outputs(
            outputs_collections, own.name, layers.activated(y, activation_fn)
        )


def _after(updates: Iterable[Any], value: Any) -> tf.Tensor:
    with tf.control_dependencies([update for update in updates if update is not None]):
        return tf.identity(value)


def _debiased(moving: Any, batch: Any, decay: Any, is_training: Any, own: Any) -> Any:
    with scopes.scope(own, auxiliary_name_scope=False):
        update = functools.partial(training.assign_moving_average, moving, batch, decay)
        return ops.choose(is_training, lambda: tf.identity(update()), lambda: tf.identity(moving))


def _normalised(
    default_name: str,
    x: tf.Tensor,
    axes: Any,
    shape: Any,
    epsilon: float,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    param_initializers: Any = None,
) -> tf.Tensor:
    with scopes.scope(scope, default_name, reuse=reuse) as own:
        firsts = {"beta": _ZEROS, "gamma": _ONES} | (param_initializers or {})
        create = functools.partial(
            model_variable,
            shape=shape,
            dtype=x.dtype,
            trainable=trainable,
            collections=variables_collections,
        )
        beta = create("beta", initializer=firsts["beta"]) if center else None
        gamma = create("gamma", initializer=firsts["gamma"]) if scale else None
        y = tf.nn.batch_normalization(x, *ops.moments(x, axes, keepdims=True), beta, gamma, epsilon)
        return collect_named_outputs(
            outputs_collections, own.name, layers.activated(y, activation_fn)
        )


@add_arg_scope
def layer_norm(
    inputs: Any, *more: Any, begin_norm_axis: int = 1, begin_params_axis: int = -1, **options: Any
) -> tf.Tensor:
    x = tf.convert_to_tensor(inputs)
    axes = list(range(begin_norm_axis % x.shape.rank, x.shape.rank))
    epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
    return _normalised("LayerNorm", x, axes, x.shape[begin_params_axis:], epsilon, *more, **options)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    *,
    data_format: str = "NHWC",
    **options: Any,
) -> tf.Tensor:
    def compute(x: tf.Tensor) -> tf.Tensor:
        axes = list(range(1, x.shape.rank - 1))
        return _normalised("InstanceNorm", x, axes, x.shape[-1:], epsilon, center, scale, **options)

    return layers.channels_last(inputs, data_format, compute)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: Any = None,
) -> tf.Tensor:
    return layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: Any = None) -> tf.Tensor:
    return layers.flatten(inputs)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> tf.Tensor:
    return tf.nn.softmax(logits)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: int,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: Any = None,
) -> tf.Tensor:
    return tf.one_hot(labels, num_classes, on_value, off_value)


def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> tf.Tensor:
    return inputs / tf.sqrt(epsilon + tf.reduce_sum(tf.square(inputs), dim, keepdims=True))


def embed_sequence(
    ids: Any,
    vocab_size: Any = None,
    embed_dim: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> tf.Tensor:
    with scopes.scope(scope, "EmbedSequence", reuse=reuse):
        table = model_variable(
            "embeddings",
            [vocab_size, embed_dim],
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
        )
        return tf.nn.embedding_lookup(table, ids)


def _in_turn(
    default_name: str, inputs: Any, layer: Any, arguments: Iterable[Any], options: dict[str, Any]
) -> Any:
    given = options.pop("scope", None)
    with scopes.scope(given, default_name):
        prefix = given or getattr(layer, "func", layer).__name__
        prefix = {"layer": "convolution2d"}.get(prefix, prefix)
        for number, own in enumerate(arguments, 1):
            inputs = layer(inputs, *own, **options, scope=f"{prefix}_{number}")
        return inputs


def repeat(inputs: Any, repetitions: int, layer: Any, *arguments: Any, **options: Any) -> Any:
    return _in_turn("Repeat", inputs, layer, [arguments] * repetitions, options)


def stack(inputs: Any, layer: Any, stack_args: Iterable[Any], **options: Any) -> Any:
    arguments = [own if isinstance(own, list | tuple) else [own] for own in stack_args]
    return _in_turn("Stack", inputs, layer, arguments, options)


def get_variables(
    scope: Any = None, suffix: Any = None, collection: str = Keys.GLOBAL_VARIABLES
) -> list[tf.Variable]:
    pattern = getattr(scope, "name", scope)
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix if ':' in suffix else f'{suffix}:'}"
    return groups.collection(collection, pattern)


get_model_variables = functools.partial(get_variables, collection=Keys.MODEL_VARIABLES)
get_trainable_variables = functools.partial(get_variables, collection=Keys.TRAINABLE_VARIABLES)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[tf.Variable]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[tf.Variable]:
    return get_variables(scope, suffix)


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    return shape[-1]


def accuracy(predictions: Any, labels: Any, name: Any = None) -> tf.Tensor:
    return tf.reduce_mean(tf.cast(tf.equal(predictions, labels), tf.float32))


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[tf.Variable]:
    chosen = [w for pattern in include or [None] for w in get_variables(pattern)]
    return [w for w in chosen if not any(re.match(p, name_of(w)) for p in exclude or ())]


def clip_gradient_norms(gradients_to_variables: Any, max_norm: Any) -> list[tuple[Any, Any]]:
    def clipped(grad: Any) -> Any:
        if isinstance(grad, tf.IndexedSlices):
            return tf.IndexedSlices(clipped(grad.values), grad.indices, grad.dense_shape)
        return None if grad is None else tf.clip_by_norm(grad, max_norm)

    return [(clipped(grad), var) for grad, var in gradients_to_variables]


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = _USUAL,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: Any = 0,
    check_numerics: bool = True,
    transform_grads_fn: Any = None,
    tape: Any = None,
) -> tf.Tensor:
    """Updates the moving statistics and the weights, and returns the loss."""
    counter = the_global_step() if global_step is _USUAL else global_step
    updates = groups.collection(Keys.UPDATE_OPS) if update_ops is None else update_ops
    pairs = optimizer.compute_gradients(total_loss, variables_to_train, tape=tape)
    pairs = transform_grads_fn(pairs) if transform_grads_fn else pairs
    if check_numerics:
        total_loss = tf.debugging.check_numerics(total_loss, "LossTensor is inf or nan")
    with tf.control_dependencies([total_loss]):
        pairs = clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs
        return _after([*updates, optimizer.apply_gradients(pairs, counter)], total_loss)


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: Any = None,
    summaries: Any = None,
    increment_global_step: bool = True,
    tape: Any = None,
) -> tf.Tensor:
    """Updates the moving statistics and the weights, and returns the loss."""
    counter = the_global_step() if global_step is None else global_step
    with scopes.scope(name, "OptimizeLoss"):
        updates = groups.collection(Keys.UPDATE_OPS) if update_ops is None else update_ops
        rate = learning_rate
        if isinstance(rate, float):
            rate = weight(
                "learning_rate", [], initializer=initializers.constant(rate), trainable=False
            )
        rate = learning_rate_decay_fn(rate, counter) if learning_rate_decay_fn else rate
        if isinstance(optimizer, str):
            kinds = {
                "SGD": training.GradientDescent,
                "Momentum": functools.partial(training.Momentum, momentum=0.9),
            }
            optimizer = kinds.get(optimizer) or getattr(training, optimizer)
        if not isinstance(optimizer, training.Optimizer):
            optimizer = optimizer() if rate is None else optimizer(rate)
        found, weights = zip(*optimizer.compute_gradients(loss, variables, tape=tape), strict=True)
        found = (
            found if clip_gradients is None else tf.clip_by_global_norm(found, clip_gradients)[0]
        )
        pairs = zip(found, weights, strict=True)
        applied = optimizer.apply_gradients(pairs, counter if increment_global_step else None)
    return _after([*updates, applied], loss)


def softmax_cross_entropy(
    logits: Any, onehot_labels: Any, weights: Any = 1.0, label_smoothing: Any = 0, scope: Any = None
) -> tf.Tensor:
    return losses.softmax_cross_entropy(onehot_labels, logits, weights, label_smoothing)


def analyze_vars(variables: Iterable[tf.Variable], print_info: bool = False) -> tuple[int, int]:
    """Returns the number of elements and of bytes, and prints slim's table of them."""
    lines, total, total_bytes = ["-" * 9, "Variables: name (type shape) [size]", "-" * 9], 0, 0
    for each in variables:
        size, shape = each.shape.num_elements(), "x".join(map(str, each.shape))
        total, total_bytes = total + size, total_bytes + size * each.dtype.size
        lines.append(
            f"{each.name} ({each.dtype.name}_ref {shape}) [{size}, bytes: {size * each.dtype.size}]"
        )
    if print_info:
        print(
            *lines,
            f"Total size of variables: {total}",
            f"Total bytes of variables: {total_bytes}",
            sep="\n",
        )
    return total, total_bytes
