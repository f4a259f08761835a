"""Spells what Python has its own syntax or a shorter call for: slices, lookups, tensor arrays."""

from collections.abc import Callable

from converters.generate.program import Block, Node, Value, constant, number_of


def find_subscripts(body: Block) -> None:
    for node in body.nodes():
        if rule := _RULES.get(node.type):
            node.inputs = [value.current() for value in node.inputs]
            rule(node)


def _elements(vector: Value) -> list[Value] | None:
    if vector.array is not None:
        return [constant(element) for element in vector.array]
    return [v.current() for v in vector.node.inputs] if vector.node.type == "Pack" else None


def _slice(node: Node) -> None:
    begins, ends, strides = map(_elements, node.inputs[1:])
    if not (begins and ends and strides):
        return
    inputs, parts = node.inputs[:1], []

    def index(value: Value) -> str:
        if value.array is not None:
            return str(int(value.array))
        inputs.append(value)
        return f"{{{len(inputs) - 1}}}"

    for axis, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        masks = {name for name, bits in node.attrs.items() if "_mask" in name and bits >> axis & 1}
        if masks & {"ellipsis_mask", "new_axis_mask"}:
            parts.append("..." if "ellipsis_mask" in masks else "None")
        elif "shrink_axis_mask" in masks:
            parts.append(index(begin))
        else:
            start = "" if "begin_mask" in masks else index(begin)
            stop = "" if "end_mask" in masks else index(end)
            parts.append(
                f"{start}:{stop}" + ("" if number_of(stride) == 1 else f":{index(stride)}")
            )
    is_size = node.inputs[0].node.type == "Shape" and Value(node).shape == ()
    node.become(f"{{0:atom}}[{', '.join(parts)}]", "size" if is_size else "x", *inputs)


def _gather(node: Node) -> None:
    is_on_rows = node.type == "ResourceGather" or number_of(node.inputs[2]) == 0
    if is_on_rows and not node.attrs["batch_dims"]:
        node.become("tf.gather({0}, {1})", "x", *node.inputs[:2])


def _one_hot(node: Node) -> None:
    is_plain = [number_of(value) for value in node.inputs[2:]] == [1, 0]
    if is_plain and node.attrs["axis"] == -1 and node.dtypes == ["float32"]:
        node.become("tf.one_hot({0}, {1})", "targets", *node.inputs[:2])


def _fill(node: Node) -> None:
    if node.dtypes == ["float32"] and (value := number_of(node.inputs[1])) in (0, 1):
        node.become(f"tf.{'ones' if value else 'zeros'}({{0}})", "x", node.inputs[0])


def _regrouping(node: Node) -> None:
    """Finds the parts of a split, joined again along another axis."""
    *parts, axis = node.inputs
    split = parts[0].node
    if split.type == "Split" and parts == [Value(split, port) for port in range(len(split.dtypes))]:
        form = f"tf.concat(tf.split({{1}}, {len(parts)}, {{0}}), {{2}})"
        node.become(form, "x", *split.inputs, axis)


def _method(form: str) -> Callable[[Node], None]:
    return lambda node: node.become(form, "x", *node.inputs)


_RULES: dict[str, Callable[[Node], None]] = {
    "StridedSlice": _slice,
    "GatherV2": _gather,
    "ResourceGather": _gather,
    "OneHot": _one_hot,
    "Fill": _fill,
    "ConcatV2": _regrouping,
    "TensorArrayReadV3": _method("{0}.read({1})"),
    "TensorArrayGatherV3": _method("{0}.gather({1})"),
}
