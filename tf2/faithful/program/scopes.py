"""The scopes that give weights their names in a checkpoint."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf2.faithful.program.context import current, entered, remembered, store, unique_name

AUTO_REUSE = "auto"
ONE_PART = "one part"
"""The only partitioner. A canned Estimator names each of its weights as the first of some parts."""


@dataclasses.dataclass
class Scope:
    """A prefix for the names of weights, and their defaults."""

    name: str = ""
    reuse: Any = False
    initializer: Any = None
    regularizer: Any = None
    custom_getter: Any = None
    dtype: Any = tf.float32
    constraint: Any = None
    partitioner: Any = None
    original_name_scope: str = ""

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def path_of(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


def current_scope() -> Scope:
    store().root_scope = store().root_scope or Scope()
    return current().scope or store().root_scope


@contextlib.contextmanager
def name_scope(name: Any, default_name: Any = None, values: Any = None) -> Iterator[str]:
    """Prefixes the names of summaries and of `variable`s, but not those of `weight`s."""
    name = default_name if name is None else name
    path = name[:-1] if name and name.endswith("/") else unique_name(name) if name else ""
    prefix = f"{path}/" if path else ""
    with entered(name_path=path), store().scratch.name_scope(prefix):
        yield prefix


@contextlib.contextmanager
def scope(
    name_or_scope: Any,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: Any = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[Scope]:
    """Puts the weights that the block creates under a name, or under a unique `default_name`."""
    if partitioner not in (None, ONE_PART):
        raise NotImplementedError("Weights are not partitioned. Leave `partitioner` out.")
    outer, is_reentered = current_scope(), isinstance(name_or_scope, Scope)
    if is_reentered:
        inner, label = dataclasses.replace(name_or_scope), name_or_scope.name.rpartition("/")[2]
    else:
        label = default_name if name_or_scope is None else name_or_scope
        path = outer.path_of(str(label))
        inner = dataclasses.replace(outer, name=_unused(path) if name_or_scope is None else path)
    given = {"initializer": initializer, "regularizer": regularizer, "dtype": dtype}
    given |= {"constraint": constraint, "reuse": reuse or None, "partitioner": partitioner}
    given["custom_getter"] = custom_getter and _chained(custom_getter, inner.custom_getter)
    vars(inner).update({name: value for name, value in given.items() if value is not None})
    names = name_scope(label) if label and auxiliary_name_scope else contextlib.nullcontext("")
    with names as prefix, _counted(inner.name, is_reentered), entered(scope=inner):
        if not is_reentered:
            inner.original_name_scope = prefix
        yield inner


def _unused(path: str) -> str:
    def choose() -> str:
        name, number = path, 0
        while store().opened_scopes[name]:
            number += 1
            name = f"{path}_{number}"
        return name

    return remembered(("scope", path), choose)


@contextlib.contextmanager
def _counted(path: str, is_reentered: bool) -> Iterator[None]:
    """The default names inside a scope start again when it is next opened."""
    if current().traced is not None:
        yield
        return
    opened = store().opened_scopes
    before = opened.copy() if is_reentered else None
    opened[path] += 1
    try:
        yield
    finally:
        for name in list(opened):
            if before is not None:
                opened[name] = before[name]
            elif name.startswith(f"{path}/"):
                del opened[name]


def _chained(getter: Callable[..., Any], outer: Any) -> Callable[..., Any]:
    if outer is None:
        return getter
    return lambda plain, *given, **options: getter(
        functools.partial(outer, plain), *given, **options
    )


def template(name: str, function: Any, create_scope_now_: bool = False, **fixed: Any) -> Any:
    """Returns `function` with weights of its own, which all its calls share."""
    own: list[Scope] = []

    def claim() -> Scope:
        if not own:
            with scope(None, name) as claimed:
                own.append(claimed)
        return own[0]

    def call(*arguments: Any, **options: Any) -> Any:
        with scope(remembered(("template", name), claim)):
            return function(*arguments, **fixed, **options)

    if create_scope_now_:
        claim()
    return call


@contextlib.contextmanager
def arg_scope(functions: Any, **defaults: Any) -> Iterator[dict[Any, dict[str, Any]]]:
    """Gives these functions other defaults inside the block, or enters an earlier such scope."""
    merged = dict(functions if isinstance(functions, dict) else current().defaults)
    for function in () if isinstance(functions, dict) else functions:
        merged[function] = merged.get(function, {}) | defaults
    with entered(defaults=merged):
        yield merged


def add_arg_scope(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function take its defaults from `arg_scope`."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **current().defaults.get(call, {}) | options)

    return call
