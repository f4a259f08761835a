"""`tf.layers`: functions that create their weights under TF1's names, with TF1's numerics."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, initializers, ops
from tf2.faithful.program.context import remembered
from tf2.faithful.program.groups import Deferred, Keys
from tf2.faithful.program.scopes import Scope, scope
from tf2.faithful.program.weights import weight

_ZEROS, _ONES = initializers.zeros(), initializers.ones()


class Layer:
    """An object whose calls share the weights of the scope that it takes at its first call."""

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        _reuse: Any = None,
        _scope: Any = None,
    ) -> None:
        self.trainable, self.dtype, self.built = trainable, dtype, False
        spelled = re.sub(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z])(?=[A-Z])", "_", type(self).__name__)
        self.name = name or spelled.lower()
        self.weights: list[tf.Variable] = []
        self._reuse, self._given_scope = _reuse, _scope
        self._scope: Scope | None = None

    def __call__(self, inputs: Any, *arguments: Any, scope: Any = None, **options: Any) -> Any:
        self._scope = remembered(("layer", self.name), lambda: self._scope or self._claim(scope))
        with _entering(self._scope, self._reuse):
            if not self.built:
                self.dtype = self.dtype or getattr(tf.nest.flatten(inputs)[0], "dtype", None)
                self.build(tf.nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
                self.built = True
            return self.call(inputs, *arguments, **options)

    apply = __call__

    def _claim(self, given: Any) -> Scope:
        given = given or self._given_scope or (self.name if self._reuse else None)
        with scope(given, self.name) as claimed:
            return claimed

    def build(self, input_shape: Any) -> None:
        """Creates the weights, unless `call` does."""

    def call(self, inputs: Any, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool = True,
        constraint: Any = None,
    ) -> tf.Variable:
        settings = {"trainable": trainable and self.trainable, "constraint": constraint}
        made = weight(name, shape, dtype or self.dtype, initializer, regularizer, **settings)
        self.weights += [made] * (made not in self.weights)
        return made

    add_variable = add_weight
    variables = property(lambda self: self.weights)
    trainable_weights = trainable_variables = property(
        lambda self: [w for w in self.weights if w.trainable]
    )


def _entering(own: Scope, reuse: Any) -> Any:
    return scope(own, reuse=reuse, auxiliary_name_scope=False)


def _scope_of(name: Any, default: str, reuse: Any) -> Any:
    return scope(name or (default if reuse else None), default, reuse=reuse)


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    return tuple(value) if hasattr(value, "__len__") else (value,) * rank


def activated(x: tf.Tensor, activation: Any) -> tf.Tensor:
    if isinstance(activation, str):
        activation = (
            {"linear": None}.get(activation)
            if activation == "linear"
            else getattr(tf.nn, activation)
        )
    return activation(x) if activation else x


def _own(name: str, shape: Any, dtype: Any, options: dict[str, Any], default: Any = None) -> Any:
    """Creates the weight that options such as `kernel_initializer` describe."""
    kind = name.removesuffix("_kernel")
    first, penalty, limit = (
        options.pop(f"{kind}_{part}", None) for part in ("initializer", "regularizer", "constraint")
    )
    if isinstance(first, str):
        first = getattr(initializers, first)()
    return weight(
        name,
        shape,
        dtype,
        first or default,
        penalty,
        options.get("trainable", True),
        constraint=limit,
    )


def _finished(x: tf.Tensor, size: int, use_bias: bool, options: dict[str, Any]) -> tf.Tensor:
    if use_bias:
        has_none = "bias_initializer" in options and options["bias_initializer"] is None
        x = tf.nn.bias_add(x, _own("bias", [size], x.dtype, options, None if has_none else _ZEROS))
    known = ("bias_", "trainable", "activity_regularizer")
    if unknown := [name for name in options if not name.startswith(known)]:
        raise TypeError(f"This layer has no option {unknown[0]}.")
    return x


def _penalised(x: tf.Tensor, options: dict[str, Any]) -> tf.Tensor:
    if regularizer := options.get("activity_regularizer"):
        rows = tf.cast(tf.shape(x)[0], x.dtype)
        groups.add_to_collection(Keys.REGULARIZATION_LOSSES, regularizer(x) / rows)
    return x


def project(inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
    """Multiplies the last axis by a matrix."""
    rank = inputs.shape.rank
    return (
        tf.matmul(inputs, kernel) if rank == 2 else tf.tensordot(inputs, kernel, [[rank - 1], [0]])
    )


def dense(
    inputs: Any,
    units: int,
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    *,
    name: Any = None,
    reuse: Any = None,
    **options: Any,
) -> tf.Tensor:
    x, options["kernel_initializer"] = tf.convert_to_tensor(inputs), kernel_initializer
    with _scope_of(name, "dense", reuse):
        x = project(x, _own("kernel", [x.shape[-1], int(units)], x.dtype, options))
        return _penalised(
            activated(_finished(x, int(units), use_bias, options), activation), options
        )


def channels_last(x: Any, data_format: Any, compute: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Computes with the channels last, for which every device has kernels."""
    x = tf.convert_to_tensor(x)
    if data_format != "channels_first" and not str(data_format).startswith("NC"):
        return compute(x)
    rank = x.shape.rank
    return tf.transpose(
        compute(tf.transpose(x, [0, *range(2, rank), 1])), [0, rank - 1, *range(1, rank - 1)]
    )


