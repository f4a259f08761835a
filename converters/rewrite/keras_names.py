"""Keeps a program's Keras as it is written, and takes its names from `tf_keras`."""

import ast
import functools
import importlib
import inspect
from typing import Any

from converters.rewrite.project import Project

_ROOTS = ("keras", "tensorflow.keras")
_OLD_API = "tf_keras.api._v1.keras"
_PIECES = "ported.faithful.keras_pieces"
_OWN = {"callbacks.TensorBoard": "TensorBoard", "backend.clear_session": "clear_session"}
_OF_GRAPHS = ("backend.get_session", "backend.set_session", "backend.get_graph", "estimator")
_ONLY_DATA = ("datasets", "preprocessing", "utils")
_OPTIMIZERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam", "Ftrl")
_RECURRENT = ("GRU", "GRUCell", "LSTM", "LSTMCell")


def is_of_keras(meant: str) -> bool:
    return any(f"{meant}.".startswith(f"{root}.") for root in _ROOTS)


def within_keras(meant: str) -> str:
    return meant.partition("keras")[2].lstrip(".")


def target_of(supply: Any, meant: str) -> str | None:
    """Returns today's dotted name for an old one, if it has one."""
    rest, steps = within_keras(meant), meant.split(".")
    family, _, name = rest.partition(".")
    if rest.startswith(_OF_GRAPHS) or meant == "keras.optimizers.Optimizer":
        return None
    if rest in _OWN:
        return f"{_PIECES}.{_OWN[rest]}"
    spelled = next((own for own in _OPTIMIZERS if name in (own, own.lower())), None)
    if family == "optimizers" and spelled:
        return f"{_PIECES if steps[0] == 'keras' else 'tf_keras.optimizers.legacy'}.{spelled}"
    if rest != "__version__" and (supplied := supply.names.get(meant)):
        return _dotted(supplied)
    for end in range(len(steps), 0, -1):
        for module in supply.modules.get(".".join(steps[:end]), "").split():
            old = ".".join([module, *steps[end:]])
            if module.startswith("."):
                return _dotted(old)
            if _found(old) is not None:
                today = old.replace(_OLD_API, "tf_keras")
                return old if _found(today) is None else today
    return None


def _dotted(target: str) -> str:
    """A module of `lockstep run` is copied into `ported/faithful`."""
    if target.startswith(".old_keras."):
        target = target.replace(".old_keras.", "ported.faithful.old_keras_")
    return target.replace(":", ".")


@functools.cache
def _found(name: str) -> Any:
    steps = name.split(".")
    for end in range(len(steps), 0, -1):
        try:
            module = importlib.import_module(".".join(steps[:end]))
            return functools.reduce(getattr, steps[end:], module)
        except ImportError:
            continue
        except AttributeError:
            return None
    return None


def changed_layer(target: str) -> tuple[Any, Any, str] | None:
    """For a layer whose defaults have changed: the old class, the new, and the old one's name."""
    module, _, name = target.rpartition(".")
    if module != "tf_keras.layers" or name not in _RECURRENT:
        return None
    old = _found(f"{_OLD_API}.layers.{name}")
    return old, _found(target), f"{old.__module__}.{name}"


def note_use(project: Project, node: ast.AST, meant: str, target: str) -> None:
    """Has the new program get what a name needs."""
    project.needs_keras_2 |= project.was_imported(project.source(node))
    if target.startswith("ported.faithful.old_keras_"):
        home = target.split(".")[2]
        project.supplied[home] = home.replace("old_keras_", ".old_keras.")
    if within_keras(meant) and not within_keras(meant).startswith(_ONLY_DATA):
        project.keras_users.add(project.source(node))


def starred_names(supply: Any, module: str, project: Project) -> list[str]:
    """Returns the names of the project that `from module import *` gives it."""
    found = _found(target_of(supply, module) or "tf_keras")
    public = {n for n, own in vars(found).items() if n[0] != "_" and not inspect.ismodule(own)}
    return sorted(public & {node.id for node in project.walk(ast.Name)})


def import_lines(bound: dict[str, str]) -> list[str]:
    """Spells the imports that give each name its target."""
    modules: dict[str, list[str]] = {}
    for name, target in bound.items():
        module, _, own = target.rpartition(".")
        modules.setdefault(module, []).append(own if own == name else f"{own} as {name}")
    return [
        f"from {module} import {', '.join(names)}" if module else f"import {names[0]}"
        for module, names in modules.items()
    ]
