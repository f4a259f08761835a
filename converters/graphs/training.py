"""A graph's train ops, and for each what it differentiates, applies and writes."""

import copy
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.gradients import Gradients, Target
from converters.graphs.modes import in_mode
from converters.graphs.ops import Op, node_name
from converters.graphs.ordering import Order, changed_by, moving_difference, needed_ops
from converters.graphs.pruning import tensors_read
from converters.graphs.saved import SavedGraph
from converters.graphs.updates import Update, updates_in
from lockstep_common.errors import InputError, listing, suggestion
from lockstep_common.op_kinds import writes_a_variable

Gradient = dict[str, str]
"""The tensors of one gradient: `dense`, or `values` and `indices`."""


class Mode:
    """A graph with its mode switches set, and what is read from it once."""

    def __init__(self, whole: SavedGraph, switches: Mapping[str, bool]) -> None:
        self.whole, self.switches, self.graph = whole, dict(switches), in_mode(whole, switches)

    def with_waits(self, waits: Mapping[str, Sequence[str]]) -> "Mode":
        """Returns this mode with further control inputs, which are given by node."""
        graph_def = copy.deepcopy(self.graph.meta.graph_def)
        for node in graph_def.node:
            node.input.extend(f"^{name}" for name in dict.fromkeys(waits.get(node.name, ())))
        other = Mode(self.whole, self.switches)
        other.graph = self.graph.with_nodes(graph_def)
        return other

    @functools.cached_property
    def gradients(self) -> Gradients:
        return Gradients(self.graph)

    @functools.cached_property
    def updates(self) -> list[Update]:
        return updates_in(self.graph)


class Modes:
    """Hands out each mode of a graph once."""

    def __init__(self, graph: SavedGraph, undecided: Collection[str] = ()) -> None:
        """The `undecided` switches stay inputs of a training step, unless they are fed."""
        self.graph, self.undecided = graph, undecided
        self._made: dict[object, Mode] = {}

    def get(self, training: bool, fed: Mapping[str, object] | None = None) -> Mode:
        """Returns the mode for training or for inference, unless a fed value says otherwise."""
        switches = {
            tensor: bool((fed or {}).get(tensor, for_training == training))
            for tensor, for_training in self.graph.mode_switches.items()
            if tensor in (fed or {}) or not (training and tensor in self.undecided)
        }
        if (key := tuple(switches.items())) not in self._made:
            self._made[key] = Mode(self.graph, switches)
        return self._made[key]