def convolve(x: tf.Tensor, kernel: Any, strides: Any, padding: str, rate: Any) -> tf.Tensor:
    rank = x.shape.rank - 2
    rates = per_axis(rate, rank)
    if padding.lower() == "causal":
        x, padding = tf.pad(x, [[0, 0], [rates[0] * (kernel.shape[0] - 1), 0], [0, 0]]), "valid"
    return tf.nn.convolution(x, kernel, per_axis(strides, rank), padding.upper(), dilations=rates)


def convolve_transposed(x: tf.Tensor, kernel: Any, strides: Any, padding: str) -> tf.Tensor:
    rank, sizes = x.shape.rank - 2, tf.shape(x)
    steps, known, whole = per_axis(strides, rank), [x.shape[0]], [sizes[0]]
    for axis, step in enumerate(steps, 1):
        margin = max(kernel.shape[axis - 1] - step, 0) if padding.upper() == "VALID" else 0
        known.append(x.shape[axis] and x.shape[axis] * step + margin)
        whole.append(sizes[axis] * step + margin)
    shape = tf.stack([*whole, kernel.shape[-2]])
    result = tf.nn.conv_transpose(x, kernel, shape, list(steps), padding.upper())
    return tf.ensure_shape(result, [*known, kernel.shape[-2]])


def _convolution(rank: int, transposed: bool = False) -> Callable[..., tf.Tensor]:
    def layer(
        inputs: Any,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        *,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        name: Any = None,
        reuse: Any = None,
        **options: Any,
    ) -> tf.Tensor:
        def compute(x: tf.Tensor) -> tf.Tensor:
            depths = [x.shape[-1], int(filters)][:: -1 if transposed else 1]
            kernel = _own("kernel", [*per_axis(kernel_size, rank), *depths], x.dtype, options)
            if transposed:
                x = convolve_transposed(x, kernel, strides, padding)
            else:
                x = convolve(x, kernel, strides, padding, dilation_rate)
            return _finished(x, int(filters), use_bias, options)

        with _scope_of(name, f"conv{rank}d" + "_transpose" * transposed, reuse):
            return _penalised(
                activated(channels_last(inputs, data_format, compute), activation), options
            )

    return layer


conv1d, conv2d, conv3d = _convolution(1), _convolution(2), _convolution(3)
conv2d_transpose, conv3d_transpose = _convolution(2, True), _convolution(3, True)


