"""What a graph's training ops say about its optimizers."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.graphs.patterns import anything, made_by, number
from converters.graphs.saved import SavedGraph
from converters.graphs.written_updates import written_out_updates
from converters.internals import definition_of
from lockstep_common.optimizers import OPTIMIZERS

_APPLY = re.compile(r"(?:Resource)?(?:Sparse)?Apply(Centered)?(\w+?)(?:V2)?")
_SETTINGS = {
    "lr": "learning_rate",
    "alpha": "learning_rate",
    "lr_power": "learning_rate_power",
    **{name: f"{name}_regularization_strength" for name in ("l1", "l2", "l2_shrinkage")},
    **{name: name for name in ("beta1", "beta2", "epsilon", "momentum", "rho")},
}
_PLUMBING = op_types.PASS_THROUGH | {
    "Const",
    "Unique",
    "UnsortedSegmentSum",
    "StridedSlice",
    "Shape",
}
"""What TF1's base class puts between a gradient and the op that applies it."""
_SLOT_ORDER = tuple(dict.fromkeys(slot for spec in OPTIMIZERS.values() for slot in spec.slots))
_POWERS = ("beta1_power", "beta2_power")
_COPIES = op_types.TRANSPARENT - {"PlaceholderWithDefault"}
_L2_WITH_BETA = made_by(op_types.ADDITIONS, anything("l2"), made_by("RealDiv", number("beta")))
"""How today's `FtrlOptimizer` adds a setting that TF1's did not have."""
_UPDATE_SCOPE = re.compile("(^|/)update[_/]")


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
    nodes: dict[str, str]
    """The variable nodes of `var`, its slots and the powers, stored or not."""
    inputs: dict[str, str]
    """The tensors of `grad`, of its `indices` if it is sparse, and of each setting."""
    writes: tuple[Op, ...]

    @property
    def slot_nodes(self) -> list[str]:
        return [self.nodes[key] for key in _SLOT_ORDER if key in self.nodes]

    @property
    def power_nodes(self) -> list[str]:
        return [self.nodes[key] for key in _POWERS if key in self.nodes]


def updates_in(graph: SavedGraph) -> list[Update]:
    """Lists the graph's optimizer steps: TF1's kernels, its sparse rules, and BERT's."""
    neighbours = _by_update_scope(graph)
    found = [update for op in graph.flow.ops for update in _update_of(graph, op, neighbours)]
    for kind, tensors, writes in written_out_updates(graph.flow):
        scope = kind if kind == "AdamWeightDecay" else writes[0].name.partition("/update_")[0]
        found += _described(graph, kind, scope, tensors, writes, {})
    return found


def incremented_in(graph: SavedGraph) -> set[str]:
    """Returns the stored variables that an op counts up by 1."""
    counting = (op for op in graph.flow.ops if op.type in ("AssignAdd", "AssignAddVariableOp"))
    names = (graph.stored_name(op.inputs[0]) for op in counting if graph.flow.number(op.inputs[1]))
    return {name for name in names if name}


def sparse_adams_in(graph: SavedGraph) -> dict[str, str]:
    """Returns the variables that get the sparse update of `LazyAdam` or of `Nadam`, and which."""
    kinds = {}
    for ops in _by_update_scope(graph).values():
        changes = [(op.type.removeprefix("Resource"), _changed_by(graph, op)) for op in ops]
        writes = {op_type for op_type, name in changes if name}
        targets = [name for op_type, name in changes if name and op_type.startswith("Scatter")]
        if {"ScatterUpdate", "ScatterSub"} <= writes:
            kinds[min(targets, key=len)] = "LazyAdam"
        elif len(set(targets)) == 3 and not any(
            op_type.startswith("AssignSub") for op_type in writes
        ):
            kinds[min(targets, key=len)] = "Nadam"
    return kinds


def _by_update_scope(graph: SavedGraph) -> dict[str, list[Op]]:
    scopes: dict[str, list[Op]] = {}
    for op in graph.flow.ops:
        if _UPDATE_SCOPE.search(op.name):
            scopes.setdefault(op.name.rpartition("/")[0], []).append(op)
    return scopes


def _changed_by(graph: SavedGraph, op: Op) -> str | None:
    """Returns the stored variable that an op assigns to, other than by an optimizer's kernel."""
    is_write = op_types.stores(op.type) and op.type.startswith(
        ("Assign", "Scatter", "ResourceScatter")
    )
    return graph.stored_name(op.inputs[0]) if is_write else None


