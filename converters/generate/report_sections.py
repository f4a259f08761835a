"""Says what a port does, what it keeps on purpose, and what is left to its user."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from converters.compare.findings import Comparison, Section
from converters.generate.assembly import Assembly
from converters.generate.emit.expressions import prose
from converters.generate.emit.files import render
from converters.generate.emit.trainer import Source
from converters.generate.ir.nodes import Dropout, LayerCall, is_random
from converters.generate.ir.structure import Function, Node
from converters.generate.port_file import Names
from converters.graphs import op_types
from converters.graphs.calls import is_foreign
from converters.graphs.endpoints import Endpoint
from converters.graphs.recipe import oddities, recipe_of
from lockstep_common.errors import listing

BY_HAND = "Left to do by hand"


def sections_of(
    assembly: Assembly, source: Source, names: Names, remarks: Sequence[str]
) -> list[Section]:
    """`remarks` are further things that the user should know of."""
    recipes = [
        (function.name, *fact)
        for step, function in assembly.steps.items()
        if step.targets
        for fact in [("train op", step.name), *recipe_of(step).facts()]
    ]
    variables = [(v.stored_as or node, v.attribute) for node, v in names.variables.items()]
    return [
        Section("The training recipe", recipes, ("method", "part", "in the graph")),
        Section("Kept on purpose", [(text,) for text in _kept(assembly)]),
        Section(BY_HAND, [(text,) for text in _by_hand(assembly, source)]),
        Section(
            "Good to know",
            [(text,) for text in (*_switches(assembly), *_facts(source, names), *remarks)],
        ),
        Section(
            "Old names and new", [*assembly.arguments.items(), *variables], ("TF1", "TF2"), True
        ),
    ]


def readme(assembly: Assembly, keras: int, found: Comparison) -> str:
    def inputs(function: Function) -> list[tuple[str, str, str]]:
        ends = (Endpoint(n.name, n.dtypes[0], n.shapes[0], "") for n in function.inputs())
        return [(assembly.arguments[e.tensor], e.type_and_shape(), prose(e.tensor)) for e in ends]

    checkpoint = assembly.task.graph.checkpoint
    script, *_ = (checkpoint.capture and checkpoint.capture.command) or [checkpoint.prefix.name]
    return render(
        "README.md",
        source=prose(Path(str(script)).name),
        verdict=found.word,
        omissions=found.omissions,
        has_schedule=bool(assembly.task.schedule),
        keras=keras,
        methods=[
            {"name": f.name, "inputs": inputs(f), "outputs": f.outputs.values()}
            for f in assembly.steps.values()
        ],
        inputs={
            row[0]: row for function in assembly.steps.values() for row in inputs(function)
        }.values(),
        has_steps=any(step.targets for step in assembly.steps),
        sections=[section for section in found.sections if not section.headers],
    )


def _kept(assembly: Assembly) -> Iterator[str]:
    yield from oddities([step for step in assembly.steps if step.targets])
    served = assembly.program.predict.body.nodes() if assembly.program.predict else []
    if any(isinstance(node, LayerCall) and node.training for node in served):
        yield "predict normalises by its batch, because the graph has no inference mode for that."
    if any(is_random(node) and not _can_be_off(node) for node in served):
        yield "predict draws random numbers, as the graph did for these outputs."
    if (predict := assembly.task.predict) and predict.order.writes:
        yield f"predict changes {listing(predict.order.by_variable, 3)}, as the graph did."
    if assembly.untaped:
        yield (
            f"{listing(sorted(assembly.untaped))} is written out op by op, since a tape gives "
            "other numbers. That happens where a script overrides a gradient, or takes it after a "
            "write to weights that the forward pass had already used."
        )
    kinds = dict.fromkeys(optimizer.kind for optimizer in assembly.program.optimizers.values())
    if kinds.keys() - {"GradientDescent"}:
        yield f"{listing(kinds)}: TF1's update rule and state, which differ from Keras's."


def _can_be_off(node: Node) -> bool:
    return isinstance(node, Dropout) and (node.training is False or not node.inputs[1].is_fixed)


def _by_hand(assembly: Assembly, source: Source) -> Iterator[str]:
    flow = assembly.task.graph.flow
    makers = {name: flow.producer(tensor) for tensor, name in assembly.arguments.items()}
    if piped := [
        n for n, op in makers.items() if op.type in op_types.READERS or "Parse" in op.type
    ]:
        yield f"The input pipeline is cut off. Your data loader must give {listing(piped, 8)}."
    if foreign := [name for name, op in makers.items() if is_foreign(op)]:
        yield f"Python, a table or a custom op made {listing(foreign, 8)}. Compute them yourself."
    if any(step.targets for step in assembly.steps) and not assembly.task.graph.checkpoint.capture:
        yield (
            "A graph holds nothing of what its script did between steps: loading data, evaluation, "
            "summaries, and values that it assigned, such as a learning rate for each epoch."
        )
    if source.unknown_starts:
        names = listing(source.unknown_starts)
        yield f"In a new Trainer, {names} start at 0. Give them their values."


def _switches(assembly: Assembly) -> Iterator[str]:
    for tensor in assembly.task.graph.mode_switches:
        values = [
            f"{step.switches[tensor]} in {function.name}"
            for step, function in assembly.steps.items()
            if tensor in step.switches
        ]
        if values:
            yield f"{tensor} switches dropout or batch statistics, and is {', '.join(values)}."


def _facts(source: Source, names: Names) -> Iterator[str]:
    if fresh := [node for node, variable in names.variables.items() if not variable.stored_as]:
        yield f"The old checkpoint lacks {listing(fresh)}, so these start as TF1 started them."
    if names.left_behind:
        yield f"The code has no use for {listing(names.left_behind)}, kept for the way back."
    if source.raw_ops:
        yield f"{listing(dict.fromkeys(source.raw_ops))}: written with tf.raw_ops."
