"""Numbers the values that a program holds, so that one number means one tensor or one object."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from legacy_tf1.runtime.importing import is_library
from lockstep_common.surveys import PLAIN, Kind, Survey, Value

_LIBRARIES = ("tensorflow", "tf_keras", "tf_slim", "legacy_tf1.runtime.contrib")
_NO_OBJECTS = ("DType", "TensorShape", "Dimension", "TensorShapeV1", "Summary")
_INITIALIZING = ("NoOp", "MakeIterator", "InitializeTable", "LookupTableImport", "Assign")
_DEEPEST, _SAMPLED = 4, 200


def _kind_of(kind: type) -> Kind | None:
    """Returns None for a type whose values are always plain."""
    names = {base.__name__ for base in kind.__mro__}
    module = kind.__module__ or ""
    if issubclass(kind, list | tuple | dict):
        return Kind.CONTAINER
    if issubclass(kind, type | FunctionType) or not names.isdisjoint(_NO_OBJECTS):
        return None
    if issubclass(kind, ModuleType):
        return Kind.MODULE if kind is ModuleType else None
    if module.startswith(_LIBRARIES):
        by_name = {"Variable": Kind.VARIABLE, "Tensor": Kind.TENSOR, "Operation": Kind.OP}
        return next((own for name, own in by_name.items() if name in names), Kind.LIBRARY)
    file = getattr(sys.modules.get(module), "__file__", None)
    is_own = (file and not is_library(file)) or kind.__name__ == "SimpleNamespace"
    return Kind.OBJECT if is_own else None


kind_of: Callable[[type], Kind | None] = functools.cache(_kind_of)


class Values:
    def __init__(self, survey: Survey, first: int) -> None:
        self._survey, self._numbers = survey, itertools.count(first)
        self._by_identity: dict[int, tuple[int, Any]] = {}
        self._containers: dict[Value, int] = {}
        self.op_numbers: dict[Any, int] = {}

    def is_known(self, value: Any) -> bool:
        return id(value) in self._by_identity

    def number(self, value: Any, depth: int = 0) -> int:
        kind = kind_of(type(value))
        if kind is None:
            return PLAIN
        if type(value).__module__.endswith("tf_should_use"):  # It warns if an op is never run.
            return self.number(value._tf_should_use_wrapped_value, depth)
        if kind is Kind.CONTAINER:
            return self._container(value, depth) if depth < _DEEPEST else PLAIN
        if kind is Kind.MODULE and is_library(vars(value).get("__file__") or "<built in>"):
            return PLAIN
        if id(value) not in self._by_identity:
            described = self._described(value, kind)
            self._by_identity[id(value)] = next(self._numbers), value
            self._survey.values[self._by_identity[id(value)][0]] = described
        return self._by_identity[id(value)][0]

    def _container(self, value: Any, depth: int) -> int:
        is_dict = isinstance(value, dict)
        ends = next(_entries(value), ())
        is_long = next(itertools.islice(_entries(value), _SAMPLED, None), None)
        if is_long and not any(self._is_of_a_graph(end, depth) for end in ends):
            return PLAIN
        parts, is_plain = [], True
        for key, item in list(_entries(value)):
            is_tensor = is_dict and self._is_of_a_graph(key, depth)
            parts.append((key if type(key) in (int, str) else None, self.number(item, depth + 1)))
            is_plain = is_plain and not is_tensor and not parts[-1][1]
        if is_plain:
            return PLAIN
        name = "dict" if is_dict else "list" if isinstance(value, list) else "tuple"
        described = Value(
            Kind.CONTAINER, name, -1, tuple(parts), False, getattr(type(value), "_fields", ())
        )
        if described not in self._containers:
            self._containers[described] = next(self._numbers)
            self._survey.values[self._containers[described]] = described
        return self._containers[described]

    def _is_of_a_graph(self, value: Any, depth: int) -> bool:
        kind = kind_of(type(value))
        if kind is Kind.CONTAINER and depth < _DEEPEST:
            return any(self._is_of_a_graph(end, depth + 1) for end in next(_entries(value), ()))
        return kind in (Kind.TENSOR, Kind.OP, Kind.VARIABLE)

    def _described(self, value: Any, kind: Kind) -> Value:
        if kind is Kind.MODULE:
            return Value(kind, value.__file__)
        if type(value).__name__ in ("SparseTensor", "IndexedSlices"):
            parts = (getattr(value, name) for name in ("values", "indices", "dense_shape"))
            numbered = tuple((None, self.number(part)) for part in parts)
            return Value(Kind.TENSOR, "", self._survey.values[numbered[0][1]].op, numbered)
        if kind in (Kind.OBJECT, Kind.LIBRARY):
            return Value(kind, " ".join(base.__name__ for base in type(value).__mro__))
        if type(value).__name__ == "_UnreadVariable":  # What an assignment gives.
            return Value(Kind.TENSOR, "", self.op_numbers.get(value.op, -1))
        try:
            op = value if kind is Kind.OP else value.op
        except (AttributeError, TypeError):  # It is eager.
            return Value(Kind.INNER)
        if op not in self.op_numbers:
            return Value(Kind.INNER)
        kind = Kind.INITIALIZER if kind is Kind.OP and _initializes(op) else kind
        return Value(kind, value.name, self.op_numbers[op], (), getattr(value, "trainable", False))

    def note_attributes(self) -> None:
        """Notes what each object holds now, and what those objects hold."""
        pending = list(self._by_identity.values())
        for number, value in itertools.islice(pending, 20_000):
            if self._survey.values[number].kind in (Kind.OBJECT, Kind.MODULE):
                known = len(self._by_identity)
                held = {n: self.number(v) for n, v in list(getattr(value, "__dict__", {}).items())}
                self._survey.attributes[number] = {n: v for n, v in held.items() if v}
                pending += itertools.islice(self._by_identity.values(), known, None)


def _entries(container: Any) -> Iterator[tuple[Any, Any]]:
    """Yields keys and items without a subclass's methods, since a sparse matrix may be a dict."""
    if isinstance(container, dict):
        return iter(dict.items(container))
    base: Any = list if isinstance(container, list) else tuple
    return enumerate(base.__iter__(container))


def _initializes(op: Any) -> bool:
    if op.type == "NoOp":
        is_empty_one = op.name.rpartition("/")[2].startswith(("init", "reset"))
        return all(map(_initializes, op.control_inputs)) if op.control_inputs else is_empty_one
    if op.type.startswith("Assign"):
        return bool(op.name == f"{op.inputs[0].op.name}/Assign")
    return bool(op.type.startswith(_INITIALIZING))