def separable_conv2d(
    inputs: Any,
    filters: int,
    kernel_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str = "channels_last",
    dilation_rate: Any = 1,
    depth_multiplier: int = 1,
    activation: Any = None,
    use_bias: bool = True,
    *,
    name: Any = None,
    reuse: Any = None,
    **options: Any,
) -> tf.Tensor:
    def compute(x: tf.Tensor) -> tf.Tensor:
        depth = x.shape[-1]
        each = _own(
            "depthwise_kernel",
            [*per_axis(kernel_size, 2), depth, depth_multiplier],
            x.dtype,
            options,
        )
        across = _own(
            "pointwise_kernel", [1, 1, depth * depth_multiplier, filters], x.dtype, options
        )
        steps, rates = [1, *per_axis(strides, 2), 1], per_axis(dilation_rate, 2)
        x = tf.nn.separable_conv2d(x, each, across, steps, padding.upper(), dilations=rates)
        return _finished(x, filters, use_bias, options)

    with _scope_of(name, "separable_conv2d", reuse):
        outputs = activated(channels_last(inputs, data_format, compute), activation)
        return _penalised(outputs, options)


def _pooling(pool: Callable[..., tf.Tensor], rank: int) -> Callable[..., tf.Tensor]:
    def layer(
        inputs: Any,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
    ) -> tf.Tensor:
        window, steps = ([1, *per_axis(sizes, rank), 1] for sizes in (pool_size, strides))
        return channels_last(inputs, data_format, lambda x: pool(x, window, steps, padding.upper()))

    return layer


max_pooling1d, max_pooling2d, max_pooling3d = (_pooling(tf.nn.max_pool, n) for n in (1, 2, 3))
average_pooling1d, average_pooling2d, average_pooling3d = (
    _pooling(tf.nn.avg_pool, n) for n in (1, 2, 3)
)


def flatten(inputs: Any, name: Any = None) -> tf.Tensor:
    x = tf.convert_to_tensor(inputs)
    if x.shape[1:].is_fully_defined():
        return tf.reshape(x, [-1, math.prod(x.shape[1:])])
    return tf.reshape(x, [tf.shape(x)[0], -1])


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: Any = None,
    training: Any = False,
    name: Any = None,
) -> tf.Tensor:
    x = tf.convert_to_tensor(inputs)
    return ops.choose(
        training, lambda: tf.nn.dropout(x, rate, noise_shape, seed), lambda: tf.identity(x)
    )