@dataclasses.dataclass(eq=False)
class TrainingStep:
    """What one `Session.run` of these targets does."""

    name: str
    targets: tuple[str, ...]
    mode: Mode
    fed: Collection[str] = ()
    """The tensors that the script feeds, beyond placeholders and the outputs of pipelines."""
    fetches: tuple[str, ...] = ()
    """What else the script fetched in the same call."""
    late_reads: dict[str, str] = dataclasses.field(default_factory=dict)
    """The fetches that show a variable as the call leaves it, each with that variable."""
    order_as_built: Order | None = None
    """The graph's own order, if waits were added to settle its races as the script mostly did."""
    label: str = ""
    """What the script calls it."""
    places: list[str] = dataclasses.field(default_factory=list)
    """Where the script runs it."""

    @property
    def place(self) -> str:
        return self.places[0] if self.places else ""

    @property
    def switches(self) -> dict[str, bool]:
        """Returns the values of the mode switches that it depends on."""
        ends = [*(f"^{name}" for name in self.targets), *self.fetches]
        read = tensors_read(self.mode.whole, ends, self.fed)
        return {tensor: value for tensor, value in self.mode.switches.items() if tensor in read}

    @property
    def fetches_gradients(self) -> bool:
        flow = self.mode.graph.flow
        return any(
            self.mode.gradients.derivative(t)
            for t in self.fetches
            if flow.producer(t) in flow.gradient_ops
        )

    @functools.cached_property
    def trains(self) -> bool:
        """Returns whether it moves weights, or takes gradients into variables."""
        flow = self.mode.graph.flow
        if self.updates or not self.order.writes:
            return bool(self.updates)
        return not flow.gradient_ops.isdisjoint(needed_ops(flow, self.targets, self.fed))

    @property
    def results(self) -> list[str]:
        return list(dict.fromkeys([*(term.tensor for term in self.losses), *self.fetches]))

    @functools.cached_property
    def counters(self) -> list[str]:
        """Returns the variables that it counts up, as it does the global step."""
        flow, found = self.mode.graph.flow, []
        for write in self.other_writes():
            added = [write.inputs[-1]] if write.type.startswith("AssignAdd") else []
            source = flow.producer(write.inputs[-1])
            variables = changed_by(flow, write)
            if source.type in op_types.ADDITIONS and write.type in ("Assign", "AssignVariableOp"):
                is_own = [flow.variable_behind(source.inputs[0])] == variables
                added = source.inputs[1:] if is_own else []
            found += variables if any(flow.number(t) is not None for t in added) else []
        return found

    @functools.cached_property
    def order(self) -> Order:
        return Order(self.mode.graph.flow, [*self.targets, *self.fetches], self.fed)

    @functools.cached_property
    def updates(self) -> list[Update]:
        writes = set(self.order.writes)
        return [update for update in self.mode.updates if update.writes[-1] in writes]

    @property
    def between(self) -> list[Op]:
        """Returns the ops that lie between the gradients and the weights' new values."""
        return self._from_gradients[1]

    @functools.cached_property
    def _from_gradients(self) -> tuple[list[str], list[Op]]:
        """Returns the results of `tf.gradients` that weights move by, and the ops after them."""
        graph, flow = self.mode.graph, self.mode.graph.flow
        trainable = set(graph.collection("trainable_variables"))
        known = {write for update in self.updates for write in update.writes}
        others = [
            w for w in self.order.writes if w not in known and trainable & {*changed_by(flow, w)}
        ]
        ends = [t for u in self.updates for k, t in u.inputs.items() if k in ("grad", "indices")]
        starts = [*map(flow.producer, ends), *others]
        found = list(dict.fromkeys(starts))
        seen = set(found)
        for op in found:
            fresh = [] if op in flow.gradient_ops else map(flow.producer, op.inputs)
            new = [other for other in dict.fromkeys(fresh) if other not in seen]
            found += new
            seen.update(new)
        used = [t for t in ends if self.mode.gradients.scope_of(t)]
        tainted: dict[Op, None] = {}
        for op in sorted(seen - flow.gradient_ops, key=flow.place.__getitem__):
            results = [tensor for tensor in op.inputs if self.mode.gradients.scope_of(tensor)]
            used += results
            if results or any(flow.producer(tensor) in tainted for tensor in op.inputs):
                tainted[op] = None
        return used, list(tainted)

    @functools.cached_property
    def gradients(self) -> dict[str, dict[str, Gradient]]:
        """Returns each `tf.gradients` call that the weights move by, and its result by variable."""
        flow, calls = self.mode.graph.flow, dict[str, dict[str, Gradient]]()
        for tensor in self._from_gradients[0]:
            found = self.mode.gradients.derivative(tensor)
            if found and flow.is_fetchable(tensor) and found.part != "dense_shape":
                call = calls.setdefault(found.scope, {})
                if variable := flow.variable_behind(found.of):
                    call.setdefault(variable, {})[found.part] = tensor
        return dict(sorted(calls.items(), key=lambda item: (len(item[0]), item[0])))

    @functools.cached_property
    def losses(self) -> list[Target]:
        """Returns the terms of the one loss that the step descends, if there is one."""
        targets = [self.mode.gradients.targets(scope) for scope in self.gradients]
        terms = list(dict.fromkeys(target for call in targets for target in call))
        is_one = len({tuple(call) for call in targets}) == 1 or self.towers > 1
        return terms if is_one and all(targets) and not any(t.weights for t in terms) else []

    @property
    def write_names(self) -> set[str]:
        return {write.name for write in self.order.writes}

    @property
    def scalar_loss(self) -> str:
        """Returns the tensor that is its whole loss, or nothing if that is a sum of several."""
        terms = [term.tensor for term in self.losses]
        is_scalar = len(terms) == 1 and describe(self.mode.graph, terms[0]).shape == ()
        return terms[0] if is_scalar else ""

    @functools.cached_property
    def towers(self) -> int:
        """Returns among how many calls the gradients of the same weights are shared."""
        calls = list(self.gradients.values())
        is_shared = len(self.updates) <= len({v for call in calls for v in call})
        return len(calls) if calls and is_shared and set.intersection(*map(set, calls)) else 1

    @functools.cached_property
    def tower_share(self) -> float:
        """Returns each tower's weight: 1 where gradients are summed, and less for a mean."""
        flow = self.mode.graph.flow
        factors = (self.towers, 1 / self.towers)
        is_mean = any(
            op.type == "Mean"
            or (op.type in ("RealDiv", "Mul") and flow.number(op.inputs[1]) in factors)
            for op in self.between
        )
        return 1 / self.towers if is_mean else 1.0

    def other_writes(self) -> list[Op]:
        """Returns the writes that are no optimizer's own."""
        flow = self.mode.graph.flow
        own = {write for update in self.updates for write in update.writes}
        powers = {node for update in self.updates for node in update.power_nodes}
        writes = (write for write in self.order.writes if write not in own)
        return [write for write in writes if powers.isdisjoint(changed_by(flow, write))]


