"""Reads each `tf.gradients` call back from its ops: of what, and with respect to what."""

import dataclasses
import functools
import re
from collections.abc import Iterator

from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.ops import Op
from converters.graphs.ordering import changed_by
from converters.graphs.patterns import anything, made_by
from converters.graphs.saved import SavedGraph

_SCOPE_END = re.compile(r"_grad(_\d+)?/")
_SEED = re.compile(r"(Fill|grad_ys)(_\d+)?")
_GATHERING = op_types.JOINS | {"AddN", "Identity", "UnsortedSegmentSum"}
"""What sums the contributions to one gradient."""
_SUMS = op_types.ADDITIONS | {"AddN", "Sub"}
_COPIES = op_types.COPIES | {"Switch", "Enter"}
_MOST_CLIMBED = 64
_OVERRIDE = "_gradient_op_type"
"""The attribute that `custom_gradient` and `gradient_override_map` leave on an op."""
_TENSORFLOWS_OWN = (
    (made_by("Tanh"), {"Abs", "Exp", "Neg", "Square", "RealDiv", "Mul", "AddV2"}),
    (
        made_by("Mul", anything(), made_by("Sigmoid")),
        {"Sigmoid", "Square", "Sum", "Mul", "AddV2", "Sub", "Neg", "GreaterEqual", "SelectV2"},
    ),
)
"""TensorFlow writes the true gradients of float64 tanh and of swish itself, with these ops."""
_PLUMBING = re.compile(
    r"Const|Identity|NoOp|ControlTrigger|Enter|Switch|Stack\w*|Range|Rank|ZerosLike|Fill|Shape"
)


@dataclasses.dataclass(frozen=True)
class Derivative:
    scope: str
    """The name scope of its call."""
    of: str
    """The tensor with respect to which it is taken."""
    part: str
    """`dense`, or a sparse gradient's `values`, `indices` or `dense_shape`."""


@dataclasses.dataclass(frozen=True)
class Target:
    tensor: str
    weights: str | None
    """The call's `grad_ys`, if it had any."""


