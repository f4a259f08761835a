"""Show a checkpoint's weights, optimizer state, step and program, and what looks wrong.

Usage: lockstep inspect CHECKPOINT

CHECKPOINT is anyone's: a prefix, one of its files, its folder, a TF1 SavedModel, a frozen graph
or a capture. With a graph, it also prints what each train op does.
"""

import dataclasses

from converters.checkpoints.inspection import Inspection, inspect
from converters.commands.results import counted
from lockstep_common import cli, console
from lockstep_common.checkpoints.roles import Role
from lockstep_common.cli.options import flag, spell
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import TensorInfo


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options(OutputOptions):
    slots: bool = flag(False, "List each optimizer slot too.")


def main(arguments: list[str]) -> None:
    line = cli.parse(arguments, __doc__, _Options)
    (path,), options = line.expect("CHECKPOINT"), line.options(_Options)
    found = inspect(path)
    if options.json:
        console.say_json(dataclasses.asdict(found))
        return
    rows = [
        (tensor.name, TensorInfo(tensor.shape, tensor.dtype), tensor.role)
        for tensor in found.tensors
        if options.slots or tensor.role != Role.SLOT.value
    ]
    console.say(console.table(rows, ("tensor", "type and shape", "role")) + "\n")
    console.say(console.table(_facts(found)))
    for recipe in found.training:
        console.say("\n" + console.table([("train op", recipe.train_op), *recipe.facts()]))
    for warning in found.warnings:
        console.say(f"Warning: {warning}")


def _facts(found: Inspection) -> list[tuple[str, str]]:
    step = found.step_source if found.step is None else f"{found.step} ({found.step_source})"
    facts = [
        ("checkpoint", found.checkpoint),
        ("kind", "TF1, name-based" if found.kind == "tf1" else "TF2, object-based"),
        ("program", found.program or "none that Lockstep knows"),
        ("step", step),
        ("optimizer", ", ".join(found.optimizers) or "no state stored"),
    ]
    if found.graph:
        facts.insert(2, ("graph", found.graph))
    if not found.program:
        for entry in found.optimizer_details:
            settings = [f"{name}={value}" for name, value in entry.settings.items()]
            facts.append(
                (f"  {entry.label}", ", ".join([counted(entry.variables, "variable"), *settings]))
            )
    if found.settings.get("fix"):
        facts.append(("fixes", spell(found.settings["fix"])))
    for role in Role:
        sizes = [TensorInfo(t.shape).size for t in found.tensors if t.role == role.value]
        if sizes:
            amounts = f"{counted(len(sizes), 'tensor')}, {counted(sum(sizes), 'value')}"
            facts.append((f"{role.value}s", amounts))
    return facts
