"""Writes one node as an expression: an operator, a public call, or else one of `tf.raw_ops`."""

import functools
import string
from collections.abc import Callable, Collection, Sequence
from typing import Any

import tensorflow as tf

from converters.generate.emit.expressions import Binding, Code, call_text, literal
from converters.generate.emit.public_calls import CALLS, FIRST_OUTPUT_ONLY, SAME_NAME
from converters.generate.ir import raw_ops
from converters.generate.ir.nodes import (
    ClipByGlobalNorm,
    Dropout,
    LibraryCall,
    MethodCall,
    Op,
    Operand,
    SparsePart,
    Subscript,
)
from converters.generate.ir.structure import Node
from converters.generate.naming import identifier
from converters.graphs import op_types
from converters.internals import definition_of
from lockstep_common.errors import InputError

_OPERATORS = {
    **dict.fromkeys(op_types.ADDITIONS, ("+", Binding.SUM)),
    "Sub": ("-", Binding.SUM),
    "Mul": ("*", Binding.PRODUCT),
    "RealDiv": ("/", Binding.PRODUCT),
    "FloorDiv": ("//", Binding.PRODUCT),
    "FloorMod": ("%", Binding.PRODUCT),
    "MatMul": ("@", Binding.PRODUCT),
    "Pow": ("**", Binding.POWER),
    "Less": ("<", Binding.COMPARISON),
    "LessEqual": ("<=", Binding.COMPARISON),
    "Greater": (">", Binding.COMPARISON),
    "GreaterEqual": (">=", Binding.COMPARISON),
    "LogicalAnd": ("&", Binding.AND),
    "LogicalOr": ("|", Binding.OR),
}
_SIGNS = {"Neg": "-", "LogicalNot": "~"}
_WITHOUT_EFFECT = """use_cudnn_on_gpu seed seed2 validate_indices use_locking validate_shape
    tensor_array_name clear_after_read identical_element_shapes grad_a grad_b grad_x grad_y"""
_METHODS = {
    "Assign": "assign({0:number})",
    "AssignAdd": "assign_add({0:number})",
    "AssignSub": "assign_sub({0:number})",
    **{
        f"Scatter{how}": f"scatter_{how.lower()}(tf.IndexedSlices({{1:tensor}}, {{0:tensor}}))"
        for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
    },
    **{f"ScatterNd{how}": f"scatter_nd_{how.lower()}({{0}}, {{1}})" for how in ("Update", "Add")},
}


def emit_expression(
    node: Node, inputs: Sequence[Code], ports: Collection[int] = (0,), **flags: Any
) -> Code:
    """Of the node's results only `ports` are needed. `flags` are its mode, such as `training`."""
    match node:
        case LibraryCall():
            return _library_call(node, inputs)
        case Subscript(index=index):
            return Code(f"{inputs[0]:atom}[{', '.join(_index(part, inputs) for part in index)}]")
        case SparsePart(part=part):
            return Code(f"{inputs[0]:atom}.{part}")
        case ClipByGlobalNorm():
            return Code(f"tf.clip_by_global_norm({inputs[0]}, {inputs[1]})[0]")
        case Dropout(seed=seed):
            arguments = [f"{inputs[0]:tensor}", *map(format, inputs[1:])]
            keywords = flags if seed is None else {"seed": seed, **flags}
            return Code(call_text("faithful.noise.dropout", *arguments, **keywords))
        case Op():
            special = _SPECIAL.get(node.type)
            code = (special(node, inputs) if special else None) or _operator(node, inputs)
            if code is None and not (node.type in FIRST_OUTPUT_ONLY and set(ports) - {0}):
                code = _public_call(node, inputs)
            return code or _raw_call(node, inputs)
    assert node.type == "Product", node
    return _infix("@", Binding.PRODUCT, inputs)


