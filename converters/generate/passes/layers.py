"""Finds the clusters of ops that are one Keras layer. `graphs/layers/` has their patterns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from converters.generate.ir.building import is_filled_with, match, number_of, ops_in, rounded
from converters.generate.ir.nodes import LayerCall, Op
from converters.generate.ir.program import Program
from converters.generate.ir.state import KerasLayer
from converters.generate.ir.structure import Block, Node, Value
from converters.graphs.layers import norm, recurrent
from converters.graphs.op_types import ADDITIONS, FUSED_NORMS
from converters.graphs.patterns import Captures, anything, made_by, number, variable

_CLASSES = {
    "MatMul": "Dense",
    "Product": "Dense",
    "Conv2D": "Conv2D",
    "Conv3D": "Conv3D",
    "DepthwiseConv2dNative": "DepthwiseConv2D",
}
_OVER_ONE_AXIS = made_by(
    "Conv2D",
    made_by("ExpandDims", anything("x"), number("added axis")),
    made_by("ExpandDims", variable("kernel"), number("kernel's axis")),
    name="op",
)
_KERNELS = [
    made_by("Squeeze", _OVER_ONE_AXIS, name="squeezed"),
    made_by(frozenset(_CLASSES), anything("x"), variable("kernel"), name="op"),
    made_by("Conv2DBackpropInput", anything(), variable("kernel"), anything("x"), name="op"),
]
_BIASED = [made_by(ADDITIONS, kernel, variable("bias")) for kernel in _KERNELS]
_FUSED_EPSILON_FLOOR = 1.001e-5


class _Move(NamedTuple):
    """The write that takes a batch statistic into its moving average."""

    write: Node
    decay: float


def find_layers(program: Program) -> None:
    for function in program.functions:
        _LayerFinder(program, function.body).find()


class _LayerFinder:
    def __init__(self, program: Program, body: Block) -> None:
        self._program, self._body = program, body
        self._trainable = set(program.graph.collection("trainable_variables"))
        self._moves: dict[Value, _Move] = {}

    def find(self) -> None:
        for node in self._body.nodes():
            if found := match(node, recurrent.PLAIN_CELL):
                self._cell(node, found)
        self._moves = _moving_statistics(self._body)
        for node in ops_in(self._body):
            if node.type in FUSED_NORMS:
                self._fused_norm(node)
            elif found := match(node, *norm.WRITTEN_OUT):
                self._norm(node, found)
        for patterns in (_BIASED, _KERNELS):
            for node in self._body.nodes():
                if found := match(node, *patterns):
                    self._kernel_layer(node, found)

    def _call(
        self, node: Node, wanted: KerasLayer, found: Captures, *inputs: Value
    ) -> LayerCall | None:
        """Returns a call of the layer with these variables and settings, unless another has one."""
        layers, names = self._program.layers, set(wanted.variables.values())
        owners = {layers.get(name) for name in names}
        if len(owners) > 1 or len(names - self._program.holders.keys()) < len(wanted.variables):
            return None
        layer = owners.pop() or wanted
        if (layer.kind, layer.variables, layer.rank) != (
            wanted.kind,
            wanted.variables,
            wanted.rank,
        ):
            return None
        if any(layer.settings.get(key, value) != value for key, value in wanted.settings.items()):
            return None
        layer.settings |= wanted.settings
        layers |= dict.fromkeys(names, layer)
        call = node.derive(LayerCall(layer), *inputs)
        call.reads = [value for value in found.values() if value.variable in names]
        return call

    def _are_trained_alike(self, variables: Mapping[str, str]) -> bool:
        return len({name in self._trainable for name in variables.values()}) <= 1

    def _kernel_layer(self, node: Node, found: Captures) -> None:
        op, shape = found["op"].node, found["kernel"].shape
        kind = "Conv1D" if "squeezed" in found else _CLASSES.get(op.type, "Conv2DTranspose")
        if kind == "Conv1D" and not _adds_and_drops_one_axis(found):
            return
        settings = (
            _dense(op, shape) if kind == "Dense" else _convolution(kind, op, found["x"], shape)
        )
        variables = _variables(found, "kernel", "bias")
        if settings is None or not self._are_trained_alike(variables):
            return
        channels, units = shape[-2:][::-1] if kind == "Conv2DTranspose" else shape[-2:]
        if kind == "DepthwiseConv2D":
            units *= channels
        is_channels_first = isinstance(node, Op) and "NC" in node.attrs.get("data_format", "")
        has_odd_bias = "bias" in found and found["bias"].shape not in ((units,), (1, units))
        if has_odd_bias or is_channels_first or "float" not in node.dtypes[0]:
            return
        wanted = KerasLayer(kind, variables, settings | {"use_bias": "bias" in found}, channels)
        if call := self._call(node, wanted, found, found["x"]):
            node.value.replace_all_uses_with(call.value)

    def _cell(self, node: Node, found: Captures) -> None:
        biased = match(found["forget"], recurrent.FORGET_BIAS)
        forget = biased["gate"] if biased else found["forget"]
        gates = [found["entry"], found["candidate"], forget, found["exit"]]
        parts = match(gates[0].node, recurrent.GATES)
        if not parts or gates != gates[0].node.values:
            return
        axes = {number_of(parts[name]) for name in ("axis", "joined")}
        if not axes <= {1, -1} or _dense(parts["product"].node, parts["kernel"].shape) is None:
            return
        rows, columns = parts["kernel"].shape
        units, variables = columns // 4, _variables(parts, "kernel", "bias")
        fits = parts["bias"].shape == (columns,) and (parts["h"].shape or (None,))[-1] in (
            None,
            units,
        )
        if not fits or not self._are_trained_alike(variables):
            return
        settings = {"units": units, "forget_bias": number_of(biased["added"]) if biased else 0.0}
        wanted = KerasLayer("LSTMCell", variables, settings, rows - units)
        if cell := self._call(node, wanted, parts, parts["x"], found["c"], parts["h"]):
            cell.dtypes, cell.shapes, cell.hints = (
                cell.dtypes * 2,
                cell.shapes * 2,
                {0: "c", 1: "h"},
            )
            found["new_c"].replace_all_uses_with(Value(cell, 0))
            node.value.replace_all_uses_with(Value(cell, 1))

    def _fused_norm(self, node: Op) -> None:
        x, gamma, beta, mean, variance = node.inputs
        is_training = node.attrs["is_training"]
        if is_training:
            mean, variance = Value(node, 1), Value(node, 2)
        elif not (mean.variable and variance.variable):
            return  # Its statistics are computed, and so neither the batch's nor the layer's.
        found = {"x": x, "mean": mean, "variance": variance}
        for name, value, neutral in (("gamma", gamma, 1), ("beta", beta, 0)):
            if value.variable:
                found[name] = value
            elif not is_filled_with(value, neutral):
                return
        if node.attrs["data_format"] == "NHWC" and x.dtype == "float32":
            self._batch_norm(
                node, found, node.attrs["epsilon"], {"fused": None} if is_training else {}
            )

    def _norm(self, node: Op, found: Captures) -> None:
        x, epsilon = found["x"], number_of(found["epsilon"]) or 0.0
        if found["mean"].variable and found["variance"].variable:
            is_below_floor = x.rank in (4, None) and epsilon < _FUSED_EPSILON_FLOOR
            self._batch_norm(node, found, epsilon, {"fused": False} if is_below_floor else {})
            return
        moments, mean = match(found["variance"], *norm.VARIANCES), match(found["mean"], *norm.MEANS)
        if not (moments and mean and x.rank):
            return
        if moments["x"] != x or mean["kept_mean"] != moments["kept_mean"]:
            return
        axes, same = (
            list(np.ravel(moments[name].array) % x.rank) for name in ("axes", "same_axes")
        )
        if axes == same == list(range(x.rank - 1)):
            self._batch_norm(node, found, epsilon, {"fused": False if x.rank == 4 else None})
        elif axes == same == [x.rank - 1] and found["variance"] == moments["kept_variance"]:
            self._layer_norm(node, found, epsilon)

    def _layer_norm(self, node: Op, found: Captures, epsilon: float) -> None:
        x, variables = found["x"], _variables(found, "gamma", "beta")
        if {found[name].shape for name in variables} != {x.shape[-1:]}:
            return
        settings = _norm_settings(found, epsilon)
        wanted = KerasLayer("LayerNormalization", variables, settings, x.shape[-1], x.rank)
        if self._are_trained_alike(variables) and (call := self._call(node, wanted, found, x)):
            node.value.replace_all_uses_with(call.value)

    def _batch_norm(self, node: Op, found: Captures, epsilon: float, shown: dict[str, Any]) -> None:
        """`shown` are the settings that only a call in this mode shows."""
        graph, variables = self._program.graph, _variables(found, "gamma", "beta")
        statistics = found["mean"], found["variance"]
        is_training = not all(value.variable for value in statistics)
        moves = [self._moves[value] for value in statistics if is_training and value in self._moves]
        if not is_training:
            names = [value.variable for value in statistics]
        elif moves[1:] and moves[0].decay == moves[1].decay and moves[0].write.block is node.block:
            names = [name for move in moves for name in move.write.writes]
            shown["momentum"] = moves[0].decay
        elif moves or not variables or node.attrs.get("exponential_avg_factor", 1) != 1:
            return
        else:
            scope = next(iter(variables.values())).rpartition("/")[0]
            names = [f"{scope}/moving_mean", f"{scope}/moving_variance"]
        variables |= {"moving_mean": names[0], "moving_variance": names[1]}
        if not set(names) <= graph.variables or self._trainable & set(names):
            return
        shape, *others = {graph.shape_of_variable(name) for name in variables.values()}
        if others or len(shape) != 1:
            return
        wanted = KerasLayer(
            "BatchNorm", variables, _norm_settings(found, epsilon) | shown, shape[0]
        )
        if (call := self._call(node, wanted, found, found["x"])) is None:
            return
        call.training, call.updates_statistics = is_training, bool(moves)
        if is_training:
            call.layer.updates.add(bool(moves))
        for write, _ in moves:
            assert write.block is not None
            call.writes |= write.writes
            write.block.effects.remove(write)
        if moves and call.block:
            call.block.effects.append(call)
        node.value.replace_all_uses_with(call.value)


def _variables(found: Captures, *names: str) -> dict[str, str]:
    return {name: found[name].variable for name in names if name in found}


def _adds_and_drops_one_axis(found: Captures) -> bool:
    axes = [number_of(found["added axis"]), *found["squeezed"].node.attrs["squeeze_dims"]]
    is_first = number_of(found["kernel's axis"]) == 0 and len(found["kernel"].shape) == 3
    return is_first and len(axes) == 2 and set(axes) <= {1, -3}


def _norm_settings(found: Captures, epsilon: float) -> dict[str, Any]:
    return {"epsilon": epsilon, "scale": "gamma" in found, "center": "beta" in found}


def _moving_statistics(body: Block) -> dict[Value, _Move]:
    found = {}
    for node in (node for node in body.nodes() if node.writes and node.inputs):
        value, name = node.inputs[0], next(iter(node.writes))
        source = value.node
        parts = match(value, norm.MOVING_STEP) if node.type.startswith("AssignSub") else None
        if parts and parts["old"].variable == name:
            found[parts["batch"]] = _Move(node, rounded(1 - (number_of(parts["share"]) or 0)))
        elif node.type == "AssignVariableOp" and isinstance(source, Op):
            is_statistic = source.type in FUSED_NORMS and value.port in (1, 2)
            if is_statistic and source.inputs[value.port + 2].variable == name:
                found[value] = _Move(node, rounded(1 - source.attrs["exponential_avg_factor"]))
    return found


def _dense(op: Node, shape: tuple[int, ...]) -> dict[str, Any] | None:
    is_transposed = isinstance(op, Op) and (op.attrs["transpose_a"] or op.attrs["transpose_b"])
    return None if is_transposed or len(shape) != 2 else {"units": shape[1]}


def _convolution(kind: str, op: Op, x: Value, shape: tuple[int, ...]) -> dict[str, Any] | None:
    strides, dilations = op.attrs["strides"][1:-1], op.attrs["dilations"][1:-1]
    if kind == "Conv1D":
        strides, dilations = strides[1:], dilations[1:]
    padding, size = op.attrs["padding"].lower(), list(shape[:-2])
    if op.attrs["data_format"].startswith("NC") or padding == "explicit":
        return None
    if max(strides) > 1 and max(dilations) > 1:
        return None
    settings: dict[str, Any] = {"filters": shape[-1]}
    if kind == "Conv2DTranspose":
        before, after = (x.shape or (None,) * 4)[1:3], (op.value.shape or (None,) * 4)[1:3]
        for given, result, width, stride in zip(before, after, size, strides, strict=True):
            extra = 0 if padding == "same" else max(0, width - stride)
            if given is None or result != given * stride + extra:
                return None
        settings = {"filters": shape[-2]}
    elif x.shape and x.shape[-1] not in (None, shape[-2]):
        return None  # It has groups.
    elif kind == "DepthwiseConv2D":
        settings = {}

    def brief(sizes: list[int]) -> int | tuple[int, ...]:
        return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)

    settings |= {"kernel_size": brief(size), "strides": brief(strides), "padding": padding}
    multiplier = {"depth_multiplier": shape[-1]} if kind == "DepthwiseConv2D" else {}
    return settings | {"dilation_rate": brief(dilations), **multiplier}
