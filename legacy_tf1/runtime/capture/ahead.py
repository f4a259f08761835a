"""Finds the calls that a script would go on to make, from its source and its live objects."""

import ast
import collections
import contextlib
import dataclasses
import inspect
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture.source_names import is_users_object
from legacy_tf1.runtime.sources import read_tree

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_RUNNING = ("run", "eval")
_RUNNING_IN_A_LIBRARY = """restore partial_run minimize fit fit_generator evaluate predict
    evaluate_generator predict_generator predict_on_batch train train_on_batch test_on_batch
    train_and_evaluate load load_weights set_weights set_value"""
_LIBRARIES = ("tensorflow", "tf_keras", "tf_slim", "legacy_tf1")


class _Unresolved(Exception):
    """An expression's value cannot be told without running it."""


@dataclasses.dataclass(frozen=True)
class Request:
    """One call. A feed's value is given only for a scalar boolean."""

    targets: list[Any]
    fetches: list[Any]
    feeds: list[tuple[Any, bool | None]]


@dataclasses.dataclass(frozen=True)
class Site:
    file: str
    line: int
    method: str
    requests: list[Request] | None
    """None where the live objects do not tell."""


@dataclasses.dataclass(frozen=True)
class _Code:
    """Statements that may yet run."""

    file: str
    statements: Sequence[ast.AST]
    function: _Function | None
    values: Mapping[str, Any]


def sites_ahead(
    frames: Sequence[FrameType],
    modules: Mapping[str, Mapping[str, Any]],
    reached: Collection[tuple[str, int]],
    is_python_2: bool,
) -> Iterator[Site]:
    """Yields each place that may yet call a Session, unless its calls are known to be recorded.

    Args:
      frames: The user's live frames.
      modules: The globals of each of the user's files.
      reached: The files and lines from which calls have come.
    """
    trees = {}
    for file in modules:
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # It is compiled, or gone.
            trees[file] = read_tree(file, is_python_2)
    functions = _functions_by_name(trees, modules, frames)
    own_names = set(functions)
    pending = [code for frame in frames if (code := _rest_of(frame, trees))]
    for code in pending:
        for node in _walk(code.statements):
            name = getattr(node, "id", None) or getattr(node, "attr", None)
            pending += functions.pop(name or "", [])
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                is_reached = any((code.file, line) in reached for line in lines)
                site = _site_of(node, node.func, code, own_names)
                if site and (site.requests or not is_reached):
                    yield site


def _functions_by_name(
    trees: Mapping[str, ast.Module],
    modules: Mapping[str, Mapping[str, Any]],
    frames: Sequence[FrameType],
) -> dict[str, list[_Code]]:
    """A class's name stands for its special methods."""
    objects = [v for frame in frames for v in dict(frame.f_locals).values() if is_users_object(v)]
    found = collections.defaultdict(list)
    for file, tree in trees.items():
        for parent in ast.walk(tree):
            for node in (n for n in ast.iter_child_nodes(parent) if isinstance(n, _Function)):
                values, name = dict(modules[file]), node.name
                for frame in (f for f in frames if _is_frame_of(f, file, parent)):
                    values |= frame.f_locals
                for own in _names_bound_in(node):
                    values.pop(own, None)
                if isinstance(parent, ast.ClassDef):
                    name = parent.name if name.startswith("__") else name
                    alike = {id(o): o for o in objects if type(o).__name__ == parent.name}
                    values |= {"self": alike.popitem()[1]} if len(alike) == 1 else {}
                found[name].append(_Code(file, node.body, node, values))
    return found


def _is_frame_of(frame: FrameType, file: str, node: ast.AST) -> bool:
    code = frame.f_code
    return isinstance(node, _Function) and (code.co_filename, code.co_name) == (file, node.name)


def _names_bound_in(function: _Function) -> set[str]:
    nodes = list(ast.walk(function))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _rest_of(frame: FrameType, trees: Mapping[str, ast.Module]) -> _Code | None:
    file, line = frame.f_code.co_filename, frame.f_lineno
    if file not in trees:
        return None
    statements, function = list[ast.AST](), None
    node: ast.AST | None = trees[file]
    while node is not None:
        if isinstance(node, _Function):
            statements, function = [], node
        elif isinstance(node, ast.For | ast.While):
            statements.append(node)
        elif isinstance(node, ast.Try):
            statements += [*node.handlers, *node.orelse, *node.finalbody]
        blocks = (getattr(node, n, []) for n in ("body", "orelse", "finalbody", "handlers"))
        inner = None
        for block in (block for block in blocks if isinstance(block, list)):
            for index, child in enumerate(block):
                if inner is None and child.lineno <= line <= child.end_lineno:
                    inner = child
                    statements += block[index + 1 :]
        statements += [node] if inner is None and isinstance(node, ast.stmt) else []
        node = inner
    return _Code(file, statements, function, {**frame.f_globals, **frame.f_locals})