def find_steps(
    modes: Modes, names: Sequence[str] = (), fed: Collection[str] = ()
) -> list[TrainingStep]:
    """Returns the named steps, or else all that the graph offers. `a+b` runs both at once."""
    mode = modes.get(training=True)
    chosen = names or [op.name for op in _train_ops(mode.graph)]
    return [TrainingStep(name, targets_of(mode.graph, name), mode, fed) for name in chosen]


def targets_of(graph: SavedGraph, name: str) -> tuple[str, ...]:
    targets: list[str] = []
    for word in [name] if node_name(name) in graph.nodes else name.split("+"):
        found = [node_name(word)] if node_name(word) in graph.nodes else graph.collection(word)
        if not found:
            known = [op.name for op in _train_ops(graph)]
            raise InputError(
                f"{graph.path} has no op {word}.{suggestion(word, known)} "
                f"Its train ops are: {listing(known, 8) or 'none'}."
            )
        targets += found
    if not any(writes_a_variable(op.type) for op in needed_ops(graph.flow, targets, ())):
        raise InputError(f"{name} changes no variable. `lockstep inspect` lists the train ops.")
    return tuple(targets)


def writes_never_run(steps: Sequence[TrainingStep]) -> list[str]:
    """Returns the variables whose moving averages or statistics no step updates."""

    if not steps:
        return []
    graph = next((step for step in steps if step.trains), steps[0]).mode.graph
    flow = graph.flow
    written = {variable for step in steps for variable in step.order.by_variable}
    collected = needed_ops(flow, graph.collection("update_ops"), ())
    updates = (op for op in flow.ops if op in collected or moving_difference(flow, op))
    return list(
        dict.fromkeys(v for op in updates for v in changed_by(flow, op) if v not in written)
    )


def _train_ops(graph: SavedGraph) -> Iterator[Op]:
    """Yields the ops that no larger one includes, and that train or group several writes."""
    flow = graph.flow
    reach: dict[Op, int] = {}
    trains, loads, count = set(flow.gradient_ops), 0, 0
    training_writes = 0
    for op in flow.ops:
        sources = [*map(flow.producer, [*op.inputs, *op.controls])]
        if any(other in trains for other in sources[: len(op.inputs)]):
            trains.add(op)
        reach[op] = functools.reduce(int.__or__, (reach.get(other, 0) for other in sources), 0)
        if writes_a_variable(op.type):
            bit, count = 1 << count, count + 1
            reach[op] |= bit
            loads |= bit if _is_load(graph, op) else 0
            training_writes |= bit if op in trains or "Apply" in op.type else 0
    collected = [flow.producer(name) for name in graph.collection("train_op")]
    ends = [op for op in flow.ops if not flow.users(op) and not op_types.is_report(op.type)]
    by_reach: dict[int, Op] = {}
    for op in (*collected, *ends):
        is_group = op.type == "NoOp" and not reach[op] & loads
        trains_or_groups = reach[op] and (reach[op] & training_writes & ~loads or is_group)
        if trains_or_groups and not flow.is_conditional(op) and op not in flow.gradient_ops:
            by_reach.setdefault(reach[op], op)
    widest = [bits for bits in by_reach if not any(b != bits == b & bits for b in by_reach)]
    if any(bits & training_writes for bits in widest):
        yield from sorted((by_reach[bits] for bits in widest), key=flow.place.__getitem__)


def _is_load(graph: SavedGraph, write: Op) -> bool:
    """Returns whether a write gives a variable its first value, or one from a file or a feed."""
    source = graph.flow.producer(graph.flow.origin(write.inputs[-1]))
    is_first = write.name == f"{graph.flow.variable_behind(write.inputs[0])}/Assign"
    return is_first or (
        source.type.startswith(("Restore", "Placeholder")) and "Assign" in write.type
    )
