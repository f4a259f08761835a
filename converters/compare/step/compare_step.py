"""Compares the training step of anyone's saved TF1 graph with that of their port."""

import dataclasses
from typing import Any

from converters.checkpoints.catalog import read_catalog
from converters.compare.forward.compare_graph import GraphCompareOptions
from converters.compare.step.graph_steps import TOLERANCES, StepComparison, StepJudge
from converters.graphs.calls import Call, plan_calls, read_batches
from converters.graphs.recipe import oddities, recipe_of
from converters.graphs.saved import open_graph
from converters.graphs.script_steps import read_script_steps
from converters.graphs.stateful import GraphState
from converters.graphs.training import Modes, find_steps
from converters.implementations import open_checkpoint
from converters.weights.filling import is_built, require_variables
from converters.weights.user_model import load_function, load_model
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import guarded
from lockstep_common.startup import expect_any_graph

_FORWARD_ONLY = ("inputs", "training", "weights", "fetch", "ema")
_ADVICE = "Fix the model, or complete the map of `lockstep convert --write_map` and pass --map."


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepCompareOptions(GraphCompareOptions):
    loss: str = flag("", "With --graph: FILE.py:FUNCTION, which returns loss(model, batch).")
    step: str = flag(
        "", "With --graph: FILE.py:FUNCTION, your whole step(model, optimizer, batch)."
    )
    train_op: str = flag("", "The graph's op for --loss or --step. `a+b` runs two at once.")
    steps: int = flag(3, "Training steps to compare.", minimum=1)


@guarded()
def compare_step(options: StepCompareOptions) -> StepComparison:
    """Trains a saved TF1 graph and your port from one state, and explains the first difference.

    Args:
      options: The graph, the model's factory, your loss or your whole step, and the feed.

    Returns:
      One finding for each loss, gradient, setting and variable of each step, and the verdict.
    """
    _check(options)
    expect_any_graph()
    graph = open_graph(open_checkpoint(options.graph), options.tags)
    state, modes = GraphState(graph, options.tf1_python), Modes(graph)
    batches = read_batches(graph, options.feed)
    calls = _calls(options, state, modes, batches)
    step, user = calls[0].step, load_model(options.model)

    from converters.compare.forward.recording import running_eagerly
    from converters.compare.step.model_side import Batch, ModelSide, UserCode
    from converters.weights.model_layers import ModelParts
    from converters.weights.plan import make_plan

    spec = options.loss or options.step
    code = UserCode(user, load_function(spec, user), spec, bool(options.step))

    def batch_of(call: Call) -> Batch:
        return Batch(graph, step.mode.switches | call.feed, batches.keys)  # type: ignore[arg-type]

    with running_eagerly():
        if not is_built(user) or not user.input_specs():
            user.note_use(lambda: code(batch_of(calls[0])))
        parts = ModelParts(user)
        require_variables(parts, user)
        plan = make_plan(read_catalog(graph.checkpoint, graph), parts, options)
        if plan.gaps:
            raise plan.gap_error(user.origin, plan.gaps, _ADVICE)
        others = {
            v for other in find_steps(modes) for call in other.gradients.values() for v in call
        }
        others -= {variable for call in step.gradients.values() for variable in call}
        side = ModelSide(code, plan, state, step, batch_of, others)
        tolerances = TOLERANCES
        if options.is_given("tolerance"):
            wider = {"output": options.tolerance, "gradient": 2 * options.tolerance}
            tolerances = dataclasses.replace(TOLERANCES, is_chosen=True, **wider)
        found = StepJudge(state, side, tolerances).compare(calls)
    found.require_evidence(str(graph.path))
    subject = {
        "graph": str(graph.path),
        "model": options.model,
        "step" if options.step else "loss function": spec,
        "train op": step.name,
        **{f"the graph's {label}": fact for label, fact in recipe_of(step).facts()[:3]},
        "feed": batches.describe(),
        "TensorFlow of the graph": state.tensorflow,
    }
    gaps = ["your optimizer (the graph's own was applied to your gradients)"] * side.is_supplied
    gaps.append("inference mode (compare without --loss or --step for that)")
    notes = [*found.notes, *oddities([step])]
    return dataclasses.replace(found, subject=subject, gaps=[*found.gaps, *gaps], notes=notes)


def _check(options: StepCompareOptions) -> None:
    options.require("graph", "model")
    if bool(options.loss) == bool(options.step):
        raise InputError("A training step needs either --loss or --step. Give one of them.")
    if given := [name for name in _FORWARD_ONLY if options.is_given(name)]:
        raise InputError(f"--{given[0]} does not apply with --loss or --step. Drop it.")


def _calls(
    options: StepCompareOptions, state: GraphState, modes: Modes, batches: Any
) -> list[Call]:
    """Returns the calls of the one train op that the user means."""
    names = [options.train_op] if options.train_op else []
    capture = modes.graph.checkpoint.capture
    if not names and not capture:
        steps = find_steps(modes)
        names = [step.name for step in steps if step.gradients] or [step.name for step in steps]
        _require_one(modes, names)
    if capture and not names:
        script = read_script_steps(state, modes, batches, capture)
        calls = [Call(call.step, call.feed) for call in script.calls if call.step.targets]
        if script.errors and not calls:
            raise script.errors[0]
    else:
        calls = plan_calls(state, modes, batches, names, options.steps)
    calls = [call for call in calls if call.step.gradients] or calls
    _require_one(modes, list(dict.fromkeys(call.step.name for call in calls)))
    calls = [calls[index % len(calls)] for index in range(options.steps)]
    if options.loss and not calls[0].step.losses:
        raise InputError(
            f"{calls[0].step.name} does not descend one scalar loss. Pass your step as --step."
        )
    for call in calls:
        if empty := [tensor for tensor, value in call.feed.items() if value.shape[:1] == (0,)]:
            raise InputError(
                f"The feed has no rows for {empty[0]}, so it proves nothing. Add some."
            )
    return calls


def _require_one(modes: Modes, names: list[str]) -> None:
    if not names:
        raise InputError(
            f"{modes.graph.path} has no train op. Drop --loss and --step to judge the forward pass."
        )
    if names[1:]:
        raise InputError(
            f"{modes.graph.path} has the train ops {listing(names, 8)}. Choose one with --train_op."
        )
