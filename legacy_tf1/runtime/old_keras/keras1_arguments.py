"""Keras 1's arguments, which Keras 2.2 still took."""

import functools
from collections.abc import Callable
from typing import Any

from tf_keras.api._v1 import keras
from tf_keras.src.engine import training_v1

_WEIGHTS = {
    "init": "kernel_initializer",
    "W_regularizer": "kernel_regularizer",
    "b_regularizer": "bias_regularizer",
    "W_constraint": "kernel_constraint",
    "b_constraint": "bias_constraint",
    "bias": "use_bias",
}
_CONVOLUTIONS = _WEIGHTS | {
    "nb_filter": "filters",
    "border_mode": "padding",
    "subsample": "strides",
}
_ONLY_IN_KERAS_2 = {"kernel_size", "padding", "strides", "data_format"}


def accept_keras1_arguments() -> None:
    layers = keras.layers
    for kind, renamed, kernel_rank in (
        (layers.Dense, _WEIGHTS | {"output_dim": "units"}, 0),
        (layers.Dropout, {"p": "rate"}, 0),
        (layers.MaxPooling2D, {"border_mode": "padding"}, 0),
        (layers.AveragePooling2D, {"border_mode": "padding"}, 0),
        (layers.Conv2D, _CONVOLUTIONS, 2),
        (layers.Conv2DTranspose, _CONVOLUTIONS, 2),
        (layers.SeparableConv2D, _CONVOLUTIONS, 2),
        (layers.ConvLSTM2D, _CONVOLUTIONS, 2),
        (layers.Conv3D, _CONVOLUTIONS, 3),
    ):
        kind.__init__ = _translating(kind.__init__, renamed, kernel_rank)
    training_v1.Model.fit = _translating(training_v1.Model.fit, {"nb_epoch": "epochs"}, 0)


def _translating(
    method: Callable[..., Any], renamed: dict[str, str], kernel_rank: int
) -> Callable[..., Any]:
    """`Conv2D(32, 3, 3)` meant a kernel of 3 by 3, where today the last 3 is a stride."""

    @functools.wraps(method)
    def translated(self: Any, *arguments: Any, **options: Any) -> Any:
        sizes = arguments[1:]
        is_spelled_out = kernel_rank and len(sizes) == kernel_rank
        is_keras_1 = is_spelled_out and _ONLY_IN_KERAS_2.isdisjoint(options)
        if is_keras_1 and all(isinstance(size, int) for size in sizes):
            arguments = (arguments[0], sizes)
        options = {renamed.get(name, name): value for name, value in options.items()}
        return method(self, *arguments, **options)

    return translated
