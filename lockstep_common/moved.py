"""Keeps the module paths and parameter names of earlier releases working."""

import functools
import importlib
import json
import sys
from collections.abc import Callable, Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Forwarder(MetaPathFinder, Loader):
    """Imports the new module in place of the old, and only when the old one is asked for."""

    def __init__(self, moves: Mapping[str, str]) -> None:
        self._moves = moves

    def find_spec(self, fullname: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in self._moves else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._moves[module.__name__])


def forward_moved_modules() -> None:
    """Makes each old path in `moved.json` import the module that holds its names today."""
    sys.meta_path.append(_Forwarder(json.loads(Path(__file__).with_suffix(".json").read_bytes())))


def also_as(**earlier_names: str) -> Callable[[Function], Function]:
    """Lets a function take each renamed parameter under its earlier name too."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **{earlier_names.get(k, k): v for k, v in keywords.items()})

        vars(call)["earlier_names"] = earlier_names
        return call

    return decorate