def _walk(statements: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """Yields each node once, and passes over functions, which run only if they are named."""
    nodes = dict.fromkeys(statements)
    pending = list(nodes)
    for node in pending:
        if not isinstance(node, _Function | ast.ClassDef):
            yield node
            fresh = [child for child in ast.iter_child_nodes(node) if child not in nodes]
            nodes |= dict.fromkeys(fresh)
            pending += fresh


def _site_of(
    call: ast.Call, method: ast.Attribute, code: _Code, own_names: Collection[str]
) -> Site | None:
    name = method.attr
    if name not in (*_RUNNING, *_RUNNING_IN_A_LIBRARY.split()):
        return None
    try:
        owner = _values_of(method.value, code)[0]
    except _Unresolved:
        may_be_session = name in _RUNNING and ast.unparse(method.value) != "self"
        is_own = name in own_names and not may_be_session
        if is_own or name in ("load", "minimize"):  # The latter mostly builds ops.
            return None
        owner = None
    else:
        is_builder = isinstance(owner, tf.train.Optimizer) or inspect.ismodule(owner)
        is_builder &= name not in ("set_value", "train", "train_and_evaluate")
        home = owner.__name__ if inspect.ismodule(owner) else _library_of(type(owner), name)
        if is_builder or not home.startswith(_LIBRARIES):
            return None
    requests = None
    with contextlib.suppress(_Unresolved):
        requests = list(_requests(call, method.value, owner, code)) if name in _RUNNING else None
    return Site(code.file, call.lineno, name, requests)


def _library_of(kind: type, method: str) -> str:
    return next((base.__module__ for base in kind.__mro__ if method in vars(base)), "")


def _requests(call: ast.Call, receiver: ast.expr, owner: Any, code: _Code) -> Iterator[Request]:
    is_own_fetch = isinstance(owner, tf.Tensor | tf.Operation | tf.Variable)
    arguments = [receiver, *call.args] if is_own_fetch else call.args
    given = dict(zip(("fetches", "feed_dict"), arguments, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    if "fetches" not in given or "" in given:
        raise _Unresolved
    for fetched in _values_of(given["fetches"], code):
        ends = list(dict.fromkeys(map(_graph_element, tf.nest.flatten(fetched))))
        targets = [end for end in ends if isinstance(end, tf.Operation)]
        fetches = [end for end in ends if not isinstance(end, tf.Operation)]
        for feeds in _feeds_of(given.get("feed_dict"), code) if ends else ():
            yield Request(targets, fetches, feeds)


def _graph_element(item: Any) -> Any:
    if not isinstance(item, tf.Tensor | tf.Operation | tf.Variable):
        raise _Unresolved
    return item.graph.as_graph_element(item)


def _feeds_of(node: ast.expr | None, code: _Code) -> Iterator[list[tuple[Any, bool | None]]]:
    """Yields the fed tensors, once for each value that the booleans among them may take."""
    if isinstance(node, ast.Name):
        node = _only_assignment(node.id, code)
    if node is not None and (not isinstance(node, ast.Dict) or None in node.keys):
        raise _Unresolved
    choices = []
    for key, value in zip(node.keys, node.values, strict=True) if node else ():
        assert key is not None
        tensor = _graph_element(_values_of(key, code)[0])
        values: list[bool | None] = [None]
        if tensor.dtype == tf.bool and not tensor.shape.rank:
            is_fixed = isinstance(value, ast.Constant)
            values = [bool(ast.literal_eval(value))] if is_fixed else [True, False]
        choices.append([(tensor, value) for value in values])
    return map(list, itertools.product(*choices))


def _only_assignment(name: str, code: _Code) -> ast.expr:
    nodes = list(_walk(code.function.body if code.function else code.statements))
    targets = (t for node in nodes if isinstance(node, ast.Assign) for t in node.targets)
    is_extended = any(
        isinstance(t, ast.Subscript) and ast.unparse(t.value) == name for t in targets
    )
    is_extended |= any(ast.unparse(n) == f"{name}.update" for n in nodes if hasattr(n, "attr"))
    values = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name
    ]
    if len(values) != 1 or is_extended:
        raise _Unresolved
    return values[0]


def _values_of(node: ast.expr, code: _Code) -> list[Any]:
    """Returns what an expression may stand for, if it calls nothing."""
    match node:
        case ast.Constant(value=value):
            return [value]
        case ast.Name(id=name) if name in code.values:
            return [code.values[name]]
        case ast.IfExp(body=body, orelse=otherwise):
            return _values_of(body, code) + _values_of(otherwise, code)
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items):
            return list(itertools.product(*(_values_of(item, code) for item in items)))
        case ast.Attribute(value=owner, attr=name):
            with contextlib.suppress(Exception):  # A property may raise anything.
                return [getattr(value, name) for value in _values_of(owner, code)]
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
            with contextlib.suppress(LookupError, TypeError):
                owners = _values_of(owner, code)
                if all(isinstance(value, dict | list | tuple) for value in owners):
                    return [value[key] for value in owners]
    raise _Unresolved
