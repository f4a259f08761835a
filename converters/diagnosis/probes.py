"""Causes that the values themselves show, whatever code computed them."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from converters.diagnosis.cause import Cause, contrast
from converters.diagnosis.reference import error
from converters.graphs.ops import Op
from lockstep_common.tensors import Array

_SAME = 2e-5
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "no activation": lambda x: x,
    **{
        name: getattr(tf.nn, name)
        for name in ("relu", "relu6", "elu", "selu", "tanh", "sigmoid", "softplus", "softsign")
    },
    "silu": tf.nn.silu,
    "gelu": tf.nn.gelu,
    "approximate gelu": lambda x: tf.nn.gelu(x, approximate=True),
    "softmax": tf.nn.softmax,
    "log_softmax": tf.nn.log_softmax,
    "hard_sigmoid of slope 0.2": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hard_sigmoid of slope 1/6": lambda x: np.clip(x / 6 + 0.5, 0, 1),
}
_RESIZES = {
    "ResizeBilinear": "bilinear",
    "ResizeNearestNeighbor": "nearest",
    "ResizeBicubic": "bicubic",
    "ResizeArea": "area",
}
_CONVENTIONS = {
    (False, True): "half-pixel centres",
    (False, False): "TF1's corner sampling",
    (True, False): "align_corners=True",
}


def activation_between(before: Array, after: Array) -> str | None:
    """The name of the function that makes the one from the other."""
    if before.size != after.size or before.dtype.kind != "f" or not before.ndim:
        return None
    before = before.reshape(after.shape)
    functions = dict(_ACTIVATIONS)
    if before.min() < 0:
        slope = float(after.flat[before.argmin()] / before.min())
        functions[f"leaky_relu of slope {slope:.3g}"] = lambda x: np.where(x > 0, x, slope * x)
    functions[f"relu clipped at {after.max():.3g}"] = lambda x: np.clip(x, 0, after.max())
    for axis in range(after.ndim - 1):
        functions[f"softmax over axis {axis}"] = lambda x, a=axis: tf.nn.softmax(x, a)  # type: ignore[misc]
    fitting = (
        name for name, f in functions.items() if error(np.asarray(f(before)), after) <= _SAME
    )
    return next(fitting, None)


def activation_causes(before: Array, theirs: Array, mine: Array) -> Iterator[Cause]:
    model, graph = activation_between(before, mine), activation_between(before, theirs)
    if model and model != graph and (graph or model != "no activation"):
        yield contrast("activation", graph or "another function", model)


def resize_causes(op: Op, images: Array, theirs: Array, mine: Array) -> Iterator[Cause]:
    settings = (bool(op.setting("align_corners")), bool(op.setting("half_pixel_centers")))
    graph = f"{_RESIZES[op.type]} resizing with {_CONVENTIONS[settings]}"
    if theirs.shape != mine.shape:
        yield contrast("resize", f"the size {list(theirs.shape[1:3])}", list(mine.shape[1:3]))
        return
    mend = f"use tf.raw_ops.{op.type}" + (" with align_corners=True" if settings[0] else "")
    if op.type == "ResizeBilinear" and not settings[1]:
        mend = mend.replace("tf.raw_ops.ResizeBilinear", "tf2.faithful.resize_bilinear")
    for op_type in sorted(
        _RESIZES.keys() - {"ResizeArea"}, key=lambda other: (other != op.type, other)
    ):
        for (corners, centres), convention in _CONVENTIONS.items():
            resized = getattr(tf.raw_ops, op_type)(
                images=images,
                size=mine.shape[1:3],
                align_corners=corners,
                half_pixel_centers=centres,
            )
            if error(resized.numpy(), mine) <= _SAME:
                model = f"{_RESIZES[op_type]} resizing with {convention}"
                yield contrast("resize convention", graph, model, mend)
                return
    yield Cause("resize convention", f"the graph has {graph}; {mend}")


def value_causes(theirs: Array, mine: Array) -> Iterator[Cause]:
    """Simple relations between two outputs of one shape."""
    if theirs.shape != mine.shape or theirs.size < 4 or not np.isfinite(mine + theirs).all():
        return
    if error(np.sort(theirs, axis=None), np.sort(mine, axis=None)) <= _SAME:
        is_reversed = error(theirs[..., ::-1], mine) <= _SAME
        how = "with the channels reversed" if is_reversed else "in another order; check the axes"
        yield Cause("layout", f"the model has the graph's values {how}")
        return
    x, y = theirs.astype(np.float64), mine.astype(np.float64)
    factor = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var()) if x.var() else math.nan
    shift = float(y.mean() - factor * x.mean())
    if error(factor * x + shift, y) <= _SAME:
        plus = f", plus {shift:.4g}" if abs(shift) > _SAME * np.abs(y).max() else ""
        yield Cause("scaling", f"the model's values are the graph's times {factor:.4g}{plus}")
    elif x.size > x.shape[-1]:
        offsets = (y - x).reshape(-1, x.shape[-1]).mean(axis=0)
        if error(x + offsets, y) <= _SAME:
            yield Cause("bias", "the model is off by a constant in each channel")
