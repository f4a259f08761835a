"""Finds the tensors that a function which stays whole takes from around it, and must be passed."""

import ast
import itertools
from typing import Any

from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import Flow
from converters.rewrite.project import CannotRewrite, local_names, parameters
from converters.rewrite.source import Source
from lockstep_common.surveys import path_of

ABOUT_SHAPE = ("shape", "get_shape", "dtype", "name")


class OuterTensors:
    def __init__(self, flow: Flow, builders: set[Any]) -> None:
        self.flow, self.project, self.builders = flow, flow.project, builders
        self.lifted: dict[Any, list[str]] = {}
        """For each function, the dynamic symbols that it now takes as parameters."""
        self.passed: dict[ast.Call, dict[str, str]] = {}
        """For a call of such a function, the caller's own symbol for each of them."""
        self.callee_of: dict[ast.Call, Any] = {}
        self.moved: set[Any] = set()
        """The nested functions that go into a block, where their closures still work."""
        self.rebinding: set[Any] = set()
        """The functions that bind an attribute anew, which a parameter would hide from callers."""
        reads = (time for time in range(len(self.project.nodes)) if self._is_from_outside(time))
        events, nodes = self.project.survey.events, self.project.nodes
        self._pending = list(dict.fromkeys((events[t].frame, path_of(nodes[t])) for t in reads))
        for frame, symbol in self._pending:
            function = self.project.functions[frame]
            if function is not None and function not in builders:
                self._supply(frame, symbol)

    def _is_from_outside(self, time: int) -> bool:
        """Returns whether an event reads a dynamic value that its function was not given."""
        project, flow = self.project, self.flow
        event, node = project.survey.events[time], project.nodes[time]
        if not path_of(node) or event.is_write or not flow.is_dynamic(event.value):
            return False
        own = project.value(project.survey.frames[event.frame].first_argument)
        if project.functions[event.frame] in self.builders or "SessionRunHook" in own.name:
            return False  # A hook asks for symbolic tensors.
        source, owner = project.source(node), getattr(node, "value", None)
        parent = source.parent(node)
        is_part = owner is not None and any(map(flow.is_dynamic_at, ast.walk(owner)))
        is_key = node in getattr(parent, "keys", ()) or getattr(parent, "slice", None) is node
        return not (
            is_part
            or is_key
            or getattr(parent, "attr", "") in ABOUT_SHAPE
            or _is_bound_by_a_comprehension(source, node)
            or self._is_own(event.frame, path_of(node), time)
        )

    def _supply(self, frame: int, symbol: str) -> None:
        project = self.project
        function, root = project.functions[frame], symbol.partition(".")[0]
        outer = project.source(function).function_of(function)
        is_nested = not isinstance(outer, ast.Module) or isinstance(function, ast.Lambda)
        is_direct = project.survey.frames[frame].is_direct
        if root in local_names(function) or (is_direct and not is_nested):
            self._pass_as_argument(frame, symbol)
        elif outer in self.builders:
            self.moved.add(function)
        elif root not in local_names(outer) or "." in symbol:
            self._ask(self.flow.enclosing_frame(frame), symbol)

    def _pass_as_argument(self, frame: int, symbol: str) -> None:
        project = self.project
        function, noted = project.functions[frame], project.survey.frames[frame]
        call = project.call_of(frame)
        own = _symbol_at(call, function, symbol) if noted.is_direct else None
        if own is None:
            if symbol.partition(".")[0] == "self" and not isinstance(call, ast.Attribute):
                raise CannotRewrite(  # A property needs nothing passed.
                    project.place(function),
                    f"A library calls this method, which uses the tensor `{symbol}`.",
                    "Make it a function that takes that tensor as an argument.",
                )
            return
        stores = (n for n in ast.walk(function) if isinstance(getattr(n, "ctx", None), ast.Store))
        if "." in symbol and symbol in map(path_of, stores):
            self.rebinding.add(function)
        self.lifted[function] = list(dict.fromkeys([*self.lifted.get(function, ()), symbol]))
        named = (other for other in project.walk(ast.Call) if method_name(other) == function.name)
        for other in (call, *itertools.filterfalse(project.has_run, named)):
            if given := _symbol_at(other, function, symbol):
                self.passed.setdefault(other, {})[symbol] = given
                self.callee_of[other] = function
        self._ask(noted.parent, own)

    def _ask(self, frame: int | None, symbol: str) -> None:
        """Has a further frame supplied with the symbol, unless it has that itself."""
        is_new = frame and (frame, symbol) not in self._pending
        if frame and is_new and not self._is_own(frame, symbol, len(self.project.nodes)):
            self._pending.append((frame, symbol))

    def _is_own(self, frame: int, symbol: str, time: int) -> bool:
        """Returns whether a function has the value as an argument, or has had it made."""
        project, function = self.project, self.project.functions[frame]
        if "." not in symbol:
            return symbol in local_names(function)
        callers = itertools.takewhile(
            lambda f: project.functions[f] not in self.builders, self.flow.stack(frame)
        )
        outermost = next(reversed(list(callers)), None)
        if outermost is None or (call := project.call_of(outermost)) is None:
            return False
        value = self.flow.lookup(frame, symbol, time + 1)
        writes = (
            project.survey.events[t]
            for t in project.times_within(call)
            if t < time and path_of(project.nodes[t]).endswith(symbol[symbol.rindex(".") :])
        )
        return any(event.is_write and (event.value == value or not value) for event in writes)


def _symbol_at(call: Any, function: Any, symbol: str) -> str | None:
    """Returns the caller's path for a symbol of the function."""
    if not isinstance(call, ast.Call):
        return None
    root, names = symbol.partition(".")[0], [parameter.arg for parameter in parameters(function)]
    if root not in local_names(function):
        return symbol
    if root not in names:
        return None
    if root == "self":
        is_method = isinstance(call.func, ast.Attribute) and function.name != "__call__"
        owner = call.func.value if is_method else call.func  # type: ignore[attr-defined]
        given = "self" if method_name(owner) == "super" else path_of(owner)
    else:
        given = path_of(argument(call, names.index(root) - (names[0] == "self"), root))
    return given + symbol[len(root) :] if given else None


def _is_bound_by_a_comprehension(source: Source, path: ast.AST) -> bool:
    loops = (loop for outer in source.ancestors(path) for loop in getattr(outer, "generators", ()))
    bound = {path_of(node) for loop in loops for node in ast.walk(loop.target)}
    return path_of(path).partition(".")[0] in bound
