"""Finds the clusters of ops that are one Keras layer."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from converters.generate.lifting import variable_type
from converters.generate.program import (
    Block,
    Node,
    Value,
    is_filled_with,
    match,
    number_of,
    rounded,
)
from converters.graphs.op_types import ADDITIONS, FUSED_NORMS
from converters.graphs.patterns import Pattern, anything, made_by, number
from converters.graphs.saved import SavedGraph

_X, _KERNEL, _BIAS = anything("x"), made_by("Read", name="kernel"), made_by("Read", name="bias")
_CLASSES = {
    "MatMul": "Dense",
    "Product": "Dense",
    "Conv2D": "Conv2D",
    "Conv3D": "Conv3D",
    "DepthwiseConv2dNative": "DepthwiseConv2D",
}
_KERNELS = [
    made_by(frozenset(_CLASSES), _X, _KERNEL, name="op"),
    made_by("Conv2DBackpropInput", anything(), _KERNEL, _X, name="op"),
]
_BIASED = [made_by(ADDITIONS, kernel, _BIAS) for kernel in _KERNELS]
_ROOT = made_by("Rsqrt", made_by(ADDITIONS, anything("variance"), number("epsilon")))
_SCALES = [made_by("Mul", _ROOT, made_by("Read", name="gamma")), _ROOT]
_NORMS = [
    made_by(ADDITIONS, made_by("Mul", _X, scale), shift)
    for scale in _SCALES
    for shift in (
        made_by("Sub", made_by("Read", name="beta"), made_by("Mul", anything("mean"), scale)),
        made_by("Mul", made_by("Neg", anything("mean")), scale),
    )
]
_MEAN = made_by("Mean", _X, made_by("Const", name="axes"), name="kept_mean")
_DEVIATIONS = made_by("SquaredDifference", _X, made_by("StopGradient", _MEAN))
_SHIFTED = made_by("Sub", _X, made_by("StopGradient", _MEAN), name="shifted")
_CORRECTED = made_by(
    "Sub",
    made_by("Mean", made_by("Square", _SHIFTED), made_by("Const", name="same_axes")),
    made_by("Square", made_by("Mean", anything("shifted"))),
)
_VARIANCES = [
    made_by("Mean", _DEVIATIONS, made_by("Const", name="same_axes"), name="kept_variance"),
    made_by("Maximum", _CORRECTED, number("floor"), name="kept_variance"),  # Today's `moments`.
]
_GATES = made_by(
    "Split",
    number("axis"),
    made_by(
        ADDITIONS,
        made_by(
            "MatMul",
            made_by("ConcatV2", _X, anything("h"), number("joined")),
            _KERNEL,
            name="product",
        ),
        _BIAS,
    ),
)


def _gate(function: str, name: str) -> Pattern:
    return made_by(function, anything(name))


_CELL_STATE = made_by(
    ADDITIONS,
    made_by("Mul", anything("c"), _gate("Sigmoid", "forget")),
    made_by("Mul", _gate("Sigmoid", "entry"), _gate("Tanh", "candidate")),
    name="new_c",
)
_CELL = made_by("Mul", made_by("Tanh", _CELL_STATE), _gate("Sigmoid", "exit"))
_MOVING = made_by(
    "Mul", made_by("Sub", made_by("Read", name="old"), anything("batch")), number("share")
)


@dataclasses.dataclass(eq=False)
class Layer:
    kind: str
    """Its class."""
    variables: dict[str, str]
    """The graph's variable for each of its attributes, in the order in which it makes them."""
    settings: dict[str, Any]
    channels: int
    rank: int | None = None
    """Of its input, where building it needs that."""
    updates: set[bool] = dataclasses.field(default_factory=set)
    """For batch norm, whether its calls in training mode move its statistics."""


