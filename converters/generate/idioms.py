"""Finds the clusters of ops that one call of TF1's library made, and makes them one call again."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from converters.generate.program import (
    Block,
    Node,
    Value,
    constant,
    is_filled_with,
    match,
    number_of,
    rounded,
    seed_argument,
)
from converters.graphs.op_types import ADDITIONS
from converters.graphs.patterns import anything, made_by, number

Dropouts = dict[str, float]
"""The rate of each dropout behind a mode switch, by the op at which its branches meet."""

_X, _SELECT = anything("x"), frozenset({"Select", "SelectV2"})
_NOISE = made_by("RandomUniform", anything("shape"), name="noise")
_KEPT = made_by("GreaterEqual", _NOISE, anything("rate"))
_SCALED = [
    made_by("Mul", _X, anything("scale")),
    made_by(frozenset({"RealDiv", "Div"}), _X, anything("keep")),
]
_DROPOUTS = [
    made_by("Mul", _SCALED[1], made_by("Floor", made_by(ADDITIONS, _NOISE, anything("kept")))),
    *(made_by("Mul", scaled, made_by("Cast", _KEPT)) for scaled in _SCALED),
    *(made_by(_SELECT, _KEPT, scaled, number("zero")) for scaled in _SCALED),
]
_ALL_KEPT = made_by("Mul", _X, made_by("Floor", made_by(ADDITIONS, _NOISE, number("kept"))))
_REST_OF_REST = made_by("Sub", number("one"), made_by("Sub", number("whole"), _X))
_IS_POSITIVE = made_by("GreaterEqual", _X, anything("zeros"))
_RECTIFIED = made_by(_SELECT, _IS_POSITIVE, _X, anything("floor"))
_SOFT_PART = made_by(
    "Log1p", made_by("Exp", made_by(_SELECT, _IS_POSITIVE, made_by("Neg", _X), _X))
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
_TURNS = made_by("RealDiv", made_by("Cast", anything("step")), number("period"))
_DECAYS = [
    made_by("Mul", number("start"), made_by("Pow", number("rate"), turns))
    for turns in (_TURNS, made_by("Floor", _TURNS, name="staircase"))
]
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "LogicalAnd": np.logical_and,
}
_SCHEDULES = "keras.optimizers.schedules"


def find_dropouts(body: Block, dropouts: Dropouts) -> None:
    """Also marks where inference skips one of `dropouts`, so that both modes share their code."""
    uses = body.uses()
    for node in body.nodes():
        if node.type == "Joint":
            _join(node, dropouts)
        elif (found := match(node, _ALL_KEPT)) and _keeps_all(node, found):
            node.replace(found["x"])
        elif (found := match(node, *_DROPOUTS)) and _is_own_mask(node, found["noise"], uses):
            _dropout(node, found)


def find_idioms(body: Block) -> None:
    sparse: dict[tuple[Any, ...], Value] = {}
    for node in body.nodes():
        node.inputs = [value.current() for value in node.inputs]
        if node.type == "SparseTensorDenseMatMul":
            _sparse_product(node, sparse)
        for rule in _RULES.get(node.type, ()):
            if not node.replaced:
                rule(node)


def _keeps_all(node: Node, found: Mapping[str, Value]) -> bool:
    return number_of(found["kept"]) == 1 and Value(node).shape == found["x"].shape


def _is_own_mask(node: Node, noise: Value, uses: Mapping[Value, int]) -> bool:
    """Returns whether only this dropout uses its draw, and no gradient op does."""
    chains = [[value] for value in node.inputs]
    for chain in chains:
        if chain[-1] == noise:
            return all(uses[value] == 1 for value in chain)
        chains += [[*chain, value] for value in chain[-1].node.inputs if len(chain) < 3]
    return False


def _dropout(node: Node, found: Mapping[str, Value]) -> None:
    x, rate, scale = found["x"], found.get("rate"), found.get("scale")
    if scale and x.rank == 0 and scale.rank != 0:
        x, scale = scale, x
    keep = found.get("keep") or (scale and _inverse(scale))
    if keep is None or not is_filled_with(found.get("zero", constant(0)), 0):
        return
    if not (_is_rest(keep, rate) if rate else _is_same(keep, found["kept"])):
        return
    if rate is None and number_of(keep) is None:
        rate = Value(node.derived("Sub", [constant(1, keep.dtype), keep]))
        rate.node.shapes = [()]
    elif rate is None or number_of(rate) is not None:
        share = number_of(rate) if rate else 1 - (number_of(keep) or 0)
        rate = constant(rounded(share or 0), x.dtype)
    if (twice := match(rate, _REST_OF_REST)) and number_of(twice["one"]) == number_of(
        twice["whole"]
    ) == 1:
        rate = twice["x"]
    shape = found["shape"]
    is_own = match(shape, made_by("Shape", _X)) == {"x": x}
    is_own |= shape.array is not None and tuple(shape.array) == x.shape
    dropout = node.derived("Dropout", [x, rate] if is_own else [x, rate, shape])
    draw = found["noise"].node
    dropout.order = draw.order
    dropout.attrs |= {key: draw.attrs[key] for key in draw.attrs if key == "shared_seed"}
    node.replace(dropout)


def _inverse(scale: Value) -> Value | None:
    if known := number_of(scale):
        return constant(1 / known, scale.dtype)
    found = match(scale, made_by("RealDiv", number("one"), _X))
    return found["x"] if found and number_of(found["one"]) == 1 else None


def _is_same(one: Value, other: Value) -> bool:
    return one == other or (number_of(one) is not None and number_of(one) == number_of(other))


def _is_rest(keep: Value, rate: Value) -> bool:
    if (share := number_of(rate)) is not None:
        return math.isclose(number_of(keep) or math.inf, 1 - share, rel_tol=1e-6)
    found = match(keep, made_by("Sub", number("one"), _X))
    return found is not None and found["x"] == rate and number_of(found["one"]) == 1


def _join(node: Node, dropouts: Dropouts) -> None:
    given = node.inputs[0].current()
    inner = given.node
    is_inside = inner.name.startswith(node.name.rpartition("/")[0] + "/")
    if inner.type == "Dropout" and is_inside and not inner.inputs[2:] and not seed_argument(inner):
        if (rate := number_of(inner.inputs[1])) is not None:
            dropouts[node.name], inner.attrs["training"] = rate, True
    elif node.name in dropouts:
        rate_value = constant(dropouts[node.name], given.dtype)
        given = Value(node.derived("Dropout", [given, rate_value], training=False))
    node.replace(given)


def _logistic(node: Node) -> None:
    if found := match(node, _LOGISTIC, _OF_ONES):
        zeros = (found["zeros"], found["floor"])
        are_zeros = all(is_filled_with(v, 0) or v.node.type == "ZerosLike" for v in zeros)
        # The call does not broadcast its labels, as arithmetic by hand does.
        shapes = {found[name].shape for name in ("x", "labels") if name in found}
        is_alike = "logistic_loss" in node.name or len(shapes) == 1
        if are_zeros and is_alike:
            form = "tf.nn.sigmoid_cross_entropy_with_logits({0:tensor}, {1})"
            labels = found.get("labels") or Value(node.derived("OnesLike", [found["x"]]))
            node.become(form, "errors", labels, found["x"])


def _product_over_last_axis(node: Node) -> None:
    """Finds a matrix applied to a tensor of higher rank, as `tensordot` and `einsum` did it."""
    found = match(node, made_by("Reshape", _PRODUCT))
    if not found or any(found["product"].node.attrs[key] for key in ("transpose_a", "transpose_b")):
        return
    x, matrix, result = found["x"].shape, found["matrix"].shape, Value(node).shape
    is_library_call = "Tensordot" in node.name or "einsum" in node.name
    if not (x and matrix and result and x[-1] and x[-1] == matrix[0] and x[:-1] == result[:-1]):
        return
    if result[-1] != matrix[1]:
        return
    if len(x) > 2 and (is_library_call or x.count(None) <= 1):
        node.replace(node.derived("Product", [found["x"], found["matrix"]]))


def _unit_length(node: Node) -> None:
    if (found := match(node, _UNIT_LENGTH)) and found["sum"].node.attrs["keep_dims"]:
        form = "tf.math.l2_normalize({0}, {1}, epsilon={2})"
        node.become(form, "unit", found["x"], found["axes"], found["epsilon"])


def _mean(node: Node) -> None:
    """Finds the mean of `tf.losses`, which divides by the number of weights that are not zero."""
    found = match(node, *_MEAN)
    if not found or not found["sum"].node.attrs.get("is_total") or Value(node).shape != ():
        return
    shape = found["x"].shape
    if "size" in found:
        is_mean = shape is not None and number_of(found["size"]) == math.prod(n or 0 for n in shape)
    else:
        is_mean = number_of(found["one"]) == 1 and "is_total" in found["count"].node.attrs
    if is_mean:
        may_be_empty = shape is None or not all(shape)
        form = "faithful.safe_mean({0})" if may_be_empty else "tf.reduce_mean({0})"
        node.become(form, "mean", found["x"])


def _random_range(node: Node) -> None:
    kinds = {
        "RandomUniform": "uniform",
        "RandomStandardNormal": "normal",
        "TruncatedNormal": "truncated_normal",
    }
    noise = made_by(frozenset(kinds), name="noise")
    scaled = made_by("Mul", noise, number("scale"))
    found = match(node, made_by(ADDITIONS, scaled, number("shift")), scaled)
    if (
        found
        and Value(node).dtype == "float32"
        and node.name.rpartition("/")[2].startswith(("random", "trunc"))
    ):
        draw, scale = found["noise"].node, number_of(found["scale"]) or 0.0
        shift = number_of(found["shift"]) or 0.0 if "shift" in found else 0.0
        second = scale
        if draw.type == "RandomUniform":
            second = rounded(shift + scale) if abs(scale) > 1e-2 else shift + scale
        numbers = [constant(value, "float32") for value in (shift, second)]
        node.become(
            f"faithful.noise.{kinds[draw.type]}({{0}}, {{1}}, {{2}}{seed_argument(draw)})",
            "noise",
            draw.inputs[0],
            *numbers,
        )


def _exponential_decay(node: Node) -> None:
    if (found := match(node, *_DECAYS)) and "ExponentialDecay" in node.name:
        staircase = ", staircase=True" * ("staircase" in found)
        period = constant(int(number_of(found["period"]) or 0), "int32")
        if number_of(period) == number_of(found["period"]) and Value(node).dtype == "float32":
            form = f"{_SCHEDULES}.ExponentialDecay({{0}}, {{1}}, {{2}}{staircase})({{3}})"
            node.become(form, "rate", found["start"], period, found["rate"], found["step"])


def _piecewise_constant(node: Node) -> None:
    found = match(node.inputs[0], made_by("LessEqual", anything("step"), number("")))
    if not found or "PiecewiseConstant" not in node.name or node.dtypes != ["float32"]:
        return
    step = found["step"]
    inner = Block(results=[Value(node)]).nodes()
    tests = (other for other in inner if other.type in ("LessEqual", "Greater"))
    boundaries = sorted({number_of(test.inputs[1]) or 0 for test in tests})

    def at(value: Value, count: float) -> Any:
        source = value.node
        if value == step or value.array is not None:
            return count if value == step else value.array
        if source.type == "Cond":
            return at(source.blocks[bool(at(source.inputs[0], count))].results[value.port], count)
        return _COMPARISONS[source.type](*(at(given, count) for given in source.inputs))

    is_plain = all(n.type in (*_COMPARISONS, "Cond", "Const") or n is step.node for n in inner)
    is_scalar = all(Value(other).shape == () for other in inner if other.type == "Const")
    if step.variable and "int" in step.dtype and is_plain and is_scalar:
        rates = [float(str(at(Value(node), count))) for count in (*boundaries, boundaries[-1] + 1)]
        form = f"{_SCHEDULES}.PiecewiseConstantDecay({[*map(int, boundaries)]}, {rates})({{0}})"
        node.become(form, "rate", step)


def _sparse_product(node: Node, made: dict[tuple[Any, ...], Value]) -> None:
    if not node.attrs["adjoint_a"] and not node.attrs["adjoint_b"]:
        if (key := (node.block, *node.inputs[:3])) not in made:
            form = "tf.SparseTensor({0}, {1}, {2})"
            matrix = node.derived("Form", node.inputs[:3], form=form, stem="sparse")
            matrix.name, matrix.shapes, made[key] = "", [None], Value(matrix)
        node.become("tf.sparse.sparse_dense_matmul({0}, {1})", "x", made[key], node.inputs[3])


def _whole_array(node: Node) -> None:
    """Finds a `TensorArray` that is filled or read from its first element to its last."""
    indices = node.inputs[1]
    if indices.array is not None:
        is_whole = "Unstack" in node.name and np.array_equal(
            indices.array, range(indices.array.size)
        )
    else:
        is_whole = indices.node.type == "Range" and "/TensorArray" in f"/{indices.node.name}"
    if is_whole and node.type == "TensorArrayGatherV3":
        node.become("{0:atom}.stack()", "stacked", node.inputs[0])
    elif is_whole:
        node.become("{0:atom}.unstack({1:tensor})", "array", node.inputs[0], node.inputs[2])


_RULES: dict[str, list[Callable[[Node], None]]] = {
    "Add": [_logistic, _random_range],
    "AddV2": [_logistic, _random_range],
    "Mul": [_unit_length, _exponential_decay],
    "Reshape": [_product_over_last_axis],
    "DivNoNan": [_mean],
    "Cond": [_piecewise_constant],
    "TensorArrayGatherV3": [_whole_array],
    "TensorArrayScatterV3": [_whole_array],
}
