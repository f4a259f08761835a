"""Causes that the values themselves show, whatever code computed them."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from converters.compare.forward.reference import error
from converters.compare.forward.result import Cause, contrast
from converters.graphs.layers.resize import CONVENTIONS, METHODS, Resize
from lockstep_common.tensors import Array

_SAME = 2e-5
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "no activation": lambda x: x,
    **{
        name: getattr(tf.nn, name)
        for name in ("relu", "relu6", "elu", "selu", "tanh", "sigmoid", "softplus", "softsign")
    },
    "silu": tf.nn.silu,
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "exact gelu": tf.nn.gelu,
    "gelu's tanh approximation": lambda x: tf.nn.gelu(x, approximate=True),
    "softmax": tf.nn.softmax,
    "log_softmax": tf.nn.log_softmax,
    "hard_sigmoid of slope 0.2": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hard_sigmoid of slope 1/6": lambda x: np.clip(x / 6 + 0.5, 0, 1),
}


def activation_between(before: Array, after: Array) -> str | None:
    """Names the activation that turns `before` into `after`, if a known one does."""
    are_floats = before.dtype.kind == after.dtype.kind == "f"
    if before.size != after.size or not (are_floats and before.size and after.ndim):
        return None
    before = before.reshape(after.shape)
    functions = dict(_ACTIVATIONS)
    if before.min() < 0:
        slope = float(after.flat[before.argmin()] / before.min())
        functions[f"leaky_relu of slope {slope:.3g}"] = lambda x: np.where(x > 0, x, slope * x)
    functions[f"relu clipped at {after.max():.3g}"] = lambda x: np.clip(x, 0, after.max())
    for axis in range(after.ndim - 1):
        functions[f"softmax over axis {axis}"] = lambda x, a=axis: tf.nn.softmax(x, a)  # type: ignore[misc]
    errors = {name: error(np.asarray(f(before)), after) for name, f in functions.items()}
    # The two forms of GELU may both fit small values, so the better fit counts.
    best = min(errors, key=lambda name: max(errors[name], 2e-7))
    return best if errors[best] <= _SAME else None


def activation_causes(before: Array, in_graph: Array, in_model: Array) -> Iterator[Cause]:
    model, graph = activation_between(before, in_model), activation_between(before, in_graph)
    if model and model != graph and (graph or model != "no activation"):
        yield contrast("activation", graph or "another function", model)


def resize_causes(graph: Resize, images: Array, expected: Array, found: Array) -> Iterator[Cause]:
    """Finds the method and convention that give the model's result from the same images."""
    size = found.shape[1:3]
    if expected.shape != found.shape:
        yield contrast("resize", f"the size {list(expected.shape[1:3])}", list(size))
        return
    is_faithful = graph.op_type == "ResizeBilinear" and not graph.half_pixel_centers
    function = "tf2.faithful.resize_bilinear" if is_faithful else f"tf.raw_ops.{graph.op_type}"
    advice = f"use {function}" + " with align_corners=True" * graph.align_corners
    for op_type in sorted(METHODS.keys() - {"ResizeArea"}, key=lambda t: (t != graph.op_type, t)):
        for corners, centres in CONVENTIONS:
            resize = getattr(tf.raw_ops, op_type)
            resized = resize(
                images=images, size=size, align_corners=corners, half_pixel_centers=centres
            )
            if error(resized.numpy(), found) <= _SAME:
                yield contrast(
                    "resize convention", graph, Resize(op_type, corners, centres), advice
                )
                return
    yield Cause("resize convention", f"the graph has {graph}; {advice}")


def value_causes(in_graph: Array, in_model: Array) -> Iterator[Cause]:
    """Detects a reordering, a scaling or a missing bias between two outputs of one shape."""
    if (
        in_graph.shape != in_model.shape
        or not in_graph.dtype.kind == in_model.dtype.kind == "f"
        or in_graph.size < 4
        or not np.isfinite(in_model + in_graph).all()
    ):
        return
    if error(np.sort(in_graph, axis=None), np.sort(in_model, axis=None)) <= _SAME:
        is_reversed = error(in_graph[..., ::-1], in_model) <= _SAME
        how = "with the channels reversed" if is_reversed else "in another order; check the axes"
        yield Cause("layout", f"the model has the graph's values {how}")
        return
    x, y = in_graph.astype(np.float64), in_model.astype(np.float64)
    factor = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var()) if x.var() else math.nan
    shift = float(y.mean() - factor * x.mean())
    if error(factor * x + shift, y) <= _SAME:
        plus = f", plus {shift:.4g}" if abs(shift) > _SAME * np.abs(y).max() else ""
        yield Cause("scaling", f"the model's values are the graph's times {factor:.4g}{plus}")
    elif x.size > x.shape[-1]:
        offsets = (y - x).reshape(-1, x.shape[-1]).mean(axis=0)
        if error(x + offsets, y) <= _SAME:
            yield Cause("bias", "the model is off by a constant in each channel")
