"""What a graph's training ops say about its optimizers."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from converters.graphs.ops import Op
from converters.graphs.saved import SavedGraph
from converters.internals import definition_of

_APPLY = re.compile(r"(?:Resource)?(?:Sparse)?Apply(Centered)?(\w+?)(?:V2)?")
_SETTINGS = {"lr": "learning_rate", "rho": "decay"} | {
    name: name for name in ("beta1", "beta2", "epsilon", "momentum")
}
_SLOT_ORDER = ("m", "v", "ms", "mg", "mom", "accum", "accum_update", "linear")


@dataclasses.dataclass(frozen=True)
class Update:
    """One optimizer's step on one variable, with everything named as in the checkpoint."""

    kind: str
    scope: str
    """The name scope that the optimizer's ops share."""
    variable: str
    slots: tuple[str, ...]
    powers: tuple[str, ...]
    settings: dict[str, Any]
    """Those that are constants or stored variables, under the names of `tf2.faithful`."""


def updates_in(graph: SavedGraph) -> list[Update]:
    """Lists the graph's optimizer steps.

    TF1's sparse Adam is no single op, and is not among them.
    """
    return [update for op in graph.flow.ops for update in _update_of(graph, op)]


def incremented_in(graph: SavedGraph) -> set[str]:
    """Returns the stored variables that an op counts up by 1."""
    counting = (op for op in graph.flow.ops if op.type in ("AssignAdd", "AssignAddVariableOp"))
    names = (graph.stored_name(op.inputs[0]) for op in counting if graph.flow.number(op.inputs[1]))
    return {name for name in names if name}


def _update_of(graph: SavedGraph, op: Op) -> Iterator[Update]:
    match, definition = _APPLY.fullmatch(op.type), definition_of(op.type)
    if not match or definition is None:
        return
    inputs = dict(
        zip((argument.name for argument in definition.input_arg), op.inputs, strict=False)
    )
    stored = {key: name for key, tensor in inputs.items() if (name := graph.stored_name(tensor))}
    if "var" not in stored:
        return
    settings: dict[str, Any] = {}
    for key, tensor in inputs.items():
        setting = "learning_rate" if key == "alpha" else _SETTINGS.get(key)
        value = graph.flow.number(tensor) if setting else None
        if setting and key in stored and graph.checkpoint.layout[stored[key]].size == 1:
            value = float(str(np.ravel(graph.checkpoint[stored[key]])[0]))
        if setting and value is not None:
            settings[setting] = value
    if match[1]:
        settings["centered"] = True
    if op.setting("use_nesterov"):
        settings["use_nesterov"] = True
    yield Update(
        kind=match[2],
        scope=op.name.partition("/update_")[0],
        variable=stored["var"],
        slots=tuple(stored[key] for key in _SLOT_ORDER if key in stored),
        powers=tuple(stored[key] for key in ("beta1_power", "beta2_power") if key in stored),
        settings=settings,
    )
