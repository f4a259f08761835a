"""Puts a training step into words."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from converters.graphs import op_types
from converters.graphs.ops import Op, node_name
from converters.graphs.ordering import changed_by, moving_difference, needed_ops
from converters.graphs.training import TrainingStep, writes_never_run
from converters.graphs.updates import Update
from lockstep_common.errors import listing

_SCHEDULE = re.compile(r"[A-Z]\w*Decay(Restarts)?|PiecewiseConstant")


@dataclasses.dataclass(frozen=True)
class TrainingRecipe:
    train_op: str
    loss: str
    penalties: int
    """How many regularizers' terms the loss holds."""
    variables: int
    gradients: list[str]
    """What is done to them before they are applied."""
    optimizers: list[str]
    writes: list[str]
    """Everything else that it changes."""

    def facts(self) -> list[tuple[str, str]]:
        penalties = f", with {self.penalties} penalty terms" if self.penalties else ""
        trained = "; ".join([f"of {self.variables} variables", *self.gradients])
        rows = [("loss", self.loss + penalties), ("gradients", trained)] if self.variables else []
        rows += [("optimizer", optimizer) for optimizer in self.optimizers]
        return rows + [("writes", write) for write in self.writes]


def recipe_of(step: TrainingStep) -> TrainingRecipe:
    graph = step.mode.graph
    loss = listing(target.tensor for target in step.losses) or "no single scalar"
    if step.towers > 1:
        loss = f"the {'mean' if step.tower_share < 1 else 'sum'} of the towers' {loss}"
    running = {op.name for op in step.order.ops}
    sources = graph.flow.upstream(graph.flow.producer(target.tensor) for target in step.losses)
    collected = set(graph.collection("regularization_losses"))
    penalties = [op for op in sources if op.name in collected or op.type == "L2Loss"]
    groups: dict[str, list[Update]] = {}
    for update in step.updates:
        groups.setdefault(f"{update.kind} {update.scope}", []).append(update)
    return TrainingRecipe(
        train_op=step.name,
        loss=loss,
        penalties=len([op for op in penalties if op.name in collected & running] or penalties),
        variables=len({variable for call in step.gradients.values() for variable in call}),
        gradients=list(dict.fromkeys(treatments(step))),
        optimizers=[_optimizer(step, updates) for updates in groups.values()],
        writes=list(_writes(step)),
    )


def oddities(steps: Sequence[TrainingStep]) -> Iterator[str]:
    """Describes what a reader of the script would not expect these steps to do."""
    if never := writes_never_run(steps):
        yield (
            f"No train op runs the updates of {listing(never, 3)}. If the script ran them beside "
            f"it, say so: --train_op={steps[0].name}+update_ops."
        )


def treatments(step: TrainingStep) -> Iterator[str]:
    flow = step.mode.graph.flow

    def numbers(op: Op) -> list[float]:
        return [number for number in map(flow.number, op.inputs) if number is not None]

    if step.towers > 1:
        yield f"{'averaged' if step.tower_share < 1 else 'summed'} over {step.towers} towers"
    for op in step.between:
        if "clip_by_global_norm" in op.name:
            for limit in (flow.producer(t) for t in op.inputs if op.type == "Minimum"):
                if limit.type in ("Const", "RealDiv") and len(numbers(limit)) == 2:
                    yield f"clipped to a global norm of {numbers(limit)[1]:g}"
        elif "global_norm" in op.name:
            continue
        elif "clip_by_norm" in op.name:
            if op.type in ("Mul", "Maximum") and numbers(op):
                yield f"each clipped to a norm of {numbers(op)[0]:g}"
        elif op.type in ("Minimum", "ClipByValue") and numbers(op):
            yield f"clipped to values up to {numbers(op)[-1]:g}"
        elif op.type in ("Mul", "RealDiv") and numbers(op) and step.updates and step.towers == 1:
            yield f"{'multiplied' if op.type == 'Mul' else 'divided'} by {numbers(op)[0]:g}"


def _optimizer(step: TrainingStep, updates: list[Update]) -> str:
    settings: dict[str, Any] = {}
    for update in updates:
        settings |= {"learning_rate": _rate(step, update)} | update.settings
    sparse = sum("indices" in update.inputs for update in updates)
    spelled = ", ".join(f"{name}={value}" for name, value in settings.items())
    return f"{updates[0].kind}({spelled})" + (f", sparse for {sparse}" if sparse else "")


def _rate(step: TrainingStep, update: Update) -> str:
    flow = step.mode.graph.flow
    ops = list(flow.upstream([flow.producer(update.inputs.get("learning_rate", ""))]))
    if fed := [op.outputs[0] for op in ops if op.type.startswith("Placeholder")]:
        return f"fed through {fed[0]}"
    names = (match[0] for op in ops if (match := _SCHEDULE.search(op.name)))
    counters = rate_depends_on(step, update)
    return f"{next(names, 'a schedule')} of {listing(counters) or 'constants'}"


def rate_depends_on(step: TrainingStep, update: Update) -> list[str]:
    """Returns the variables from which an optimizer's rate is computed."""
    rate = [update.inputs["learning_rate"]] if "learning_rate" in update.inputs else []
    ops = needed_ops(step.mode.graph.flow, rate, step.fed)
    return sorted(op.name for op in ops if op.type in op_types.VARIABLES)


def _writes(step: TrainingStep) -> Iterator[str]:
    flow, between = step.mode.graph.flow, set(step.between)
    kinds: dict[str, dict[str, None]] = {}
    for write in step.other_writes():
        kind = "assigned"
        if difference := moving_difference(flow, write):
            product = flow.producer(flow.origin(write.inputs[1]))
            shares = [_value(step, t) for t in product.inputs if node_name(t) != difference.name]
            is_shadow = flow.variable_behind(difference.inputs[1])
            kind = "averages of weights" if is_shadow else "moving statistics"
            kind += f" with decay {1 - shares[0]:.6g}" if shares and shares[0] is not None else ""
        elif write in between or any(flow.producer(t) in between for t in write.inputs):
            kind = "hand-written update"
        elif set(changed_by(flow, write)) <= set(step.counters):
            kind = "counters"
        elif write.type in ("Assign", "AssignVariableOp") and not flow.is_data(write.inputs[1]):
            sources = {op.name for op in flow.upstream([flow.producer(write.inputs[1])])}
            others = (sources - set(changed_by(flow, write))) & step.mode.graph.variables
            kind = "made to follow other variables" if others else kind
        kinds.setdefault(kind, {}).update(dict.fromkeys(changed_by(flow, write)))
    return (f"{kind}: {listing(variables, 2)}" for kind, variables in kinds.items())


def _value(step: TrainingStep, tensor: str) -> float | None:
    """Returns a number, or the difference of two."""
    flow = step.mode.graph.flow
    op = flow.producer(flow.origin(tensor))
    first, second = map(flow.number, op.inputs) if op.type == "Sub" else (flow.number(tensor), 0.0)
    return None if first is None or second is None else first - second