def normalise(
    x: tf.Tensor, axis: int, weights: tuple[Any, ...], epsilon: float, training: Any, is_fused: bool
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the normalised batch, and the mean and the variance for the moving statistics."""
    gamma, beta, moving_mean, moving_variance = weights
    rank, depth = x.shape.rank, x.shape[axis]

    def fused(is_training: bool) -> Any:
        scale = tf.ones([depth]) if gamma is None else gamma
        offset = tf.zeros([depth]) if beta is None else beta
        mean, variance = (None, None) if is_training else (moving_mean, moving_variance)
        images = x if rank == 4 else tf.reshape(x, [-1, 1, 1, depth])
        order = "NCHW" if rank == 4 and axis == 1 else "NHWC"
        y, *batch = ops.fused_batch_norm(
            images, scale, offset, mean, variance, epsilon, order, is_training
        )
        kept = batch if is_training else map(tf.identity, (mean, variance))
        return y if rank == 4 else tf.reshape(y, [-1, depth]), *kept

    def plain(is_training: bool) -> Any:
        others = [other for other in range(rank) if other != axis]
        mean, variance = ops.moments(x, others) if is_training else map(tf.identity, weights[2:])
        shape = [depth if other == axis else 1 for other in range(rank)]
        spread = [w if w is None else tf.reshape(w, shape) for w in (mean, variance, beta, gamma)]
        return tf.nn.batch_normalization(x, *spread, epsilon), mean, variance

    way = fused if is_fused else plain
    y, mean, variance = ops.choose(training, lambda: way(True), lambda: way(False))
    return tf.ensure_shape(y, x.shape), mean, variance


def move_towards(moving: tf.Variable, batch: tf.Tensor, momentum: Any, training: Any) -> Any:
    share = 1.0 - momentum
    if tf.is_tensor(training):
        share *= tf.cast(training, moving.dtype)
    return moving.assign_sub((moving - tf.stop_gradient(batch)) * share)


def batch_normalization(
    inputs: Any,
    axis: int = -1,
    momentum: Any = 0.99,
    epsilon: float = 0.001,
    center: bool = True,
    scale: bool = True,
    *,
    training: Any = False,
    name: Any = None,
    reuse: Any = None,
    fused: Any = None,
    moving_mean_initializer: Any = _ZEROS,
    moving_variance_initializer: Any = _ONES,
    **options: Any,
) -> tf.Tensor:
    """The moving statistics change only in a step that reads the collection `UPDATE_OPS`."""
    x = tf.convert_to_tensor(inputs)
    axis %= x.shape.rank
    with _scope_of(name, "batch_normalization", reuse) as own:
        shape = [x.shape[axis]]
        gamma = _own("gamma", shape, x.dtype, options, _ONES) if scale else None
        beta = _own("beta", shape, x.dtype, options, _ZEROS) if center else None
        if unknown := [
            n for n, v in options.items() if v and not n.startswith(("gamma", "beta", "trainable"))
        ]:
            raise TypeError(f"This layer has no option {unknown[0]}.")
        firsts = {
            "moving_mean": moving_mean_initializer,
            "moving_variance": moving_variance_initializer,
        }
        own.regularizer = None
        moving = [weight(n, shape, x.dtype, first, trainable=False) for n, first in firsts.items()]
        is_fused = fused is not False and x.shape.rank == 4 and axis in (1, 3)
        y, *batch = normalise(x, axis, (gamma, beta, *moving), epsilon, training, is_fused)
        if (tf.is_tensor(training) or training) and options.get("trainable", True):
            for kept, seen in zip(moving, batch, strict=True):
                update = functools.partial(move_towards, kept, seen, momentum, training)
                groups.add_to_collection(Keys.UPDATE_OPS, Deferred(update))
        return y


def _as_class(function: Callable[..., tf.Tensor], default_name: str) -> type:
    """Returns the class whose objects call a function with weights of their own."""

    class Wrapped(Layer):
        def __init__(
            self,
            *settings: Any,
            name: Any = None,
            dtype: Any = None,
            _reuse: Any = None,
            _scope: Any = None,
            **options: Any,
        ) -> None:
            super().__init__(True, name or default_name, dtype, _reuse, _scope)
            self._settings, self._options = settings, options
            vars(self).update(
                inspect.signature(function).bind(None, *settings, **options).arguments
                | {"name": self.name}
            )

        def call(self, inputs: Any, *arguments: Any, **options: Any) -> tf.Tensor:
            assert self._scope is not None
            result = function(inputs, *self._settings, **self._options, **options, name=self._scope)
            self.weights = groups.global_variables(re.escape(f"{self._scope.name}/"))
            vars(self).update({w.name[:-2].rpartition("/")[2]: w for w in self.weights})
            return result

    return Wrapped


Dense, Conv1D, Conv2D = (
    _as_class(dense, "dense"),
    _as_class(conv1d, "conv1d"),
    _as_class(conv2d, "conv2d"),
)
Conv2DTranspose = _as_class(conv2d_transpose, "conv2d_transpose")
BatchNormalization = _as_class(batch_normalization, "batch_normalization")
Dropout, Flatten = _as_class(dropout, "dropout"), _as_class(flatten, "flatten")
MaxPooling2D = _as_class(max_pooling2d, "max_pooling2d")
