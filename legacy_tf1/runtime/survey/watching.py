"""Takes the reports of instrumented code, and keeps each thing that it has not seen before."""

import collections
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from legacy_tf1.runtime.survey import instrumenting
from legacy_tf1.runtime.survey.values import Values, kind_of
from lockstep_common.surveys import (
    BY_NAME,
    ONE_ELEMENT,
    PLAIN,
    RAGGED,
    Event,
    Frame,
    Kind,
    Op,
    Place,
    Run,
    Survey,
    Value,
)

_PARTS_OF_A_FRAME = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_MOST_AT_A_PLACE = 64
"""How many different objects are noted at a place, or calls, while the graph does not grow."""
Call = Callable[[Place, Any, Callable[[], Any], bool], Any]
"""Takes a call's place and fetches, a function that makes it, and whether hooks surround it."""


class _InTurn(list[Any]):
    """Ops that the program runs one after the other."""


class Watcher:
    def __init__(self, first_number: int, on_call: Call) -> None:
        self.survey, self._first, self._on_call = Survey(), first_number, on_call
        self._values = Values(self.survey, first_number)
        self._ops: list[Any] = []
        self._noted_ops = 0
        self._frames: dict[FrameType, int] = {}
        self._unplaced: dict[int, list[Frame]] = {}
        """For a frame, the calls that it has made since its last event."""
        self._seen: set[Any] = set()
        self._counts: collections.Counter[Any] = collections.Counter()
        self._types: dict[int, set[str]] = collections.defaultdict(set)
        self._executed: set[int] = set()
        self._lock = threading.RLock()
        self.ran = self._executed.add
        self._counted: set[int] = set()
        self._is_an_estimators: dict[Any, bool] = {}
        self.run_by_hand: set[Any] = set()
        """The graphs in which the author's own calls compute something."""

    def note_op(self, op: Any) -> None:
        if op.graph not in self._is_an_estimators:
            files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
            self._is_an_estimators[op.graph] = any("tensorflow_estimator" in own for own in files)
        if self._is_an_estimators[op.graph]:
            return
        self._values.op_numbers[op] = self._first + len(self._ops)
        self._ops.append(op)

    def saw(self, place: int, value: Any) -> Any:
        kind = type(value)
        self._types[place].add(_array_type(value) if kind is np.ndarray else kind.__name__)
        if kind_of(kind) or self._unplaced or self._noted_ops != len(self._ops):
            self._note(place, value, False)
        return value

    def wrote(self, place: int, value: Any) -> None:
        if kind_of(type(value)) or self._noted_ops != len(self._ops):
            self._note(place, value, True)

    def in_turn(self, ops: Any, session: Any) -> Any:
        """Gives a loop that only runs each of these ops one turn, with all of them."""
        is_list = isinstance(ops, list | tuple) and ops and _is_a_session(session)
        return [_InTurn(ops)] if is_list else ops

    def calling(self, place: int, method: Any) -> Any:
        """Returns `method`, or if it runs a graph, one that first notes the call."""
        owner: Any = getattr(method, "__self__", None)
        if getattr(method, "__module__", None) == "tf_slim.learning":
            return functools.partial(self._train_with_slim, place, method)
        kind, is_session = kind_of(type(owner)), _is_a_session(owner)
        if not is_session and kind not in (Kind.TENSOR, Kind.OP, Kind.VARIABLE):
            return method

        def run(*arguments: Any, **options: Any) -> Any:
            given = [*([] if is_session else [owner]), *arguments]
            fetches = given[0] if given else options["fetches"]
            has_feed = len(given) > 1 and kind is not Kind.VARIABLE
            feed = (given[1] if has_feed else options.get("feed_dict")) or {}
            keys = [owner.graph.as_graph_element(k) if isinstance(k, str) else k for k in feed]
            self._note_run(place, fetches, keys)
            make = functools.partial(method, *arguments, **options)
            if isinstance(fetches, _InTurn):
                make = functools.partial(list, map(method, fetches))
            is_monitored = "Monitored" in type(owner).__name__
            return self._on_call(instrumenting.places[place], fetches, make, is_monitored)

        return run

    def _train_with_slim(self, place: int, train: Any, *arguments: Any, **options: Any) -> Any:
        self._note_run(place, arguments[0] if arguments else options["train_op"], [])
        return train(*arguments, **options)

    def _note(self, place: int, value: Any, is_write: bool) -> None:
        with self._lock:
            frame, has_grown = _own_frame(sys._getframe(2)), self._noted_ops != len(self._ops)
            has_called = self._frames.get(frame, PLAIN) in self._unplaced
            is_forced = has_grown or has_called
            if not is_forced and self._counts[place] >= _MOST_AT_A_PLACE:
                return
            number = self._values.number(value)
            if not (number or is_forced):
                return
            # While the graph grows, each call of a function counts, though it holds the same.
            key = place, number, id(_first_argument(frame)), len(self._ops)
            if key in self._seen and not is_forced:
                return
            self._seen.add(key)
            is_of_a_graph = number and self.survey.values[number].kind is not Kind.OBJECT
            self._counts[place] += not (is_forced or (is_of_a_graph and self._is_building(place)))
            own, span = self._number_of(frame), instrumenting.places[place][1]
            for callee in self._unplaced.pop(own, ()):
                callee.call = span
            made = range(self._first + self._noted_ops, self._first + len(self._ops))
            self._noted_ops = len(self._ops)
            self.survey.events.append(Event(own, span, number, is_write, made))

    def _is_building(self, place: int) -> bool:
        """Returns whether the graph has grown since this place was last noted."""
        was, self._counts["size", place] = self._counts["size", place], len(self._ops)
        return was != len(self._ops)

    def _note_run(self, place: int, fetches: Any, keys: list[Any]) -> None:
        with self._lock:
            frame, number = _own_frame(sys._getframe(2)), self._values.number
            fetched = BY_NAME if _has_a_name(fetches) else number(fetches)
            fed = tuple(map(number, keys))
            if fetched != BY_NAME and fetched not in self._counted:
                self._counted.add(fetched)
                self.run_by_hand.update(self._graphs_of(fetched))
            key = "run", place, fetched, fed, id(_first_argument(frame))
            if key not in self._seen and self._counts["run", place] < _MOST_AT_A_PLACE:
                self._seen.add(key)
                self._counts["run", place] += 1
                span, time = instrumenting.places[place][1], len(self.survey.events)
                self.survey.runs.append(Run(self._number_of(frame), span, fetched, fed, time))

    def _graphs_of(self, number: int) -> Iterator[Any]:
        value = self.survey.values.get(number, Value(Kind.INNER))
        if value.kind in (Kind.TENSOR, Kind.OP) and value.op >= 0:
            yield self._ops[value.op - self._first].graph
        for _, part in value.parts:
            yield from self._graphs_of(part)

    def _number_of(self, frame: FrameType) -> int:
        if frame not in self._frames:
            above, is_direct = frame.f_back, True
            while above is not None and above.f_code.co_filename not in instrumenting.files:
                above, is_direct = above.f_back, False
            parent = self._number_of(_own_frame(above)) if above else PLAIN
            code, owner = frame.f_code, self._values.number(_first_argument(frame))
            noted = Frame(
                code.co_filename, code.co_firstlineno, code.co_name, parent, is_direct, owner
            )
            self._frames[frame] = self._first + len(self._frames)
            self.survey.frames[self._frames[frame]] = noted
            if parent:
                self._unplaced.setdefault(parent, []).append(noted)
        return self._frames[frame]

    def finished(self, keras_graphs: set[Any]) -> Survey:
        with self._lock:
            survey, numbers, places = self.survey, self._values.op_numbers, instrumenting.places
            for module in list(sys.modules.values()):
                self._values.number(module)
            self._values.note_attributes()
            left_to_keras = keras_graphs - self.run_by_hand
            for number, value in survey.values.items() if left_to_keras else ():
                is_of_a_graph = (
                    value.kind in (Kind.TENSOR, Kind.OP, Kind.VARIABLE) and value.op >= 0
                )
                if is_of_a_graph and self._ops[value.op - self._first].graph in left_to_keras:
                    survey.values[number] = Value(Kind.INNER)
            graphs = {op.graph for op in self._ops}
            updates = {getattr(u, "op", u) for g in graphs for u in g.get_collection("update_ops")}
            for op in self._ops:
                sources = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
                inputs = tuple(numbers[source] for source in sources if source in numbers)
                survey.ops[numbers[op]] = Op(_type_of(op), op.name, inputs, op in updates)
            survey.executed = {places[place] for place in self._executed}
            for place, types in list(self._types.items()):
                survey.types.setdefault(places[place], set()).update(types)
            return survey


