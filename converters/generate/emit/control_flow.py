"""Writes the nodes that hold blocks: branches, loops and comprehensions."""

from collections.abc import Sequence

from converters.generate.emit.expressions import Code, call_text, indented
from converters.generate.emit.method_text import LONGEST_INLINED, MethodText, Returned
from converters.generate.emit.ops import emit_expression, emit_write
from converters.generate.ir.nodes import (
    AssignLoop,
    Comprehension,
    Cond,
    Loop,
    Op,
    Recurrence,
    SequenceLoop,
    VariableList,
    gives_tensor_array,
    is_random,
)
from converters.generate.ir.structure import Block, Node, Param, Value
from converters.generate.naming import unused


def write_cond(method: MethodText, node: Cond) -> None:
    method.flush(but=node.inputs)
    otherwise, then = node.blocks
    branches = [_function(method, then, "if_true"), _function(method, otherwise, "if_false")]
    text = call_text("tf.cond", f"{method.code(node.inputs[0]):tensor}", *branches)
    used = [*method.used_by(node.inputs), *_used_inside(method, node)]
    if len(node.dtypes) == 1:
        method.bind(node.value, Code(text), used, "", False)
    else:
        method.define_all(node, text, used, ["x"] * len(node.dtypes))


def write_loop(method: MethodText, node: Loop) -> None:
    def listed(texts: list[str]) -> str:
        return f"[{', '.join(_pinned(node, texts) if method.shared.pins_shapes else texts)}]"

    method.flush(but=node.inputs)
    stems = [_carried_name(value) for value in node.inputs]
    arguments = [
        _function(method, node.blocks[0], "condition", stems),
        _function(method, node.blocks[1], "body", stems, listed),
        listed([code.as_result() for code in method.inputs(node)]),
    ]
    shapes = [None if _is_array(v) else node.shapes[i] for i, v in enumerate(node.inputs)]
    pairs = zip(node.inputs, shapes, strict=True)
    if method.shared.pins_shapes or any(v.shape != s and not _is_array(v) for v, s in pairs):
        invariants = (f"tf.TensorShape({None if s is None else list(s)})" for s in shapes)
        arguments.append(f"shape_invariants=[{', '.join(invariants)}]")
    if any(map(is_random, method.outline.within[node.blocks[1]])):
        arguments.append("parallel_iterations=1")  # Iterations that overlap draw in any order.
    used = [*method.used_by(node.inputs), *_used_inside(method, node)]
    method.define_all(node, call_text("tf.while_loop", *arguments), used, stems)


def write_recurrence(method: MethodText, node: Recurrence) -> None:
    method.flush(but=node.inputs)
    block = node.blocks[0]
    stems = [value.hint or "state" for value in block.results[1:]]
    step = _function(method, block, "step", ["x", *stems])
    sequence, *given = (code.as_result() for code in method.inputs(node))
    options = [f"lengths={given.pop(0)}"] if node.has_lengths else []
    options += ["time_major=True"] * node.is_time_major
    options += ["parallel_iterations=1"] * any(map(is_random, method.outline.within[block]))
    states = ", ".join(str(width or given.pop(0)) for width in node.zero_widths)
    text = call_text("faithful.over_time", step, sequence, f"[{states}]", *options)
    used = [*method.used_by(node.inputs), *_used_inside(method, node)]
    method.define_all(node, text, used, ["outputs", *stems])


def write_sequence_loop(method: MethodText, node: SequenceLoop) -> None:
    method.flush(but=node.inputs)
    block, count, codes = node.blocks[0], node.sequence_count, method.inputs(node)
    states, used = block.params[count:], method.used_by(node.inputs)
    names = []
    for port, value in enumerate(node.values):
        is_state = port < len(states)
        preferred = (states[port].value.hint or "state") if is_state else "outputs"
        names.append(method.new_name([value], preferred))
        method.left[value] += 1
        method.codes[value] = Code(names[-1])
        method.say(f"{names[-1]} = {codes[count + port].as_result() if is_state else '[]'}")
    inner = method.nested()
    elements = [inner.parameter(param.value, "x") for param in block.params[:count]]
    for param, name in zip(states, names, strict=False):
        inner.holders[name], inner.codes[param.value] = {param.value}, Code(name)
        inner.left[param.value] = method.outline.uses[param.value]
    inner.run(block)
    results = [inner.code(value).as_result() for value in block.results]
    if len(names) > len(states):
        inner.say(f"{names[-1]}.append({results[-1]})")
    pairs = zip(names[: len(states)], results, strict=False)
    if moves := {name: result for name, result in pairs if name != result}:
        inner.say(f"{', '.join(moves)} = {', '.join(moves.values())}")
    source = _zipped([code.text for code in codes[:count]])
    method.say(f"for {', '.join(elements)} in {source}:", *indented(inner.lines))
    method.release([*used, *_used_inside(method, node), *node.values])


