"""Writes the nodes that hold blocks: branches, loops and comprehensions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from converters.generate import spelling
from converters.generate.expressions import Code, indented, spell_call
from converters.generate.method_text import LONGEST_INLINED, STEMS
from converters.generate.naming import unused
from converters.generate.program import Block, Node, Value, is_draw

if TYPE_CHECKING:
    from converters.generate.statements import Method


def _write_cond(method: "Method", node: Node) -> None:
    method.flush_all_but(node.inputs)
    otherwise, then = node.blocks
    branches = [_function(method, then, "if_true"), _function(method, otherwise, "if_false")]
    text = spell_call("tf.cond", f"{method.code(node.inputs[0]):tensor}", *branches)
    used = [*method.used_by(node.inputs), *_used_inside(method, node)]
    if len(node.dtypes) == 1:
        method.bind(Value(node), Code(text), used, "", False)
    else:
        method.define_all(node, text, used, ["x"] * len(node.dtypes))


def _write_loop(method: "Method", node: Node) -> None:
    method.flush_all_but(node.inputs)
    stems = [_carried_name(value) for value in node.inputs]
    functions = [
        _function(method, b, n, stems)
        for b, n in zip(node.blocks, ("goes_on", "turn"), strict=True)
    ]
    firsts = [code.as_result() for code in method.inputs(node)]
    arguments = [*functions, f"[{', '.join(_pinned(method, node, firsts))}]"]
    shapes = [None if _is_array(v) else node.shapes[i] for i, v in enumerate(node.inputs)]
    pairs = zip(node.inputs, shapes, strict=True)
    if method.shared.pins_shapes or any(v.shape != s and not _is_array(v) for v, s in pairs):
        invariants = (
            f"tf.TensorShape({shape if shape is None else list(shape)})" for shape in shapes
        )
        arguments.append(f"shape_invariants=[{', '.join(invariants)}]")
    if any(map(is_draw, method.outline.within[node.blocks[1]])):
        arguments.append("parallel_iterations=1")  # Turns that overlap draw in any order.
    used = [*method.used_by(node.inputs), *_used_inside(method, node)]
    method.define_all(node, spell_call("tf.while_loop", *arguments), used, stems)


def _write_unrolled(method: "Method", node: Node) -> None:
    method.flush_all_but(node.inputs)
    block, count, codes = node.blocks[0], node.attrs["sequences"], method.inputs(node)
    states, used = block.params[count:], method.used_by(node.inputs)
    names = []
    for port in range(len(node.dtypes)):
        wish = states[port].hints.get(0, "state") if states[port:] else "outputs"
        names.append(method.new_name([Value(node, port)], wish))
        method.left[Value(node, port)] += 1
        method.codes[Value(node, port)] = Code(names[-1])
        method.say(f"{names[-1]} = {codes[count + port].as_result() if states[port:] else '[]'}")
    inner = method.nested()
    elements = [inner.parameter(Value(param), "x") for param in block.params[:count]]
    for param, name in zip(states, names, strict=False):
        inner.holders[name], inner.codes[Value(param)] = {Value(param)}, Code(name)
        inner.left[Value(param)] = method.outline.uses[Value(param)]
    inner.run(block)
    results = [inner.code(value).as_result() for value in block.results]
    lines = inner.lines + [f"{names[-1]}.append({results[-1]})"] * (len(names) > len(states))
    if moves := [
        pair for pair in zip(names[: len(states)], results, strict=False) if len({*pair}) > 1
    ]:
        lines.append(" = ".join(", ".join(side) for side in zip(*moves, strict=True)))
    lists = ", ".join(code.text for code in codes[:count])
    method.say(
        f"for {', '.join(elements)} in {f'zip({lists}, strict=True)' if count > 1 else lists}:"
    )
    for line in indented(lines):
        method.say(line)
    method.release(
        [*used, *_used_inside(method, node), *(Value(node, p) for p in range(len(names)))]
    )


def _write_each(method: "Method", node: Node) -> None:
    header, (element,) = _turn(method, node)
    stem = "gradients" if any(v.node.type != "Variables" for v in node.inputs) else "terms"
    method.define(node, Code(f"[{element} {header}]"), stem)


def _write_for(method: "Method", node: Node) -> None:
    header, (variable, value) = _turn(method, node)
    write = spelling.spell_write(node.attrs["write"], [variable.text], [value], node)
    method.statement(node, f"{header}:", f"    {write}")


def _turn(method: "Method", node: Node) -> tuple[str, list[Code]]:
    """Returns the `for` clause over a node's lists, and the results of one turn."""
    block = node.blocks[0]
    method.flush_all_but(node.inputs)
    for param, given in zip(block.params, node.inputs, strict=True):
        method.parameter(Value(param), "w" if given.node.type == "Variables" else "g")

    def spelled(value: Value) -> Code:
        if value.node.block is not block or value in method.codes:
            return method.code(value)
        return spelling.spell(value.node, [*map(spelled, value.node.inputs)], [0])

    lists = [code.text for code in method.inputs(node)]
    source = f"zip({', '.join(lists)}, strict=True)" if lists[1:] else lists[0]
    names = ", ".join(method.codes[Value(param)].text for param in block.params)
    if names == "w" and source.startswith("[w for w in "):
        source = source.removeprefix("[w for w in ")[:-1] if node.type == "Each" else source
    results = [*map(spelled, block.results)]
    for param in block.params:
        method.left[Value(param)] = 0
    return f"for {names} in {source}", results