class Layers:
    """The layers of all the trainer's methods. A variable belongs to at most one."""

    def __init__(self, graph: SavedGraph, reserved: set[str]) -> None:
        """`reserved` are the variables that optimizers and averages hold."""
        self._reserved = reserved
        self._graph, self._trainable = graph, set(graph.collection("trainable_variables"))
        self.of_variable: dict[str, Layer] = {}

    def find(self, body: Block) -> None:
        for node in body.nodes():
            if found := match(node, _CELL):
                self._cell(node, found)
        statistics = _moving_statistics(body)
        for node in body.nodes():
            if node.type in FUSED_NORMS:
                self._fused_norm(node, statistics)
            elif found := match(node, *_NORMS):
                self._norm(node, found, statistics)
        for patterns in (_BIASED, _KERNELS):
            for node in body.nodes():
                if found := match(node, *patterns):
                    self._kernel_layer(node, found)

    def _claim(self, wanted: Layer, learned: Mapping[str, Any] | None = None) -> Layer | None:
        """Returns the layer that has these variables and settings, unless another has one."""
        owners = {self.of_variable.get(name) for name in wanted.variables.values()}
        distinct = set(wanted.variables.values()) - self._reserved
        if len(owners) > 1 or len(distinct) < len(wanted.variables):
            return None
        layer = owners.pop() or wanted
        settings = wanted.settings | dict(learned or {})
        is_same = (layer.kind, layer.variables, layer.rank) == (
            wanted.kind,
            wanted.variables,
            wanted.rank,
        )
        if not is_same or any(layer.settings.get(key, v) != v for key, v in settings.items()):
            return None
        layer.settings |= settings
        self.of_variable |= dict.fromkeys(layer.variables.values(), layer)
        return layer

    def _variables(self, found: Mapping[str, Value], *names: str) -> dict[str, str]:
        return {name: found[name].node.attrs["variable"] for name in names if name in found}

    def _are_alike(self, variables: Mapping[str, str]) -> bool:
        return len({name in self._trainable for name in variables.values()}) <= 1

    def _kernel_layer(self, node: Node, found: Mapping[str, Value]) -> None:
        op, shape = found["op"].node, found["kernel"].shape or ()
        kind = _CLASSES.get(op.type, "Conv2DTranspose")
        settings = (
            _dense(op, shape) if kind == "Dense" else _convolution(kind, op, found["x"], shape)
        )
        variables = self._variables(found, "kernel", "bias")
        if settings is None or not self._are_alike(variables) or "float" not in node.dtypes[0]:
            return
        if "bias" in found:
            units = shape[-2] if kind == "Conv2DTranspose" else shape[-1]
            units = shape[-2] * shape[-1] if kind == "DepthwiseConv2D" else units  # type: ignore[operator]
            if found["bias"].shape not in ((units,), (1, units)) or "NC" in node.attrs.get(
                "data_format", ""
            ):
                return
        channels = shape[-1 if kind == "Conv2DTranspose" else -2] or 0
        wanted = Layer(kind, variables, settings | {"use_bias": "bias" in found}, channels)
        if layer := self._claim(wanted):
            node.replace(_call(node, layer, [found["x"]], found))

    def _cell(self, node: Node, found: Mapping[str, Value]) -> None:
        forget = match(
            found["forget"], made_by(ADDITIONS, made_by("Split", name="gate"), number("added"))
        )
        gates = [
            found["entry"],
            found["candidate"],
            forget["gate"] if forget else found["forget"],
            found["exit"],
        ]
        split = gates[0].node
        parts = match(split, _GATES)
        if (
            not parts
            or gates != [Value(split, port) for port in range(4)]
            or len(split.dtypes) != 4
        ):
            return
        axes = {number_of(parts[name]) for name in ("axis", "joined")}
        if not axes <= {1, -1} or _dense(parts["product"].node, parts["kernel"].shape) is None:
            return
        rows, columns = parts["kernel"].shape
        if parts["bias"].shape != (columns,):
            return
        variables = self._variables(parts, "kernel", "bias")
        settings = {
            "units": columns // 4,
            "forget_bias": number_of(forget["added"]) if forget else 0.0,
        }
        is_whole = self._are_alike(variables) and (parts["h"].shape or (None,))[-1] in (
            None,
            columns // 4,
        )
        if is_whole and (
            layer := self._claim(Layer("LSTMCell", variables, settings, rows - columns // 4))
        ):
            cell = _call(node, layer, [parts["x"], found["c"], parts["h"]], parts)
            cell.dtypes, cell.shapes, cell.hints = (
                cell.dtypes * 2,
                cell.shapes * 2,
                {0: "c", 1: "h"},
            )
            found["new_c"].node.replaced[0], node.replaced[0] = Value(cell), Value(cell, 1)

    def _fused_norm(self, node: Node, statistics: Mapping[Value, Any]) -> None:
        x, gamma, beta, mean, variance = node.inputs
        found = {"x": x} | {n: v for n, v in (("gamma", gamma), ("beta", beta)) if v.variable}
        are_plain = (gamma.variable or is_filled_with(gamma, 1)) and (
            beta.variable or is_filled_with(beta, 0)
        )
        is_training = node.attrs["is_training"]
        if is_training:
            mean, variance = Value(node, 1), Value(node, 2)
        elif not (mean.variable and variance.variable):
            return  # Its statistics are computed, and so neither the batch's nor the layer's.
        if are_plain and node.attrs["data_format"] == "NHWC" and x.dtype == "float32":
            found |= {"mean": mean, "variance": variance}
            learned = {"fused": None} if is_training else {}
            self._batch_norm(node, found, node.attrs["epsilon"], learned, statistics)

    def _norm(self, node: Node, found: dict[str, Value], statistics: Mapping[Value, Any]) -> None:
        x, epsilon = found["x"], number_of(found["epsilon"]) or 0.0
        if found["mean"].variable and found["variance"].variable:
            is_floored = x.rank in (4, None) and epsilon < 1.001e-5
            self._batch_norm(
                node, found, epsilon, {"fused": False} if is_floored else {}, statistics
            )
            return
        moments = match(
            found["variance"], *_VARIANCES, *(made_by("Squeeze", v) for v in _VARIANCES)
        )
        mean = match(found["mean"], _MEAN, made_by("Squeeze", _MEAN))
        if not (
            moments
            and mean
            and x.rank
            and moments["x"] == x
            and mean["kept_mean"] == moments["kept_mean"]
        ):
            return
        axes, same = (
            [axis % x.rank for axis in np.ravel(moments[n].array)] for n in ("axes", "same_axes")
        )
        if axes == same == list(range(x.rank - 1)):
            self._batch_norm(
                node, found, epsilon, {"fused": False if x.rank == 4 else None}, statistics
            )
        elif axes == same == [x.rank - 1] and found["variance"] == moments["kept_variance"]:
            variables = self._variables(found, "gamma", "beta")
            shapes = {found[name].shape for name in variables}
            if x.shape and shapes == {x.shape[-1:]} and self._are_alike(variables):
                settings = {
                    "epsilon": epsilon,
                    "scale": "gamma" in found,
                    "center": "beta" in found,
                }
                wanted = Layer("LayerNormalization", variables, settings, x.shape[-1] or 0, x.rank)
                if layer := self._claim(wanted):
                    node.replace(_call(node, layer, [x], found))

    def _batch_norm(
        self,
        node: Node,
        found: Mapping[str, Value],
        epsilon: float,
        learned: dict[str, Any],
        statistics: Mapping[Value, Any],
    ) -> None:
        variables = self._variables(found, "gamma", "beta")
        batch = found["mean"], found["variance"]
        is_training = not all(value.variable for value in batch)
        moves = [statistics.get(value) for value in batch] if is_training else []
        if not is_training:
            names = [value.variable or "" for value in batch]
        elif all(moves) and moves[0][1] == moves[1][1] and moves[0][0].block is node.block:  # type: ignore[index]
            names = [write.attrs["variables"][0] for write, _ in moves]  # type: ignore[misc]
            learned["momentum"] = moves[0][1]  # type: ignore[index]
        elif any(moves) or not variables or node.attrs.get("exponential_avg_factor", 1) != 1:
            return
        else:
            scope = next(iter(variables.values())).rpartition("/")[0]
            names, moves = [f"{scope}/moving_mean", f"{scope}/moving_variance"], []
        variables |= {"moving_mean": names[0], "moving_variance": names[1]}
        if not set(names) <= self._graph.variables or self._trainable & set(names):
            return
        shapes = {variable_type(self._graph.nodes[name])[1] for name in variables.values()}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
            return
        settings = {"epsilon": epsilon, "scale": "gamma" in found, "center": "beta" in found}
        if layer := self._claim(Layer("BatchNorm", variables, settings, shape[0] or 0), learned):
            call = _call(node, layer, [found["x"]], found)
            call.attrs |= {"training": is_training, "update": bool(moves)}
            layer.updates |= {bool(moves)} if is_training else set()
            for write, _ in moves:  # type: ignore[misc]
                call.writes |= write.writes
                write.block.effects.remove(write)
            if moves and call.block:
                call.block.effects.append(call)
            node.replace(call)


def _call(node: Node, layer: Layer, inputs: list[Value], found: Mapping[str, Value]) -> Node:
    call = node.derived("Layer", inputs, layer=layer)
    call.reads = [value for value in found.values() if value.variable in layer.variables.values()]
    return call


def _moving_statistics(body: Block) -> dict[Value, tuple[Node, float]]:
    """Returns the write that takes each batch statistic into its moving average, and the decay."""
    found = {}
    for node in (node for node in body.nodes() if node.writes and node.inputs):
        value, variable = node.inputs[0], next(iter(node.writes))
        parts = match(value, _MOVING) if node.type.startswith("AssignSub") else None
        is_fused = node.type == "AssignVariableOp" and value.node.type in FUSED_NORMS
        if parts and parts["old"].variable == variable:
            found[parts["batch"]] = node, rounded(1 - (number_of(parts["share"]) or 0))
        elif (
            is_fused
            and value.port in (1, 2)
            and value.node.inputs[value.port + 2].variable == variable
        ):
            found[value] = node, rounded(1 - value.node.attrs["exponential_avg_factor"])
    return found


def _dense(op: Node, shape: tuple[Any, ...]) -> dict[str, Any] | None:
    is_transposed = op.attrs.get("transpose_a") or op.attrs.get("transpose_b")
    return None if is_transposed or len(shape) != 2 else {"units": shape[1]}


def _convolution(kind: str, op: Node, x: Value, shape: tuple[Any, ...]) -> dict[str, Any] | None:
    strides, dilations = op.attrs["strides"][1:-1], op.attrs["dilations"][1:-1]
    padding, size = op.attrs["padding"].lower(), list(shape[:-2])
    if op.attrs["data_format"].startswith("NC") or padding == "explicit":
        return None
    if max(strides) > 1 and max(dilations) > 1:
        return None
    settings = {"filters": shape[-1]}
    if kind == "Conv2DTranspose":
        before, after = (x.shape or (None,) * 4)[1:3], (Value(op).shape or (None,) * 4)[1:3]
        extras = [
            0 if padding == "same" else max(0, k - s) for k, s in zip(size, strides, strict=True)
        ]
        grown = [n and n * s + extra for n, s, extra in zip(before, strides, extras, strict=True)]
        if None in grown or list(after) != grown:
            return None
        settings = {"filters": shape[-2]}
    elif x.shape and x.shape[-1] not in (None, shape[-2]):
        return None  # It has groups.
    elif kind == "DepthwiseConv2D":
        settings = {}

    def brief(sizes: list[int]) -> Any:
        return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)

    settings |= {"kernel_size": brief(size), "strides": brief(strides), "padding": padding}
    multiplier = {"depth_multiplier": shape[-1]} if kind == "DepthwiseConv2D" else {}
    return settings | {"dilation_rate": brief(dilations), **multiplier}
