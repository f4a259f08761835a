"""Finds the clusters of ops that one call of TF1's library made, and makes them one call again."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from converters.generate.ir.building import (
    AsTensor,
    Rule,
    apply_rules,
    constant,
    is_filled_with,
    library_call,
    match,
    method_call,
    number_of,
    rounded,
)
from converters.generate.ir.nodes import Cond, LibraryCall, Op, Product
from converters.generate.ir.structure import Block, Const, Value, needed_by
from converters.graphs.op_types import ADDITIONS, SELECTS
from converters.graphs.patterns import anything, made_by, number

_X = anything("x")
_IS_POSITIVE = made_by("GreaterEqual", _X, anything("zeros"))
_RECTIFIED = made_by(SELECTS, _IS_POSITIVE, _X, anything("floor"))
_SOFT_PART = made_by(
    "Log1p", made_by("Exp", made_by(SELECTS, _IS_POSITIVE, made_by("Neg", _X), _X))
)
_LOGISTIC = made_by(
    ADDITIONS, made_by("Sub", _RECTIFIED, made_by("Mul", _X, anything("labels"))), _SOFT_PART
)
_OF_ONES = made_by(ADDITIONS, made_by("Sub", _RECTIFIED, _X), _SOFT_PART)
_PRODUCT = made_by("MatMul", made_by("Reshape", _X), anything("matrix"), name="product")
_SQUARES = made_by("Sum", made_by("Square", _X), anything("axes"), name="sum")
_UNIT_LENGTH = made_by("Mul", _X, made_by("Rsqrt", made_by("Maximum", _SQUARES, number("epsilon"))))
_COUNT = made_by("Sum", made_by("Fill", made_by("Shape", _X), number("one")), name="count")
_MEAN = [
    made_by("DivNoNan", made_by("Sum", _X, name="sum"), count) for count in (_COUNT, number("size"))
]
_SAMPLERS = {
    "RandomUniform": "uniform",
    "RandomStandardNormal": "normal",
    "TruncatedNormal": "truncated_normal",
}
_SCALED_NOISE = made_by("Mul", made_by(frozenset(_SAMPLERS), name="noise"), number("scale"))
_PERIODS = made_by("RealDiv", made_by("Cast", anything("step")), number("period"))
_DECAYS = [
    made_by("Mul", number("start"), made_by("Pow", number("rate"), periods))
    for periods in (_PERIODS, made_by("Floor", _PERIODS, name="staircase"))
]
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "LogicalAnd": np.logical_and,
}


def find_idioms(body: Block) -> None:
    apply_rules(body, _RULES)


def _logistic(node: Op) -> Value | None:
    if not (found := match(node, _LOGISTIC, _OF_ONES)):
        return None
    zeros = (found["zeros"], found["floor"])
    are_zeros = all(is_filled_with(v, 0) or v.node.type == "ZerosLike" for v in zeros)
    # The call does not broadcast its labels, as arithmetic by hand does.
    shapes = {found[name].shape for name in ("x", "labels") if name in found}
    if not are_zeros or ("logistic_loss" not in node.name and len(shapes) > 1):
        return None
    labels = found.get("labels") or node.derive(Op("OnesLike"), found["x"]).value
    function = "tf.nn.sigmoid_cross_entropy_with_logits"
    return library_call(node, function, AsTensor(labels), found["x"], stem="errors")


def _product_over_last_axis(node: Op) -> Value | None:
    """Finds a matrix applied to a tensor of higher rank, as `tensordot` and `einsum` did it."""
    found = match(node, made_by("Reshape", _PRODUCT))
    if not found or any(found["product"].node.attrs[key] for key in ("transpose_a", "transpose_b")):
        return None
    x, matrix, result = found["x"].shape, found["matrix"].shape, node.value.shape
    if not (x and matrix and result and x[-1]) or len(x) <= 2:
        return None
    fits = (x[-1], result[-1]) == matrix and x[:-1] == result[:-1]
    is_library_call = "Tensordot" in node.name or "einsum" in node.name
    if not fits or not (is_library_call or x.count(None) <= 1):
        return None
    return node.derive(Product(), found["x"], found["matrix"]).value


def _unit_length(node: Op) -> Value | None:
    found = match(node, _UNIT_LENGTH)
    if not found or not found["sum"].node.attrs["keep_dims"]:
        return None
    x, axes, epsilon = found["x"], found["axes"], found["epsilon"]
    return library_call(node, "tf.math.l2_normalize", x, axes, epsilon=epsilon, stem="unit")


def _mean(node: Op) -> Value | None:
    """Finds the mean of `tf.losses`, which divides by the number of weights that are not zero."""
    found = match(node, *_MEAN)
    if not found or not found["sum"].node.reduces_all or node.value.shape != ():
        return None
    shape = found["x"].shape
    if "size" in found:
        is_mean = shape is not None and number_of(found["size"]) == math.prod(n or 0 for n in shape)
    else:
        is_mean = number_of(found["one"]) == 1 and found["count"].node.reduces_all
    function = "faithful.safe_mean" if shape is None or not all(shape) else "tf.reduce_mean"
    return library_call(node, function, found["x"], stem="mean") if is_mean else None


def _random_range(node: Op) -> Value | None:
    found = match(node, made_by(ADDITIONS, _SCALED_NOISE, number("shift")))
    is_library_call = node.name.rpartition("/")[2].startswith(("random", "trunc"))
    if not found or node.value.dtype != "float32" or not is_library_call:
        return None
    noise = found["noise"].node
    shift, second = number_of(found["shift"]) or 0.0, number_of(found["scale"]) or 0.0
    if noise.type == "RandomUniform":  # Its second argument is the upper end.
        second = rounded(shift + second) if abs(second) > 1e-2 else shift + second
    numbers = [constant(value, "float32") for value in (shift, second)]
    function = f"faithful.noise.{_SAMPLERS[noise.type]}"
    seed = {} if noise.seed is None else {"seed": noise.seed}
    return library_call(node, function, noise.inputs[0], *numbers, stem="noise", **seed)


def _scheduled(node: Op | Cond, kind: str, step: Value, *settings: Any, **more: Any) -> Value:
    function = f"keras.optimizers.schedules.{kind}"
    schedule = library_call(node, function, *settings, stem="schedule", **more)
    return method_call(node, schedule, "__call__", step, stem="rate")


def _exponential_decay(node: Op) -> Value | None:
    found = match(node, *_DECAYS)
    if not found or "ExponentialDecay" not in node.name or node.value.dtype != "float32":
        return None
    period = number_of(found["period"]) or 0.0
    if not period.is_integer():
        return None
    settings = found["start"], int(period), found["rate"]
    staircase = {"staircase": True} if "staircase" in found else {}
    return _scheduled(node, "ExponentialDecay", found["step"], *settings, **staircase)


def _piecewise_constant(node: Cond) -> Value | None:
    found = match(node.inputs[0], made_by("LessEqual", anything("step"), number("")))
    if not found or "PiecewiseConstant" not in node.name or node.dtypes != ["float32"]:
        return None
    step, inner = found["step"], needed_by([node.value])
    is_plain = all(n.type in (*_COMPARISONS, "Cond", "Const") or n is step.node for n in inner)
    is_scalar = all(other.value.shape == () for other in inner if isinstance(other, Const))
    if not (step.variable and "int" in step.dtype and is_plain and is_scalar):
        return None

    def at(value: Value, count: float) -> Any:
        source = value.node
        if value == step or value.array is not None:
            return count if value == step else value.array
        if isinstance(source, Cond):
            return at(source.blocks[bool(at(source.inputs[0], count))].results[value.port], count)
        return _COMPARISONS[source.type](*(at(given, count) for given in source.inputs))

    tests = (other for other in inner if other.type in ("LessEqual", "Greater"))
    boundaries = sorted({int(number_of(test.inputs[1]) or 0) for test in tests})
    rates = [float(str(at(node.value, count))) for count in (*boundaries, boundaries[-1] + 1)]
    return _scheduled(node, "PiecewiseConstantDecay", step, boundaries, rates)


def _sparse_product(node: Op) -> Value | None:
    if node.attrs["adjoint_a"] or node.attrs["adjoint_b"]:
        return None
    parts = node.inputs[:3]
    calls = (user for user in parts[0].users() if isinstance(user, LibraryCall))
    earlier = (call.value for call in calls if (call.inputs, call.block) == (parts, node.block))
    if (matrix := next(earlier, None)) is None:
        matrix = library_call(node, "tf.SparseTensor", *parts, stem="sparse")
        matrix.node.name, matrix.node.shapes = "", [None]
    return library_call(node, "tf.sparse.sparse_dense_matmul", matrix, node.inputs[3])


def _whole_array(node: Op) -> Value | None:
    """Finds a `TensorArray` that is filled or read from its first element to its last."""
    array, indices, *values = node.inputs
    if indices.array is not None:
        is_range = np.array_equal(indices.array, range(indices.array.size))
        is_whole = "Unstack" in node.name and is_range
    else:
        is_whole = indices.node.type == "Range" and "/TensorArray" in f"/{indices.node.name}"
    if not is_whole:
        return None
    if values:
        return method_call(node, array, "unstack", AsTensor(values[0]), stem="array")
    return method_call(node, array, "stack", stem="stacked")


_RULES: dict[str, list[Rule]] = {
    "Add": [_logistic, _random_range],
    "AddV2": [_logistic, _random_range],
    "Mul": [_unit_length, _exponential_decay],
    "Reshape": [_product_over_last_axis],
    "DivNoNan": [_mean],
    "Cond": [_piecewise_constant],
    "SparseTensorDenseMatMul": [_sparse_product],
    "TensorArrayGatherV3": [_whole_array],
    "TensorArrayScatterV3": [_whole_array],
}
