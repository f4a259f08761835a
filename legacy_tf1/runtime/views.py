"""Stand-ins that show old code the names that it knew, and leave the real modules as they are."""

import builtins
import contextlib
import dataclasses
import functools
import importlib
import pkgutil
import sys
import warnings
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from lockstep_common.errors import suggestion

_RUNTIME = __name__.rpartition(".")[0]


class Missing(AttributeError):
    """A name that is gone, and that `lockstep run` does not supply."""


@dataclasses.dataclass(frozen=True, eq=False)
class Supply:
    """Tables of old dotted names. In a target, a leading dot stands for this package."""

    names: Mapping[str, str]
    """Where each name's value lies today, as `module:attribute`."""
    modules: Mapping[str, str]
    """The modules in which to look for the rest of a module's names, in order."""
    aliases: Mapping[str, str]
    """Other spellings of a module."""
    advice: Mapping[str, str]
    """What to use in place of a name that is missing, or of anything below it."""
    on_first_use: Mapping[str, str]
    """A function to call before a module is first used."""

    def covers(self, path: str) -> bool:
        return path in self._parents

    def find(self, path: str) -> Any:
        """Returns what an old dotted name stands for, or raises `Missing`."""
        top, *steps = path.split(".")
        found = self.view(top)
        for step in steps:
            found = getattr(found, step) if isinstance(found, View) else _member(found, step, path)
        return found

    @functools.cache  # noqa: B019  There are two supplies, and both live as long as the process.
    def view(self, path: str) -> "View":
        if path in self.aliases:
            return self.find(self.aliases[path])
        if path in self.on_first_use:
            load(self.on_first_use[path])()
        if "." not in path:
            self.sources(path)  # A library that is not installed fails at its import.
        return View(path, self)

    @functools.cache  # noqa: B019
    def sources(self, path: str) -> list[Any]:
        """Returns the real modules behind a view. By default it is the one of the same name."""
        if path in self.modules:
            return [load(target) for target in self.modules[path].split()]
        parent, _, name = path.rpartition(".")
        if not parent:
            return [importlib.import_module(path)]
        for source in self.sources(parent):
            with contextlib.suppress(Missing):
                return [_member(source, name, path)]
        return []

    def missing(self, path: str, siblings: list[str]) -> Missing:
        steps = path.split(".")
        parents = (".".join(steps[:end]) for end in range(len(steps), 0, -1))
        advice = next((f" {self.advice[p]}" for p in parents if p in self.advice), "")
        hint = "" if path in self.advice else suggestion(steps[-1], siblings, cutoff=0.85)
        return Missing(f"{_place()}{path} is not supplied by `lockstep run`.{hint or advice}")

    @functools.cached_property
    def _parents(self) -> set[str]:
        paths = [*self.modules, *self.aliases, *(name.rpartition(".")[0] for name in self.names)]
        paths += [name.rpartition(".")[0] for name in self.advice]
        split = [path.split(".") for path in paths]
        return {".".join(steps[:end]) for steps in split for end in range(1, len(steps) + 1)}


class View(ModuleType):
    """One module as old code knew it."""

    def __init__(self, path: str, supply: Supply) -> None:
        super().__init__(path)
        vars(self)["_View__supply"] = supply

    def __getattr__(self, name: str) -> Any:
        supply, path = self.__supply, f"{self.__name__}.{name}"
        if name == "__all__":
            return [found for found in dir(self) if _is_starred(self, found)]
        if path in supply.names:
            value = load(supply.names[path])
        elif supply.covers(path):
            value = supply.view(path)
        else:
            value = self.__from_sources(name, path)
        if callable(value) or isinstance(value, ModuleType):  # Data, as `sys.stdout`, may change.
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop(name, None)
        sources = self.__supply.sources(self.__name__)
        if sources:
            setattr(sources[0], name, value)
        if not sources or f"{self.__name__}.{name}" in self.__supply.names:
            vars(self)[name] = value

    def __dir__(self) -> list[str]:
        prefix = f"{self.__name__}."
        own = (name.removeprefix(prefix) for name in self.__supply.names if name.startswith(prefix))
        found = {name for source in self.__supply.sources(self.__name__) for name in dir(source)}
        return sorted(found.union(name for name in own if "." not in name))

    def __from_sources(self, name: str, path: str) -> Any:
        if path not in self.__supply.advice:
            for source in self.__supply.sources(self.__name__):
                with contextlib.suppress(Missing):
                    return _member(source, name, path)
        raise self.__supply.missing(path, [] if name.startswith("__") else dir(self))


class Absent:
    """What the import of a missing name gives. Any use of it raises `Missing`."""

    __all__: tuple[str, ...] = ()

    def __init__(self, path: str, supply: Supply) -> None:
        self.__find = functools.partial(supply.find, path)

    def __getattr__(self, name: str) -> Any:
        return self.__find()

    def __call__(self, *_: Any, **__: Any) -> Any:
        return self.__find()

    def __bool__(self) -> bool:
        return self.__find()

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (type("Absent", (), {"__new__": lambda *_, **__: self.__find()}),)


def load(target: str) -> Any:
    return pkgutil.resolve_name(_RUNTIME + target if target.startswith(".") else target)


def _member(owner: Any, name: str, path: str) -> Any:
    """Returns an attribute, or a submodule that has not been imported yet."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About names that will go, which old code cannot help.
        with contextlib.suppress(AttributeError):
            return getattr(owner, name)
        if hasattr(owner, "__path__") and not name.startswith("__"):
            try:
                return importlib.import_module(f"{owner.__name__}.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"{owner.__name__}.{name}":
                    raise
    raise Missing(f"{_place()}{path} is gone, and is not supplied by `lockstep run`.")


def _is_starred(view: View, name: str) -> bool:
    """Returns whether `from module import *` takes this name."""
    supply: Supply = vars(view)["_View__supply"]
    if f"{view.__name__}.{name}" in supply.names:
        # NumPy's star import never took its aliases of Python's own types.
        return not hasattr(builtins, name) and not name.startswith("_")
    lists = (getattr(source, "__all__", dir(source)) for source in supply.sources(view.__name__))
    return (
        not name.startswith("_") and any(name in names for names in lists) and hasattr(view, name)
    )


def _place() -> str:
    """Returns the file and the line that ask for a name."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_RUNTIME):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}: "
