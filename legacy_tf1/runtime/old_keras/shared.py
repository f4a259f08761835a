"""What both old Kerases did otherwise than today's."""

import contextlib
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from tf_keras.src import activations, backend, losses
from tf_keras.src.engine import sequential
from tf_keras.src.layers.normalization import batch_normalization, layer_normalization
from tf_keras.src.layers.rnn import base_rnn, stacked_rnn_cells
from tf_keras.src.optimizers.legacy import adagrad
from tf_keras.src.preprocessing import image
from tf_keras.src.utils import generic_utils, losses_utils

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
is_separate = False
"""Whether the program has taken layers, models or losses from `keras` itself."""
_todays_cosine, _todays_masking = losses.cosine_similarity, losses_utils.apply_valid_mask


def restore_keras() -> None:
    # A cell had no scope of its own: `lstm/kernel`, not `lstm/lstm_cell/kernel`.
    unscoped = SimpleNamespace(**vars(base_rnn.backend) | {"name_scope": contextlib.nullcontext})
    base_rnn.backend = stacked_rnn_cells.backend = unscoped
    generic_utils.to_snake_case = _layer_name
    generic_utils.func_load = _naming_foreign_bytecode(generic_utils.func_load)
    layer_normalization.LayerNormalization._fused_can_be_used = lambda *_: False
    losses.cosine_similarity = losses.cosine = losses.cosine_proximity = cosine_similarity
    losses_utils.apply_valid_mask = _masked_weights
    image.apply_affine_transform = apply_affine_transform
    activations.selu = selu
    norm = batch_normalization.BatchNormalizationBase
    norm.build = _unfused_on_volumes(norm.build)
    adagrad.Adagrad.from_config = classmethod(_adagrad_from_config)
    sequential.Sequential.predict_proba = lambda model, *more, **rest: model.predict(*more, **rest)
    sequential.Sequential.predict_classes = _predict_classes


def _layer_name(kind: str) -> str:
    """Digits counted as small letters, so that `ConvLSTM2D` gave `conv_lst_m2d`."""
    name = re.sub(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    return f"private{name}" if name.startswith("_") else name


def _naming_foreign_bytecode(load: Callable[..., Any]) -> Callable[..., Any]:
    def load_function(*arguments: Any, **options: Any) -> Any:
        try:
            return load(*arguments, **options)
        except (EOFError, ValueError, TypeError, SystemError):
            raise ValueError(
                "A Lambda layer in this file holds the bytecode of another version of Python. "
                "Build the model with its own code, and call load_weights on the file."
            ) from None

    return load_function


def _unfused_on_volumes(build: Callable[..., None]) -> Callable[..., None]:
    def build_layer(layer: Any, input_shape: Any) -> None:
        if len(input_shape) == 5:
            layer.fused = False
        build(layer, input_shape)

    return build_layer


def _adagrad_from_config(kind: type, config: dict[str, Any], custom_objects: Any = None) -> Any:
    """Its accumulators started at 0 where it was chosen by name."""
    settings = {"initial_accumulator_value": 0.0, **config}
    return super(adagrad.Adagrad, kind).from_config(settings, custom_objects)


def selu(x: Any) -> Any:
    """Its slope at 0 was that on the left, unlike `tf.nn.selu`'s."""
    return _SELU_SCALE * backend.elu(x, _SELU_ALPHA)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Any:
    """In tf.keras it was the similarity itself, also as a loss."""
    return _todays_cosine(y_true, y_pred, axis) * (1 if is_separate else -1)


def _masked_weights(values: Any, weights: Any, mask: Any, reduction: Any) -> Any:
    """In tf.keras, masked steps counted in the divisor of a mean."""
    if is_separate:
        return _todays_masking(values, weights, mask, reduction)
    return losses_utils.apply_mask(
        values, weights, None if mask is None else tf.cast(mask, values.dtype)
    )


def _predict_classes(model: Any, x: Any, batch_size: int = 32, verbose: int = 0) -> Any:
    scores = model.predict(x, batch_size, verbose)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype(np.int32)


def apply_affine_transform(
    x: Any,
    theta: float = 0,
    tx: float = 0,
    ty: float = 0,
    shear: float = 0,
    zx: float = 1,
    zy: float = 1,
    row_axis: int = 0,
    col_axis: int = 1,
    channel_axis: int = 2,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    order: int = 1,
) -> Any:
    """Its `x` meant the rows, and its centre lay one pixel past the image's."""
    from scipy import ndimage

    if (theta, tx, ty, shear, zx, zy) == (0, 0, 0, 0, 1, 1):
        return x
    turn, slant = np.deg2rad([theta, shear])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    matrix = rotation @ np.array([[1, -np.sin(slant)], [0, np.cos(slant)]]) @ np.diag([zx, zy])
    centre = (np.array([x.shape[row_axis], x.shape[col_axis]]) + 1) / 2
    offset = centre + rotation @ [tx, ty] - matrix @ centre
    channels = [
        ndimage.affine_transform(channel, matrix, offset, order=order, mode=fill_mode, cval=cval)
        for channel in np.moveaxis(x, channel_axis, 0)
    ]
    return np.stack(channels, channel_axis)
