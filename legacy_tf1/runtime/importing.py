"""Tells the user's code from the libraries', and gives only the former the old world."""

import builtins
import dataclasses
import functools
import os
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from legacy_tf1.runtime import rewriting
from legacy_tf1.runtime.names import supply_for
from legacy_tf1.runtime.views import Absent, Missing

_OWN_PACKAGES = ("converters", "legacy_tf1", "lockstep_common", "tf2")
_real_import = builtins.__import__


@dataclasses.dataclass(frozen=True)
class OldCode:
    """The user's program: every source file outside Python's own and the installed packages."""

    is_python_2: bool
    packages: tuple[str, ...]
    """Installed packages that count as part of it."""

    def install(self) -> None:
        _library_folders()  # It imports, so it must not first run inside an import.
        builtins.__import__ = self._import
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, OldCode)]
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def execute(self, module: ModuleType) -> None:
        """Runs a module's file in its namespace. No bytecode is written beside the file."""
        code = rewriting.compile_old(str(module.__file__), self.is_python_2)
        vars(module).update(rewriting.globals_for(self.is_python_2))
        exec(code, vars(module))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and self._owns(name, str(spec.origin)):
            spec.loader = _Loader(name, str(spec.origin), self)
        return spec

    def _owns(self, module: str, file: str | None) -> bool:
        if file is None:
            return module == "__main__"  # A notebook's cell.
        return module.partition(".")[0] in self.packages or not is_library(file)

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        if (
            level
            or fromlist == []  # From C, as by pickle, which then looks in `sys.modules`.
            or not globals
            or not self._owns(globals.get("__name__") or "", globals.get("__file__"))
        ):
            return _real_import(name, globals, locals, fromlist or (), level)
        top = name.partition(".")[0]
        if self.is_python_2 and _has_sibling(globals, top):
            return _real_import(name, globals, locals, fromlist or (), 1)
        supply = supply_for(self.is_python_2)
        if not supply.covers(top) or _is_own_module(top):
            return _real_import(name, globals, locals, fromlist or (), 0)
        caller = sys._getframe(1)
        place = caller.f_code.co_filename, caller.f_lineno
        is_optional = place in rewriting.optional_imports

        def found(path: str) -> Any:
            try:
                return supply.find(path)
            except Missing as error:
                if is_optional:
                    raise ModuleNotFoundError(str(error), name=name) from None
                return Absent(path, supply)  # Old code imports much that it never uses.

        module = found(name)
        if isinstance(module, Absent) and (*place, name) in rewriting.renaming_imports:
            for step in reversed(name.split(".")[1:]):  # Python walks down from the top.
                module = SimpleNamespace(**{step: module})
            return module
        if not fromlist:
            return found(top)
        values = {wanted: found(f"{name}.{wanted}") for wanted in fromlist if wanted != "*"}
        has_gaps = any(isinstance(value, Absent) for value in values.values())
        return SimpleNamespace(**values) if has_gaps else module


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, code: OldCode) -> None:
        super().__init__(name, path)
        self._code = code

    def exec_module(self, module: ModuleType) -> None:
        self._code.execute(module)


@functools.cache
def is_library(file: str) -> bool:
    return file.startswith("<") or os.path.realpath(file).startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    root = Path(__file__).parents[2]
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    # As `pip install --target` fills one. The script's own folder comes first on the path.
    folders += [entry for entry in sys.path[1:] if entry and any(Path(entry).glob("*.dist-info"))]
    folders += [str(root / package) for package in _OWN_PACKAGES]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


def _has_sibling(importer: Mapping[str, Any], name: str) -> bool:
    """Returns whether Python 2 would have found the module in the importer's own package."""
    if not importer.get("__package__") or "absolute_import" in importer:
        return False
    return _has_source(os.path.dirname(importer["__file__"]), name)


def _is_own_module(name: str) -> bool:
    """Returns whether the program brings a module of this name, such as its own `commands.py`."""
    return name not in sys.builtin_module_names and _has_source(sys.path[0], name)


def _has_source(folder: str, name: str) -> bool:
    path = os.path.join(folder, name)
    return os.path.isfile(f"{path}.py") or os.path.isfile(os.path.join(path, "__init__.py"))
