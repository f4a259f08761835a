"""Tells the values that differ from step to step from those that a program makes once."""

import ast
import bisect
import collections
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from converters.rewrite.calls import argument, method_name
from converters.rewrite.project import Project, local_names, own_nodes
from lockstep_common import op_kinds
from lockstep_common.surveys import NUMBERS_PER_COMMAND, PLAIN, Kind, Run, changed_paths, path_of

_INPUTS = ("Placeholder", "PlaceholderWithDefault")
_CHANGING = op_kinds.VARIABLES | op_kinds.DRAWS | op_kinds.READERS | op_kinds.PYTHON_CALLS
_STATEFUL = op_kinds.READERS | {"PyFunc", "EagerPyFunc", "MakeIterator"}
_QUEUEING = ("QueueEnqueue", "QueueClose")
_LASTING = ("Saver", "FileWriter", "VariableScope", "BaseSession", "Graph")
"""Objects that hold nothing of a step's, wherever they were made."""


class Flow:
    """A value is *computed* if each step has its own, and an *input* if a step is given it."""

    def __init__(self, project: Project) -> None:
        self.project, survey = project, project.survey
        self.ops = survey.ops
        self.first_seen: dict[int, int] = {}
        self._times: dict[tuple[int, str], list[int]] = collections.defaultdict(list)
        self._history: dict[tuple[int, str], list[int]] = collections.defaultdict(list)
        """When each object's methods set an attribute."""
        for time, event in enumerate(survey.events):
            for leaf in project.leaves(event.value):
                self.first_seen.setdefault(leaf, time)
            if path := path_of(project.nodes[time]):
                self._times[event.frame, path].append(time)
                if event.is_write and path.rpartition(".")[0] == "self":
                    self._history[survey.frames[event.frame].first_argument, path[5:]].append(time)
        self.inner_inputs = {n for call in project.inner_inputs for n in project.values_at(call)}
        """The inputs that count as computed, since the parts declare them."""
        self.inner_ops = {op for leaf in self.inner_inputs for op in self.ops_of(leaf)}
        self.fed = {leaf for run in survey.runs for leaf in self.fed_in(run)}
        self._fed_ops = {op for leaf in self.fed for op in self.ops_of(leaf)}
        self.tainted: set[int] = set()
        """Constants and objects that a computed statement made, and so makes anew in each trace."""
        self.exempt: set[int] = set()
        """What is made just before it is run, and so can simply be done."""
        self._varying = self._descendants(lambda n, op: op.type in _CHANGING or op.type in _INPUTS)
        self._from_inputs = self._descendants(
            lambda n, op: op.type in _INPUTS or op.type in op_kinds.READERS
        )
        starts = [n for n, op in self.ops.items() if self._initializes(n)]
        needed = {op for run in survey.runs for op in self.needed_ops(run)}
        self._only_first_values = self._ancestors(starts, set()) - needed - self._from_inputs
        queueing = [n for n, op in self.ops.items() if op.type.startswith(_QUEUEING)]
        self._queueing = set(filter(self._is_the_authors, queueing))
        self._only_examples = self._ancestors(set(queueing) - self._queueing, set()) - needed
        """What a pipeline computes for each example."""

    def fed_in(self, run: Run) -> list[int]:
        leaves = (leaf for key in run.fed for leaf in self.project.leaves(key))
        return [leaf for leaf in leaves if leaf not in self.inner_inputs]

    def ops_of(self, leaf: int) -> list[int]:
        value = self.project.value(leaf)
        own = [self.project.value(part).op for _, part in value.parts] or [value.op]
        return [op for op in own if op in self.ops]

    def needed_ops(self, run: Run) -> set[int]:
        leaves = (n for n in self.project.leaves(run.fetched) if not self.is_initializer(n))
        cut = {op for leaf in self.fed_in(run) for op in self.ops_of(leaf)}
        return self._ancestors([op for leaf in leaves for op in self.ops_of(leaf)], cut)

    def is_initializer(self, leaf: int) -> bool:
        value = self.project.value(leaf)
        return value.kind is Kind.INITIALIZER and value.op not in self._from_inputs

    def is_input(self, leaf: int) -> bool:
        """Returns whether it is declared, or is a constant or a weight that some step replaces."""
        value = self.project.value(leaf)
        if (
            value.kind not in (Kind.TENSOR, Kind.VARIABLE)
            or leaf in self.tainted
            or leaf in self.inner_inputs
            or value.op not in self.ops
        ):
            return False
        op = self.ops[value.op]
        if op.type in _INPUTS:
            return all(self._is_fixed(source) for source in op.inputs)
        return leaf in self.fed and self._is_fixed(value.op)

    def is_given(self, leaf: int) -> bool:
        return leaf in self.fed or self.is_input(leaf)

    def _is_fixed(self, number: int) -> bool:
        op = self.ops[number]
        is_read = op.type == "Identity" and self.ops[op.inputs[0]].type in op_kinds.VARIABLES
        return number not in self._varying or op.type in op_kinds.VARIABLES or is_read

    def is_computed(self, leaf: int) -> bool:
        value = self.project.value(leaf)
        if leaf in self.exempt or leaf in self.tainted:
            return leaf not in self.exempt
        if value.kind not in (Kind.TENSOR, Kind.OP, Kind.INITIALIZER) or self.is_initializer(leaf):
            return False
        is_varying = (
            value.op in self._varying or value.op in self._after_feeds or value.kind is Kind.OP
        )
        return is_varying and value.op not in self._only_first_values and not self.is_input(leaf)

    @functools.cached_property
    def _after_feeds(self) -> set[int]:
        return self._descendants(lambda number, _: number in self._fed_ops) - self._fed_ops

    def is_dynamic(self, number: int) -> bool:
        """Returns whether a value is computed or an input, or holds one that is."""
        leaves = self.project.leaves(number)

        def is_listed_weight(leaf: int) -> bool:
            return leaf != number and self.project.value(leaf).kind is Kind.VARIABLE

        return any(
            self.is_computed(leaf) or (self.is_input(leaf) and not is_listed_weight(leaf))
            for leaf in leaves
        )

    def is_dynamic_at(self, node: ast.AST) -> bool:
        return any(map(self.is_dynamic, self.project.values_at(node)))

    def can_be_tainted(self, leaf: int) -> bool:
        value = self.project.value(leaf)
        is_object = value.kind in (Kind.OBJECT, Kind.LIBRARY) and not self.project.has_class(
            leaf, *_LASTING
        )
        first = path_of(self.project.nodes[self.first_seen[leaf]])
        is_object &= first in ("", "self")  # Any other path held it before.
        is_constant = (value.kind is Kind.TENSOR and not self.is_input(leaf)) or (
            leaf in self.fed
            and value.kind is Kind.TENSOR
            and self.ops[value.op].type not in _INPUTS
        )
        return is_object or is_constant

    def has_effect(self, number: int) -> bool:
        op = self.ops[number]
        if number in self._queueing or number in self._only_examples:
            return number in self._queueing
        is_write = op_kinds.writes_a_variable(op.type) and number not in self._only_first_values
        return is_write or (
            op.type in _STATEFUL and (op.type != "MakeIterator" or number in self._from_inputs)
        )

    def is_from_inputs(self, number: int) -> bool:
        return number in self._from_inputs

    @functools.cached_property
    def deferred_updates(self) -> set[int]:
        """The writes behind the updates that a layer leaves in a collection, to be run or not."""
        made = {
            op: time for time, event in enumerate(self.project.survey.events) for op in event.ops
        }
        pending = [n for n, op in self.ops.items() if op.is_update and not self._is_the_authors(n)]
        found = set(pending)
        for number in pending:
            is_wrapper = (
                not op_kinds.writes_a_variable(self.ops[number].type)
                or "biased" in self.ops[number].name
                or "BatchNorm" in self.ops[number].name
            )
            sources = {
                s for s in self.ops[number].inputs if is_wrapper and made.get(s) == made.get(number)
            } - found
            found |= sources
            pending += sources
        return found

    def _is_the_authors(self, number: int) -> bool:
        """Returns whether the author's own call made an update, and no layer."""
        project = self.project
        return any(
            number in event.ops and project.value(event.value).op == number
            for event in project.survey.events
        )

    def belongs_to_a_step(self, number: int) -> bool:
        """False for what all steps share: weights, inputs, constants and a weight's own penalty."""
        op = self.ops[number]
        is_varying = number in self._varying or number in self._after_feeds
        if "Dataset" in op.type or op.type == "IteratorV2" or number in self.inner_ops:
            return number in self.inner_ops
        is_weight = self._is_fixed(number) and number not in self._after_feeds
        return (
            is_varying
            and not is_weight
            and op.type not in _INPUTS[:1]
            and "/Regularizer/" not in op.name
            and not (op.type in _INPUTS and all(map(self._is_fixed, op.inputs)))
        )

    def lookup(self, frame: int, path: str, time: int) -> int:
        """Returns what a path held in a frame before a time, as far as the survey shows."""
        owner, _, name = path.rpartition(".")
        found = self.last_time(frame, path, time)
        if found is not None:
            return self.project.survey.events[found].value
        if owner:
            held = self.lookup(frame, owner, time)
            if times := self._history.get((held, name)):
                earlier = [own for own in times if own < time]
                return self.project.survey.events[earlier[-1]].value if earlier else PLAIN
            return self.project.survey.attributes.get(held, {}).get(name, PLAIN)
        noted, function = self.project.survey.frames[frame], self.project.functions[frame]
        if name == "self" and noted.first_argument:
            return noted.first_argument
        if name in local_names(function) and not isinstance(function, ast.Module):
            return self.guesses.get((frame, name), PLAIN)
        outer = self.enclosing_frame(frame)
        if outer is not None:
            return self.lookup(outer, name, time)
        return self.project.survey.attributes.get(self.module_of(frame), {}).get(name, PLAIN)

    @functools.cached_property
    def guesses(self) -> dict[tuple[int, str], int]:
        """What the parameters of a function that never ran would hold."""
        return {}

    def last_time(self, frame: int, path: str, time: int) -> int | None:
        times = self._times.get((frame, path), [])
        place = bisect.bisect_left(times, time)
        return times[place - 1] if place else None

    def names_seen_in(self, frame: int) -> Iterator[str]:
        return (path for own, path in self._times if own == frame and "." not in path)

    def enclosing_frame(self, frame: int) -> int | None:
        """Returns the frame of the function or module in whose text this frame's function lies."""
        project, function = self.project, self.project.functions[frame]
        if isinstance(function, ast.Module):
            return None
        outer = project.source(function).function_of(function)
        callers = [f for f in self.stack(frame) if project.functions[f] is outer]
        others = [f for f in project.frames_of[outer] if same_command(f, frame)]
        return next(iter(callers or others[::-1]), None)

    def module_of(self, frame: int) -> int:
        file = self.project.survey.frames[frame].file
        modules = self.project.survey.values.items()
        return next(
            (
                n
                for n, v in modules
                if v.kind is Kind.MODULE and v.name == file and same_command(n, frame)
            ),
            PLAIN,
        )

    def stack(self, frame: int) -> Iterator[int]:
        """Yields a frame and its callers."""
        while frame:
            yield frame
            frame = self.project.survey.frames[frame].parent

    def _initializes(self, number: int) -> bool:
        op = self.ops[number]
        return (
            op.type.startswith("Assign")
            and bool(op.inputs)
            and op.name == f"{self.ops[op.inputs[0]].name}/Assign"
        )

    def _descendants(self, is_root: Any) -> set[int]:
        found: set[int] = set()
        for number, op in self.ops.items():
            if is_root(number, op) or not found.isdisjoint(op.inputs):
                found.add(number)
        return found

    def _ancestors(self, ends: Iterable[int], cut: set[int]) -> set[int]:
        pending = [number for number in ends if number not in cut]
        found = set(pending)
        for number in pending:
            op = self.ops[number]
            for source in () if op.type in op_kinds.READERS else op.inputs:
                if source not in found and source not in cut:
                    found.add(source)
                    pending.append(source)
        return found


def same_command(first: int, second: int) -> bool:
    return first // NUMBERS_PER_COMMAND == second // NUMBERS_PER_COMMAND


def fetches_and_feed(call: ast.Call, is_session: bool) -> tuple[Any, Any]:
    if is_session:
        return argument(call, 0, "fetches"), argument(call, 1, "feed_dict")
    return call.func.value, argument(call, 0, "feed_dict")  # type: ignore[attr-defined]


def assignments_to(function: Any, name: str) -> list[Any]:
    """Returns the statements of a function that bind a name or change what it holds."""
    return list(_assignments_in(function).get(name, ()))


@functools.cache
def _assignments_in(function: Any) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    statements = (node for node in own_nodes(function) if isinstance(node, ast.stmt))
    for statement in sorted(statements, key=lambda node: node.lineno):
        for name in set(map(path_of, changed_paths(statement))):
            found.setdefault(name, []).append(statement)
    return found


def is_running(node: ast.AST) -> bool:
    return method_name(node) in ("run", "eval") and isinstance(node.func, ast.Attribute)  # type: ignore[attr-defined]