def write_comprehension(method: MethodText, node: Comprehension) -> None:
    lists = [value.node for value in node.inputs]
    has_gradients = not all(isinstance(given, VariableList) for given in lists)
    names, source, (element,) = _iteration(method, node)
    is_inlined = node.inputs[0] in method.pending
    if (
        names == "w"
        and is_inlined
        and isinstance(lists[0], VariableList)
        and method.places.keras == 2
    ):
        source = method.places.filtered(lists[0].members) or source
    code = Code(f"[{element} for {names} in {source}]")
    method.define(node, code, "gradients" if has_gradients else "terms")


def write_assign_loop(method: MethodText, node: AssignLoop) -> None:
    names, source, (variable, value) = _iteration(method, node)
    write = emit_write(Op(node.op_type), [variable.text], [value])
    method.statement(node, f"for {names} in {source}:", *indented([write.text]))


def _iteration(method: MethodText, node: Node) -> tuple[str, str, list[Code]]:
    """Returns both sides of the `for … in` over a node's lists, and the block's results."""
    block = node.blocks[0]
    method.flush(but=node.inputs)
    names = [
        method.parameter(param.value, "w" if isinstance(given.node, VariableList) else "g")
        for param, given in zip(block.params, node.inputs, strict=True)
    ]

    def in_one_line(value: Value) -> Code:
        if value.node.block is not block or value in method.codes:
            return method.code(value)
        return emit_expression(value.node, [*map(in_one_line, value.node.inputs)])

    results = [*map(in_one_line, block.results)]
    for param in block.params:
        method.left[param.value] = 0
    return ", ".join(names), _zipped([code.text for code in method.inputs(node)]), results


def _zipped(lists: list[str]) -> str:
    return f"zip({', '.join(lists)}, strict=True)" if lists[1:] else lists[0]


def _pinned(loop: Loop, texts: list[str]) -> list[str]:
    return [
        text if shape is None or _is_array(first) else f"tf.ensure_shape({text}, {list(shape)})"
        for text, first, shape in zip(texts, loop.inputs, loop.shapes, strict=True)
    ]


def _carried_name(first: Value) -> str:
    if _is_array(first):
        return "array"
    return "index" if first.shape == () and "int" in first.dtype else "state"


def _used_inside(method: MethodText, node: Node) -> list[Value]:
    inner = [other for block in node.blocks for other in method.outline.within[block]]
    results = (v for owner in (node, *inner) for block in owner.blocks for v in block.results)
    used = [*(value for other in inner for value in other.inputs), *results]
    own = set(inner)
    return [value for value in used if value.node not in own and value.node.block is node.block]


def _function(
    method: MethodText,
    block: Block,
    preferred: str,
    stems: Sequence[str] = (),
    returned: Returned = lambda results: ", ".join(results) or "None",
) -> str:
    """Writes a branch or a part of a loop, and returns its name or a lambda."""
    inner, names = method.nested(), []
    for param, stem in zip(block.params, stems, strict=True):
        names.append(inner.parameter(param.value, stem))
        inner.left[param.value] += 1  # So that even an unused one keeps its name to itself.
    inner.release(param.value for param in block.params)
    lines, result = inner.body(block, returned)
    if not lines and len(f"return {result}") <= LONGEST_INLINED:
        used = (n for n, param in enumerate(block.params, 1) if method.outline.uses[param.value])
        if (count := max(used, default=0)) < len(names):
            names[count:] = ["*_"]
        return f"lambda {', '.join(names)}: ({result})"
    assert block.owner is not None
    name, forever = unused(preferred, method.holders), Value(block.owner, -1)
    method.holders[name], method.left[forever] = {forever}, -1
    header = f"def {name}({', '.join(f'{n}: Any' for n in names)}) -> Any:"
    method.say(header, *indented([*lines, f"return {result}"]))
    return name


def _is_array(value: Value) -> bool:
    """Returns whether a value is a `TensorArray`."""
    node = value.node
    if isinstance(node, Param) and node.block and node.block.owner:
        if isinstance(node.block.owner, Recurrence):
            return False
        return _is_array(node.block.owner.inputs[node.block.params.index(node)])
    if isinstance(node, Loop):
        return _is_array(node.inputs[value.port])
    if isinstance(node, Cond):
        return _is_array(node.blocks[0].results[value.port])
    return gives_tensor_array(node)