def _is_a_session(value: Any) -> bool:
    return kind_of(type(value)) is Kind.LIBRARY and "Session" in type(value).__name__


def _has_a_name(fetches: Any) -> bool:
    if isinstance(fetches, dict):
        fetches = list(fetches.values())
    is_list = isinstance(fetches, list | tuple)
    return any(map(_has_a_name, fetches)) if is_list else isinstance(fetches, str)


def _array_type(array: Any) -> str:
    if array.dtype.kind == "O":
        return RAGGED
    return ONE_ELEMENT if array.size == 1 and array.ndim else "ndarray"


def _own_frame(frame: Any) -> FrameType:
    """A comprehension counts as part of the function in which it stands."""
    while frame.f_back and (
        frame.f_code.co_name in _PARTS_OF_A_FRAME
        or frame.f_code.co_filename not in instrumenting.files
    ):
        frame = frame.f_back
    return frame


def _first_argument(frame: FrameType) -> Any:
    code = frame.f_code
    is_method = code.co_argcount and code.co_varnames[0] == "self"
    return frame.f_locals.get("self") if is_method or "self" in code.co_freevars else None


def _type_of(op: Any) -> str:
    """The proof has replaced each random op by one that takes its seed from Python."""
    return "RandomUniform" if op.type == "PyFunc" and "rigged_seed" in op.name else op.type