def _pinned(method: "Method", loop: Node, texts: list[str]) -> list[str]:
    if not method.shared.pins_shapes:
        return texts
    return [
        text if shape is None or _is_array(first) else f"tf.ensure_shape({text}, {list(shape)})"
        for text, first, shape in zip(texts, loop.inputs, loop.shapes, strict=True)
    ]


def _carried_name(first: Value) -> str:
    is_counter = first.shape == () and "int" in first.dtype
    return "array" if _is_array(first) else "index" if is_counter else "state"


def _used_inside(method: "Method", node: Node) -> list[Value]:
    inner = [other for block in node.blocks for other in method.outline.within[block]]
    results = (v for owner in (node, *inner) for block in owner.blocks for v in block.results)
    used = [*(value for other in inner for value in other.inputs), *results]
    own = set(inner)
    return [value for value in used if value.node not in own and value.node.block is node.block]


def _function(method: "Method", block: Block, wish: str, stems: Sequence[str] = ()) -> str:
    """Writes a branch or a part of a loop, and returns its name or a lambda."""
    inner, names = method.nested(), []
    for param, stem in zip(block.params, stems, strict=True):
        names.append(inner.parameter(Value(param), stem))
        inner.left[Value(param)] += 1
    inner.release(map(Value, block.params))
    owner, is_turn = block.owner, wish == "turn"
    assert owner is not None

    def returned(results: list[str]) -> str:
        if is_turn:
            return f"[{', '.join(_pinned(method, owner, results))}]"
        return ", ".join(results) or "None"

    lines = inner.write(block, returned)
    if len(lines) == 1 and len(lines[0]) <= LONGEST_INLINED:
        count = max(
            (p + 1 for p, n in enumerate(block.params) if method.outline.uses[Value(n)]),
            default=0,
        )
        names[count:] = ["*_"] * bool(names[count:])
        return f"lambda {', '.join(names)}: ({lines[0].removeprefix('return ')})"
    method.holders[name := unused(wish, method.holders)] = {held := Value(owner, -1)}
    method.left[held] = -1
    header = f"def {name}({', '.join(f'{n}: Any' for n in names)}) -> Any:"
    for line in (header, *indented(lines)):
        method.say(line)
    return name


def _is_array(value: Value) -> bool:
    """Returns whether a value is a `TensorArray`."""
    node = value.node
    if node.type == "Param" and node.block and node.block.owner:
        return _is_array(node.block.owner.inputs[node.block.params.index(node)])
    if node.type in ("Loop", "Cond"):
        return _is_array(
            (node.inputs if node.type == "Loop" else node.blocks[0].results)[value.port]
        )
    return (node.attrs.get("stem") or STEMS.get(node.type)) == "array"


WRITERS = {
    "Cond": _write_cond,
    "Loop": _write_loop,
    "Unrolled": _write_unrolled,
    "Each": _write_each,
    "For": _write_for,
}