def _made_for(graph: SavedGraph, update: Op, scope: str) -> list[Op]:
    """Returns the ops of an update's own scope that compute its arguments."""
    if not _UPDATE_SCOPE.search(update.name):
        return []
    return list(graph.flow.upstream([update], lambda op: op.name.startswith(f"{scope}/")))[1:]


def _weight_decay(graph: SavedGraph, decay: Op) -> dict[str, float]:
    product = graph.flow.producer(graph.flow.origin(decay.inputs[-1]))
    for tensor in product.inputs if product.type == "Mul" else []:
        factor = graph.flow.producer(tensor)
        if (value := _setting(graph, factor.inputs[0] if factor.type == "Neg" else tensor)) and (
            graph.stored_name(tensor) != _changed_by(graph, decay)
        ):
            return {"weight_decay": abs(value)}
    return {}


def _setting(graph: SavedGraph, tensor: str) -> float | None:
    """Reads a hyperparameter that is a constant or a stored variable."""
    if graph.flow.producer(graph.flow.origin(tensor, _COPIES)).type == "PlaceholderWithDefault":
        return None  # The script may have fed another value.
    name = graph.stored_name(tensor)
    if name and graph.checkpoint.layout[name].size == 1:
        return float(str(np.ravel(graph.checkpoint[name])[0]))
    return graph.flow.number(tensor)


def _update_of(graph: SavedGraph, op: Op, neighbours: dict[str, list[Op]]) -> Iterator[Update]:
    match, definition = _APPLY.fullmatch(op.type), definition_of(op.type)
    if not match or definition is None:
        return
    inputs = dict(
        zip((argument.name for argument in definition.input_arg), op.inputs, strict=False)
    )
    names = _SETTINGS | ({"rho": "decay"} if match[2] == "RMSProp" else {})
    tensors = {names.get(key, "grad" if key == "delta" else key): t for key, t in inputs.items()}
    l2 = _SETTINGS["l2"]
    if l2 in tensors and (found := _L2_WITH_BETA.match(graph.flow, tensors[l2], through=_COPIES)):
        tensors[l2] = tensors[l2] if graph.flow.number(found["beta"]) else found["l2"]
    settings: dict[str, Any] = {"centered": True} if match[1] else {}
    kind, scope, writes = match[2], op.name.rpartition("/")[0], [op]
    if op.setting("use_nesterov") and kind == "Adam":
        kind = "Nadam"
    elif op.setting("use_nesterov"):
        settings["use_nesterov"] = True
    # A subclass shows in the further ops of its own scope, which run before the usual one.
    own = [other for other in neighbours.get(scope, []) if other is not op]
    variable = graph.stored_name(op.inputs[0])
    if decay := next((o for o in own if variable and _changed_by(graph, o) == variable), None):
        kind += "W"
        settings |= _weight_decay(graph, decay)
        writes.insert(0, decay)
    elif any(other.type not in _PLUMBING for other in _made_for(graph, op, scope)):
        kind = "LARS" if "lars" in op.name.lower() else f"a variant of {kind}"
    yield from _described(graph, kind, op.name.partition("/update_")[0], tensors, writes, settings)


def _described(
    graph: SavedGraph,
    kind: str,
    scope: str,
    tensors: dict[str, str],
    writes: list[Op],
    settings: dict[str, Any],
) -> Iterator[Update]:
    flow, states = graph.flow, ("var", *_SLOT_ORDER, *_POWERS)
    uncast = {
        k: flow.origin(tensors[k], op_types.COPIES | {"Cast"}) for k in states if k in tensors
    }
    nodes = {k: node for k, tensor in uncast.items() if (node := flow.variable_behind(tensor))}
    stored = {key: graph.storage[node].name for key, node in nodes.items() if node in graph.storage}
    inputs = {key: tensor for key, tensor in tensors.items() if key not in states}
    rows = flow.producer(inputs.get("indices", ""))
    if rows.type == "Unique" and flow.producer(inputs["grad"]).type == "UnsortedSegmentSum":
        inputs |= {"grad": flow.producer(inputs["grad"]).inputs[0], "indices": rows.inputs[0]}
    read = {k: _setting(graph, t) for k, t in inputs.items() if k not in ("grad", "indices")}
    settings = {key: value for key, value in read.items() if value is not None} | settings
    if "var" in stored:
        yield Update(
            kind=kind,
            scope=scope,
            variable=stored["var"],
            slots=tuple(stored[key] for key in _SLOT_ORDER if key in stored),
            powers=tuple(stored[key] for key in _POWERS if key in stored),
            settings={} if kind == "LARS" or "variant" in kind else settings,
            nodes=nodes,
            inputs=inputs,
            writes=tuple(writes),
        )
