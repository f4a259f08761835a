"""Where the weights live, and what the code that creates them has around it."""

import collections
import contextlib
import dataclasses
import functools
import shlex
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NoReturn, TypeVar

import tensorflow as tf
from absl import flags

Result = TypeVar("Result")


class Store:
    """One set of weights by name. A program has one, unless it starts afresh or keeps two apart."""

    def __init__(self) -> None:
        self.weights: dict[str, tf.Variable] = {}
        self.collections: dict[str, list[Any]] = collections.defaultdict(list)
        self.opened_scopes: collections.Counter[str] = collections.Counter()
        self.unused: set[str] = set()
        """The weights that still have their first values."""
        self.root_scope: Any = None
        self.symbols: dict[int, tuple[Any, Any]] = {}
        """Each input's spec or watched weight, by its identity, and its tensor in `scratch`."""
        self.tables: list[Any] = []
        self.datasets: list[Any] = []
        """Those that are being read. Each owns the Python functions that it calls."""

    @functools.cached_property
    def scratch(self) -> tf.Graph:
        """Where `build` traces a function. It hands out unique names, and nothing in it runs."""
        with tf.init_scope():
            return tf.function(lambda: None, autograph=False).get_concrete_function().graph

    @contextlib.contextmanager
    def as_default(self) -> Iterator["Store"]:
        is_other = self is not store()
        with entered(**(vars(Context(self)) if is_other else {})):
            yield self


@dataclasses.dataclass
class Memory:
    """What a function was told in its first run, in order. It is told the same in each trace."""

    answers: dict[Hashable, list[Any]] = dataclasses.field(default_factory=dict)
    asked: collections.Counter[Hashable] | None = None
    """None in the first run."""


@dataclasses.dataclass(frozen=True)
class Context:
    store: Store | None = None
    scope: Any = None
    name_path: str = ""
    defaults: dict[Any, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """What `arg_scope` gives each function."""
    memory: Memory | None = None
    traced: dict[Any, Any] | None = None
    """In a step, what this trace has found so far, such as the value of a collection's entry."""


class _Local(threading.local):
    context = Context()


_local, _default_store = _Local(), Store()


def current() -> Context:
    return _local.context


def store() -> Store:
    return current().store or _default_store


def start_afresh() -> None:
    """Forgets the weights and the names so far. Objects that exist keep theirs."""
    global _default_store
    _default_store = Store()


@contextlib.contextmanager
def entered(**changes: Any) -> Iterator[None]:
    before = _local.context
    _local.context = dataclasses.replace(before, **changes)
    try:
        yield
    finally:
        _local.context = before


def is_retracing() -> bool:
    memory = current().memory
    return memory is not None and memory.asked is not None


def remembered(question: Hashable, answer: Callable[[], Result]) -> Result:
    """Returns `answer()`, or in a later trace of a function what that gave at the same point."""
    memory = current().memory
    if memory is None:
        return answer()
    answers = memory.answers.setdefault(question, [])
    if memory.asked is None:
        with entered(memory=None):
            answers.append(answer())
        return answers[-1]
    memory.asked[question] += 1
    if memory.asked[question] > len(answers):
        not_ported(f"A step asks for {question}, which the network was built without.")
    return answers[memory.asked[question] - 1]


def unique_name(name: str) -> str:
    """Returns `name` under the current name scope, with `_1` or the like if that is taken."""

    def reserve() -> str:
        scratch = store().scratch
        with scratch.name_scope(f"{path}/" if path else None):
            return scratch.unique_name(name)

    path = current().name_path
    return remembered(("name", path, name), reserve)


def not_ported(what: str) -> NoReturn:
    """Stops with status 2 where the program leaves what was migrated."""
    script = shlex.join([sys.argv[0].rpartition("/")[2], *sys.argv[1:]])
    mend = f"lockstep migrate --also={shlex.quote(script)} ..."
    print(f"Error: {what} To port it, run this in the old project: {mend}", file=sys.stderr)
    sys.exit(2)


def known_flags(argv: list[str]) -> list[str]:
    """Parses absl's flags for `app.run`, and lets unknown ones through as TF1 did."""
    return flags.FLAGS(argv, known_only=True)