class Gradients:
    def __init__(self, graph: SavedGraph) -> None:
        self._graph, self._flow = graph, graph.flow
        self.derivative = functools.cache(self._derivative)
        self.targets = functools.cache(self._targets)
        self._scopes: dict[Op, str] = {}
        self._forward: dict[Op, Op] = {}
        self._members: dict[tuple[str, Op | None], list[Op]] = {}
        for op in (op for op in self._flow.ops if op in self._flow.gradient_ops):
            scope = max(filter(op.name.startswith, self._flow.gradient_scopes), key=len)
            self._scopes[op], forward = scope, self._named_in(op.name.removeprefix(scope))
            self._forward |= {op: forward} if forward else {}
            self._members.setdefault((scope, forward), []).append(op)

    def scope_of(self, tensor: str) -> str | None:
        """Returns the call that computes a tensor, or None for one of the forward pass."""
        return self._scopes.get(self._flow.producer(tensor))

    @functools.cached_property
    def overridden(self) -> set[Op]:
        """Returns the ops to which the author gave another gradient than a tape would take."""
        used: dict[Op, set[str]] = {op: set() for op in self._flow.ops if _OVERRIDE in op.attr}
        for op, forward in self._forward.items():
            if forward in used and not _PLUMBING.fullmatch(op.type):
                used[forward].add(op.type)

        def is_tensorflows(op: Op) -> bool:
            return op.type == "IdentityN" and any(
                pattern.match(self._flow, op.inputs[0]) is not None and used[op] <= types
                for pattern, types in _TENSORFLOWS_OWN
            )

        return {op for op in used if not is_tensorflows(op)}

    def _named_in(self, name: str) -> Op | None:
        """Returns the op whose gradient an op of this name helps to compute."""
        for end in reversed(list(_SCOPE_END.finditer(name))):
            steps = name[: end.start()].split("/")
            for candidate in ("/".join(steps[start:]) for start in range(len(steps))):
                if candidate in self._graph.nodes:
                    return self._flow.producer(candidate)
        return None

    def _derivative(self, tensor: str) -> Derivative | None:
        """Returns what a result of a call stands for, or None if that cannot be told."""
        scope, leaves = self.scope_of(tensor), list(self._contributions(tensor))
        for caller in filter(None, (self._forward[self._flow.producer(t)].caller for t in leaves)):
            # The results of an `If`'s or a `While`'s gradient are told by the variables they move.
            taken = set(filter(None, map(self._flow.variable_behind, caller.inputs)))
            moved = self._first_moved(tensor, taken)
            return Derivative(scope, moved, "dense") if scope and moved else None
        chains = [self._climbed(self._input_for(leaf)) for leaf in leaves]
        common = (t for t in (chains[0] if chains else ()) if all(t in chain for chain in chains))
        if scope is None or (of := next(common, None)) is None:
            return None
        return Derivative(scope, self._variable_instead(of, tensor), self._part(tensor, leaves))

    def _contributions(self, tensor: str) -> Iterator[str]:
        op = self._flow.producer(tensor)
        if op in self._forward:
            yield tensor
        elif op in self._scopes and op.type in _GATHERING:
            for source in op.inputs[:1] if op.type == "UnsortedSegmentSum" else op.inputs:
                yield from self._contributions(source)

    def _input_for(self, leaf: str) -> str:
        """Returns the forward op's input to whose gradient a tensor contributes."""
        op = self._flow.producer(leaf)
        forward = self._forward[op]
        inputs = [t for t in forward.inputs if self._is_float(t)] or forward.inputs[:1]
        made = self._flow.origin(leaf, frozenset({"Identity"}))
        maker = self._flow.producer(made)
        if len(inputs) == 1:
            return inputs[0]
        if self._forward.get(maker) is forward and maker.type.startswith("FusedBatchNormGrad"):
            return inputs[maker.outputs.index(made)]
        if forward.type in ("BiasAdd", "BiasAddV1"):
            return inputs[self._forward.get(maker) is forward and maker.type != "Identity"]
        if forward.type == "Sub":  # Which of its results comes first depends on the version.
            while self._forward.get(maker) is forward and maker.type in ("Reshape", "Sum"):
                maker = self._flow.producer(maker.inputs[0])
            return inputs[self._forward.get(maker) is forward and maker.type == "Neg"]
        results = [t for t in self._results(self._scopes[op], forward) if self._is_float(t)]
        if leaf in results and len(results) == len(inputs):
            return inputs[results.index(leaf)]
        shape = describe(self._graph, leaf).shape
        return next(
            (t for t in inputs[::-1] if describe(self._graph, t).shape == shape), inputs[-1]
        )

    def _results(self, scope: str, forward: Op) -> list[str]:
        members = self._members[scope, forward]
        used = {tensor for op in members for tensor in op.inputs}
        return [t for op in members if op.type != "NoOp" for t in op.outputs if t not in used]

    def _climbed(self, tensor: str) -> list[str]:
        """Lists a tensor, and those before it that may get its gradient unchanged."""
        chain = [tensor]
        for found in chain:
            op = self._flow.producer(found)
            if len(chain) < _MOST_CLIMBED and op.type in _COPIES | _SUMS:
                chain += op.inputs if op.type in _SUMS - {"Sub"} else op.inputs[:1]
        return chain

    def _variable_instead(self, of: str, gradient: str) -> str:
        """Prefers a variable that is only added to `of`, if this gradient goes to its update."""
        flow, shape = self._flow, describe(self._graph, of).shape
        behind = set(filter(None, map(flow.variable_behind, self._climbed(of))))
        fitting = {name for name in behind if describe(self._graph, f"{name}:0").shape == shape}
        return (None if flow.variable_behind(of) else self._first_moved(gradient, fitting)) or of

    def _first_moved(self, gradient: str, variables: set[str]) -> str | None:
        """Returns the one of these variables whose update is nearest to a gradient."""
        flow = self._flow
        later = [flow.producer(gradient)] if variables else []
        for op in later:
            if found := variables.intersection(changed_by(flow, op)):
                return f"{min(found)}:0"
            takers = (user for user in flow.users(op) if set(user.inputs) & set(op.outputs))
            later += [user for user in takers if user not in self._scopes and user not in later]
        return None

    def _part(self, tensor: str, leaves: list[str]) -> str:
        flow = self._flow
        maker = flow.producer(flow.origin(tensor, frozenset({"Identity"})))
        if not self._is_float(tensor):
            if maker.type == "Exit":
                siblings = self._members[self._scopes[maker], self._forward[maker]]
                first = next(op for op in siblings if op.type == "Exit")
                return "indices" if maker is first else "dense_shape"
            is_rows = maker.type in op_types.JOINS | {"Reshape"} or "indices" in maker.name
            return "indices" if is_rows else "dense_shape"
        if maker not in self._forward:
            return "values" if maker.type in op_types.JOINS else "dense"
        forward = self._forward[maker]
        members = self._members[self._scopes[maker], forward]
        if forward.type in op_types.LOOKUPS:
            return "values" if maker.type == "Reshape" else "dense"
        ends = (op for op in members if op.type == "Exit" or op.name.endswith("/indices"))
        return "values" if any(not self._is_float(op.outputs[0]) for op in ends) else "dense"

    def _targets(self, scope: str) -> list[Target]:
        """Returns what a call differentiates. The list is empty if that cannot be told."""
        loose = self._members.get((scope, None), [])
        seeds = [op for op in loose if _SEED.fullmatch(op.name.rpartition("/")[2])]
        seeds = [op for op in seeds if not any(user in seeds for user in self._flow.users(op))]
        found = [self._seeded_by(seed, scope) for seed in seeds]
        weights = [seed.inputs[0] if seed.type == "Identity" else None for seed in seeds]
        return (
            [Target(t, w) for t, w in zip(found, weights, strict=True) if t] if all(found) else []
        )

    def _seeded_by(self, seed: Op, scope: str) -> str | None:
        flow = self._flow
        if seed.type == "Fill" and (shape := flow.producer(seed.inputs[0])).type == "Shape":
            return shape.inputs[0]
        reached, firsts = [seed], dict[Op, None]()
        for op in reached:
            for user in (user for user in flow.users(op) if op.outputs[0] in user.inputs):
                if user in self._forward and self._scopes[user] == scope:
                    firsts[self._forward[user]] = None
                elif user.type in _GATHERING and self._scopes.get(user) == scope:
                    reached.append(user)
        sums = [set(self._sums_after(op, seed)) for op in firsts]
        common = sorted(set.intersection(*sums) if sums else (), key=flow.place.__getitem__)
        if not common:
            return None
        target = common[0]
        for op in common[1:]:  # A copy gives the loss its name, and a frozen penalty its value.
            others = [tensor for tensor in op.inputs if tensor != target.outputs[0]]
            if len(others) < len(op.inputs) and all(self._is_frozen(t, scope) for t in others):
                target = op if op.type != "Sub" and not op.controls else target
        return target.outputs[0]

    def _sums_after(self, op: Op, seed: Op) -> list[Op]:
        found = [op]
        for earlier in found:
            users = (u for u in self._flow.users(earlier) if earlier.outputs[0] in u.inputs)
            passing = (u for u in users if u.type in _SUMS | {"Identity"} and u not in found)
            found += [user for user in passing if self._flow.place[user] < self._flow.place[seed]]
        return found

    def _is_frozen(self, tensor: str, scope: str) -> bool:
        """Returns whether a term depends neither on the data nor on what the call trains."""
        if self._flow.is_data(tensor):
            return False
        sources = self._flow.upstream([self._flow.producer(tensor)])
        return not any((scope, u) in self._members for op in sources for u in self._flow.users(op))

    def _is_float(self, tensor: str) -> bool:
        op = self._flow.producer(tensor)
        dtype = dict(zip(op.outputs, op.types, strict=False)).get(tensor)
        is_handle = op.type == "VarHandleOp"
        return (op.setting("dtype") if is_handle else dtype) in (*op_types.FLOAT_TYPES, 8, 18)