def gives_a_sequence(node: Node, code: Code) -> bool:
    """Returns whether an op's expression gives all its outputs, and not just one tensor."""
    if not isinstance(node, Op) or (node.type in FIRST_OUTPUT_ONLY and not code.is_raw):
        return False
    definition = definition_of(node.type)
    outputs = definition.output_arg if definition else ()
    return len(node.dtypes) > 1 or any(a.number_attr or a.type_list_attr for a in outputs)


def emit_write(write: Op, variables: Sequence[str], inputs: Sequence[Code]) -> Code:
    """Returns the statement that changes these variables as the op did."""
    kind = write.type.removeprefix("Resource").removesuffix("VariableOp")
    if kind in _METHODS:
        return Code(f"{variables[0]}.{_METHODS[kind].format(*inputs)}")
    if definition_of(f"Resource{kind}") is None:
        raise refusal(write, "which changes a variable in a way that TF2 has no op for")
    twin = Op(f"Resource{kind}", raw_ops.defaults_of(f"Resource{kind}") | write.attrs)
    handles = [Code(f"{variable}.handle") for variable in variables]
    return _raw_call(write.derive(twin), [*handles, *inputs])


def refusal(node: Node, reason: str) -> InputError:
    return InputError(
        f"{node.label} cannot be ported: it is a {node.type} op, {reason}. Make its result an "
        f"input with --feed={node.name}:0=values.npy, or choose other --fetch and --train_op."
    )


def _argument(argument: Any, inputs: Sequence[Code]) -> Code:
    if not isinstance(argument, Operand):
        return Code(literal(argument))
    given = inputs[argument.position]
    return given.as_tensor() if argument.needs_tensor else given


def _library_call(node: LibraryCall, inputs: Sequence[Code]) -> Code:
    function = node.function
    if isinstance(node, MethodCall):
        function = f"{inputs[0]:atom}" if function == "__call__" else f"{inputs[0]:atom}.{function}"
    arguments = (_argument(argument, inputs).text for argument in node.arguments)
    keywords = {name: _argument(argument, inputs) for name, argument in node.keywords.items()}
    return Code(call_text(function, *arguments, **keywords))


def _index(part: Any, inputs: Sequence[Code]) -> str:
    if isinstance(part, slice):
        bounds = (
            [part.start, part.stop] if part.step is None else [part.start, part.stop, part.step]
        )
        return ":".join("" if bound is None else _index(bound, inputs) for bound in bounds)
    return "..." if part is ... else _argument(part, inputs).text


def _settings(node: Op) -> dict[str, Any]:
    """Returns the attributes that are neither defaults nor implied by the inputs."""
    found = raw_ops.settings_of(node).items() if definition_of(node.type) else ()
    return {name: value for name, value in found if name not in _WITHOUT_EFFECT.split()}


def _operator(node: Op, inputs: Sequence[Code]) -> Code | None:
    if node.type in _SIGNS:
        return Code(_SIGNS[node.type] + inputs[0].as_tensor().bound(Binding.ATOM), Binding.SIGN)
    is_whole_division = node.type == "RealDiv" and "int" in node.dtypes[0]
    if node.type not in _OPERATORS or _settings(node) or is_whole_division:
        return None
    return _infix(*_OPERATORS[node.type], inputs)


def _infix(sign: str, binding: Binding, inputs: Sequence[Code]) -> Code:
    left, right = (_as_operand(code) for code in inputs)
    left = inputs[0].as_tensor() if all(code.number for code in inputs) else left
    chains = binding not in (Binding.POWER, Binding.COMPARISON)
    return Code(f"{left.bound(binding + (not chains))} {sign} {right.bound(binding + 1)}", binding)


def _as_operand(code: Code) -> Code:
    if not code.number:
        return code.as_tensor()
    return Code(code.number, Binding.SIGN if code.number.startswith("-") else Binding.ATOM)


