"""Writes `model.py` and `train.py`."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from converters.generate.assembly import Assembly
from converters.generate.emit.classes import Classes
from converters.generate.emit.expressions import (
    Code,
    Constants,
    call_text,
    indented,
    literal,
    prose,
)
from converters.generate.emit.files import render
from converters.generate.emit.method_text import Outline, Shared
from converters.generate.emit.places import Places
from converters.generate.emit.statements import Method
from converters.generate.ir.state import Averages, Optimizer
from converters.generate.ir.structure import Function, Leaf
from converters.generate.lifting.methods import POSITION
from converters.generate.naming import identifier, unused
from converters.generate.planning.prediction import PREDICT
from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.training import writes_never_run
from lockstep_common.checkpoints.captures import Kind
from lockstep_common.errors import listing
from lockstep_common.optimizers import slot_suffixes
from lockstep_common.processor import WIDEST_QUICK_KERNEL
from lockstep_common.tensors import Array


@dataclasses.dataclass
class Source:
    files: dict[str, str]
    constants: dict[str, Array]
    variables: dict[str, str]
    """The trainer's expression for each of the graph's variables."""
    optimizers: list[str]
    unknown_starts: list[str]
    ops: int
    raw_ops: list[str]
    """The type of each op that is written with `tf.raw_ops`."""


class SourceWriter:
    def __init__(self, assembly: Assembly, keras: int) -> None:
        self._assembly, self._graph, self._keras = assembly, assembly.task.graph, keras
        self._program = program = assembly.program
        self._places = Places(self._graph, program.model, program.trained(), keras)
        self._shared = Shared(self._places, Constants(), assembly.style.pins_shapes)
        self._initializers = assembly.initializers
        self._outlines = {function: Outline(function) for function in program.functions}
        self._attributes: list[str] = []

    def write(self) -> Source:
        assembly, shared = self._assembly, self._shared
        nodes = list(self._program.nodes())
        floats = {dtype for node in nodes for dtype in node.dtypes if "float" in dtype}
        first_values = assembly.first_values.functions
        init = list(self._own_variables())
        init += ["self._initialise()"] if first_values else []
        init += self._holders()
        if assembly.task.schedule[1:]:
            position = self._attribute(POSITION, is_reserved=True)
            init.append(f"{position} = tf.Variable(0, dtype=tf.int64, trainable=False)")
        model = Classes(shared, self._outlines, self._initializers, floats <= {"float32"}).write()
        methods = [
            line for function in self._program.functions for line in ("", *self._method(function))
        ]
        methods += self._initialise(first_values) if first_values else []
        methods += [line for item in assembly.restores.items() for line in self._restore(*item)]
        fresh_start = "\n".join(indented(self._fresh_start()))
        schedule = [
            (count, [assembly.steps[step].name for step in steps])
            for count, steps in assembly.task.schedule
        ]
        facts: dict[str, Any] = {
            "convolutions": self._convolutions(),
            "fresh_start": fresh_start,
            "schedule": schedule,
            "keras": self._keras,
            "has_constants": bool(shared.constants.stored),
            "settings": shared.constants.settings,
            "classes": "\n".join(model),
            "init": "\n".join(indented(indented(init))),
            "methods": "\n".join(indented(methods)),
            "attributes": self._attributes,
            "steps": any(step.targets for step in assembly.steps),
        }
        return Source(
            {name: render(name, **facts) for name in ("model.py", "train.py")},
            shared.constants.stored,
            {name: self._places.variable(name) for name in assembly.variables},
            [self._places.holders[o] for o in self._program.optimizers.values()],
            self._unknown_starts(),
            sum(not isinstance(node, Leaf) for node in nodes),
            sorted(node.type for node in shared.raw),
        )

    def _attribute(self, preferred: str, is_reserved: bool = False) -> str:
        taken = self._attributes if is_reserved else {*self._assembly.names, *self._attributes}
        self._attributes.append(name := unused(preferred, taken))
        return f"self.{name}"

    def _own_variables(self) -> Iterator[str]:
        held = {*self._places.of_model, *self._program.holders}
        for name in (name for name in self._assembly.variables if name not in held):
            dtype, shape = self._graph.type_of_variable(name)
            is_counter = any(name in step.counters for step in self._assembly.steps)
            is_unnamed = is_counter and name.rpartition("/")[2].startswith("Variable")
            place = self._attribute("global_step" if is_unnamed else identifier(name))
            self._places.of_trainer[name] = place
            first = self._initializers.constant_of(name)
            if first is None:  # `_initialise` assigns it.
                first = b"" if dtype == "string" else 0
            value = self._shared.constants.emit(
                np.full(shape, first, tf.as_dtype(dtype).as_numpy_dtype)
            )
            options = {"dtype": tf.as_dtype(dtype), "trainable": False}
            yield f"{place} = {call_text('tf.Variable', format(value, 'number'), **options)}"

    def _holders(self) -> Iterator[str]:
        optimizers = self._program.optimizers.values()
        for optimizer in optimizers:
            method = self._assembly.steps[optimizer.step].name
            stem = method.removeprefix("train_").removesuffix("_step")
            is_alone = len(optimizers) == 1
            place = self._attribute("optimizer" if is_alone else f"{stem}_optimizer", is_alone)
            self._places.holders[optimizer] = place
            yield from self._optimizer(optimizer, place)
        for averages in (
            averages for averages in self._program.averages.values() if averages.shadows
        ):
            self._places.holders[averages] = place = self._attribute("averages", is_reserved=True)
            yield from self._averages(averages, place)

    def _optimizer(self, optimizer: Optimizer, place: str) -> Iterator[str]:
        rate = self._program.rates.get(optimizer)
        learning_rate = Code(f"self.{rate.name}") if rate else optimizer.rate
        settings = {"learning_rate": learning_rate, **optimizer.settings}
        if optimizer.kind in ("Adagrad", "Ftrl"):
            first = self._initializers.first_number(next(iter(optimizer.slots.values()))[0])
            settings |= {} if first is None else {"initial_accumulator_value": first}
        yield f"{place} = {call_text(f'faithful.{optimizer.kind}', **settings)}"
        if slot_suffixes(optimizer.kind):
            yield f"{place}.create_state({self._places.variables({v: v for v in optimizer.slots})})"
        for variable, slots in optimizer.slots.items():
            for slot, suffix in zip(slots, slot_suffixes(optimizer.kind), strict=False):
                owner = self._places.variable(variable)
                self._places.of_trainer[slot] = f'{place}.get_slot({owner}, "{suffix}")'
        for number, power in enumerate(optimizer.powers, 1):
            self._places.of_trainer[power] = f"{place}.beta{number}_power"

    def _averages(self, averages: Averages, place: str) -> Iterator[str]:
        counter = [self._places.variable(averages.counter)] if averages.counter else []
        made = call_text("faithful.ExponentialMovingAverage", literal(averages.decay), *counter)
        yield f"{place} = {made}"
        yield f"{place}.build({self._places.variables({v: v for v in averages.shadows})})"
        for variable, shadow in averages.shadows.items():
            self._places.of_trainer[shadow] = f"{place}.average({self._places.variable(variable)})"

    def _initialise(self, functions: list[Function]) -> list[str]:
        lines = ['"""Starts the variables for whose TF1 initializers Keras has none."""']
        for function in functions:
            lines += Method(self._shared, Outline(function)).body(function.body)[0]
        return [
            "",
            "@tf.function(autograph=False)",
            "def _initialise(self) -> None:",
            *indented(lines),
        ]

    def _restore(self, name: str, kind: Kind) -> list[str]:
        lines = ["self.checkpoint.restore(str(prefix)).assert_existing_objects_matched()"]
        if kept := [v for v in self._assembly.variables if v not in kind.replaces]:
            variables = self._places.variables({variable: variable for variable in kept})
            lines = [f"with faithful.keeping_values({variables}):", *indented(lines)]
        about = f'"""Goes back to what `save` wrote, as the script does at {prose(kind.place)}."""'
        return ["", f"def {name}(self, prefix: str | Path) -> None:", *indented([about, *lines])]

    def _unknown_starts(self) -> list[str]:
        actions = self._assembly.task.set_up.actions
        loaded = {name for action in actions if isinstance(action, list) for name in action}
        return [name for name in self._assembly.first_values.unknown if name not in loaded]

    def _fresh_start(self) -> list[str]:
        """Returns the body of `start_afresh`."""
        assembly, set_up = self._assembly, self._assembly.task.set_up
        unknown = self._unknown_starts()
        obstacle = f"Python code gave {listing(unknown)} its first values" if unknown else ""
        if obstacle := obstacle or set_up.obstacle:
            return [f"sys.exit({f'No new start is ported, since {obstacle}. Write it here.'!r})"]

        def variable(name: str, owner: str = "trainer") -> str:
            return self._places.variable(name).replace("self.", f"{owner}.")

        lines = [f"{variable(name)}.assign({literal(rate)})" for name, rate in set_up.rates.items()]
        for action in set_up.actions:
            if isinstance(action, list):
                loaded = (name for name in action if name in assembly.variables)
                lines += [f"{variable(name)}.assign({variable(name, 'first')})" for name in loaded]
                continue
            function = assembly.steps[action.step]
            given = {assembly.arguments[n.name]: action.feed[n.name] for n in function.inputs()}
            lines.append(call_text(f"trainer.{function.name}", **given))
        if any(isinstance(action, list) for action in set_up.actions):
            lines.insert(
                0,
                'first = load(CHECKPOINTS / "ckpt-1")  # It has the arrays that the script loaded.',
            )
        return ["trainer = Trainer()", *lines, "return trainer"] if lines else ["return Trainer()"]

    def _convolutions(self) -> str:
        """Returns `usual` if oneDNN suits the kernels, `wide` if not, and nothing without any."""
        types = op_types.WINDOWED - op_types.POOLS
        ops = (op for step in self._assembly.steps for op in step.order.ops if op.type in types)
        shapes = [describe(self._graph, op.inputs[1]).shape or (None,) * 4 for op in ops]
        sizes = [size for shape in shapes for size in shape[:-2]]
        is_usual = all(size and size <= WIDEST_QUICK_KERNEL for size in sizes)
        return "" if not sizes else "usual" if is_usual else "wide"

    def _method(self, function: Function) -> list[str]:
        method = Method(self._shared, self._outlines[function])
        if function in self._program.rates.values():
            return [
                f"def {function.name}(self) -> tf.Tensor:",
                *indented(method.write(function.body)),
            ]
        parameters, specs = ["self"], []
        for node in function.inputs():
            name = method.parameter(node.value, self._assembly.arguments[node.name])
            default = "" if node.default is None else f" = {literal(node.default)}"
            parameters.append(f"{name}: Any{default}" if default else f"{name}: tf.Tensor")
            shape = None if node.shapes[0] is None else list(node.shapes[0])
            dtype = "" if node.dtypes == ["float32"] else f", tf.{node.dtypes[0]}"
            specs.append(f"tf.TensorSpec({shape}{dtype})")

        def returned(results: list[str]) -> str:
            pairs = zip(function.outputs.values(), results, strict=True)
            return f"{{{', '.join(f'{key!r}: {text}' for key, text in pairs)}}}"

        return [
            f"@tf.function(input_signature=[{', '.join(specs)}], autograph=False)",
            f"def {function.name}({', '.join(parameters)}) -> dict[str, tf.Tensor]:",
            *indented([*self._remarks(function), *method.write(function.body, returned)]),
        ]

    def _remarks(self, function: Function) -> Iterator[str]:
        steps = self._assembly.steps
        step = next(step for step in steps if steps[step] is function)
        if step.name != PREDICT:
            place = f", at {prose(step.place)}" if step.place else ""
            yield f'"""One run of {prose(listing(step.name.split("+"), 2))} in TF1{place}."""'
        if step.trains and step is next(iter(steps)) and (never := writes_never_run(list(steps))):
            yield f"# TF1 never ran the updates of {prose(listing(never, 1))}, nor does this."