def _public_call(node: Op, inputs: Sequence[Code]) -> Code | None:
    settings = _settings(node)
    if node.type in SAME_NAME and not settings:
        return Code(call_text(_public_name(node.type), *map(format, inputs)))
    if node.type not in CALLS:
        return None
    form, keywords = CALLS[node.type]
    fields = {field for _, field, _, _ in string.Formatter().parse(form)}
    if settings.keys() - fields - keywords.keys():
        return None
    if node.reduces_all:
        form = form.replace(", {1}", "")
    if settings.get("dtype") == tf.float32 and "dtype" in keywords:
        del settings["dtype"]
    attrs = {name: Code(literal(_brief(name, value))) for name, value in node.attrs.items()}
    lists = {"all": inputs, "but_last": inputs[:-1], "but_first": inputs[1:]}
    attrs |= {name: Code(literal(list(codes))) for name, codes in lists.items()}
    text = form.format(*inputs, last=inputs[-1] if inputs else None, **attrs)
    given = [f", {keywords[name]}={attrs[name]}" for name in settings if name in keywords]
    if node.seed is not None:
        given.append(f", seed={node.seed}")
    return Code(text[:-1] + "".join(given) + text[-1])


def _brief(name: str, value: Any) -> Any:
    """Shortens a window such as [1, 2, 2, 1] to 2."""
    is_window = name in ("ksize", "strides", "dilations") and value[0] == value[-1] == 1
    return value[1] if is_window and len(set(value[1:-1])) == 1 else value


@functools.cache
def _public_name(op_type: str) -> str:
    name = identifier(op_type.removesuffix("V2").replace("L2", "L2_")).rstrip("_")
    homes = {"tf": tf, "tf.nn": tf.nn, "tf.math": tf.math, "tf.linalg": tf.linalg}
    return min((f"{path}.{name}" for path, home in homes.items() if hasattr(home, name)), key=len)


def _raw_call(node: Op, inputs: Sequence[Code]) -> Code:
    definition = definition_of(node.type)
    if node.type in op_types.PYTHON_CALLS:
        raise refusal(node, "whose Python code is not saved with a graph")
    if definition is None or not hasattr(tf.raw_ops, node.type):
        raise refusal(node, "which today's TensorFlow does not have")
    if definition.deprecation.version:
        raise refusal(node, "which today's TensorFlow no longer runs")
    if "resource" in node.dtypes or any(a.is_ref for a in definition.output_arg):
        raise refusal(node, "which keeps state outside the variables")
    named = raw_ops.inputs_by_keyword(node, [code.as_tensor() for code in inputs])
    text = call_text(f"tf.raw_ops.{node.type}", **named, **_settings(node))
    outputs = definition.output_arg
    is_nested = len(outputs) > 1 and any(a.number_attr or a.type_list_attr for a in outputs)
    return Code(f"tf.nest.flatten({text})" if is_nested else text, is_raw=True)


def _list(node: Op, inputs: Sequence[Code]) -> Code | None:
    """Writes sizes as a plain list, which is what a shape looks like."""
    are_sizes = node.dtypes == ["int32"] and all(value.shape == () for value in node.inputs)
    return Code(literal(list(inputs)), converter="tf.stack({})") if are_sizes else None


def _select(node: Op, inputs: Sequence[Code]) -> Code | None:
    """TF1 matched a vector of conditions with the rows, and TF2 with the columns."""
    condition, rank = node.inputs[0].rank, node.inputs[1].rank
    if condition is None or (condition == 1 and rank is None):
        return None
    added = ", None" * ((rank or 1) - 1) if condition == 1 else ""
    rows = f"{inputs[0]:atom}[:{added}]" if added else format(inputs[0])
    return Code(f"tf.where({rows}, {inputs[1]}, {inputs[2]})")


def _division(node: Op, inputs: Sequence[Code]) -> Code | None:
    return None if "int" in node.dtypes[0] else _infix("/", Binding.PRODUCT, inputs)


def _einsum(node: Op, inputs: Sequence[Code]) -> Code:
    return Code(call_text("tf.einsum", repr(node.attrs["equation"]), *map(format, inputs)))


_SPECIAL: dict[str, Callable[[Op, Sequence[Code]], Code | None]] = {
    "Pack": _list,
    "Select": _select,
    "Div": _division,
    "Einsum": _einsum,
}
