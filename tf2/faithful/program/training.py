"""TF1's optimizers and averages, whose state lies among the weights under TF1's names."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from tf2.faithful import contrib_optimizers, optimizers
from tf2.faithful.optimizer_step import Step, summed_by_row
from tf2.faithful.program import groups, internals
from tf2.faithful.program.context import entered, remembered, store
from tf2.faithful.program.copying import ops_behind
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.initializers import zeros
from tf2.faithful.program.scopes import current_scope, name_scope, scope
from tf2.faithful.program.weights import name_of, variable, weight

combiners: list[Callable[[list[Any]], list[Any]]] = []
"""The last of these is given each update's gradients, so that workers can average them."""


def slot_for(primary: Any, suffix: str, first: Callable[[], Any], name: str = "") -> tf.Variable:
    """Creates a weight that belongs to another, under the first name that is free."""
    with scope(None, f"{name or name_of(primary)}/{suffix}", auxiliary_name_scope=False) as own:
        path = own.name
    with entered(scope=type(current_scope())()):
        slot = weight(path, initializer=first, trainable=False)
    if hasattr(primary, "stored_as"):  # TF1 cut at this length, even after a longer scope.
        slot.stored_as = f"{primary.stored_as}/{path[len(name_of(primary)) + 1 :]}"
    return slot


class Optimizer:
    """Base of the optimizers. A subclass gives `apply_gradients`."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        self._name = name

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        name: Any = None,
        **options: Any,
    ) -> Any:
        pairs = self.compute_gradients(loss, var_list, **options)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: Any = None,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: Any = None,
        grad_loss: Any = None,
        tape: Any = None,
    ) -> list[tuple[Any, Any]]:
        """Pairs each weight with its gradient, from the tape that recorded the loss if one did."""
        weights = groups.trainable_variables() if var_list is None else tf.nest.flatten(var_list)
        if callable(loss):
            with tf.GradientTape() as tape:
                loss = loss()
            weights = list(tape.watched_variables()) if var_list is None else weights
        with _seeing_awaited_updates():
            found = tape.gradient(loss, weights) if tape else tf.gradients(loss, weights, grad_loss)
        return list(zip(found, weights, strict=True))

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        raise NotImplementedError


@contextlib.contextmanager
def _seeing_awaited_updates() -> Iterator[None]:
    """Has a backward pass that waits for another optimizer use the weights which that one left.

    TF1 updated them in place, also under the tensors that the forward pass had read.
    """
    awaited = [] if tf.executing_eagerly() else ops_behind(internals.awaited_ops())
    writes = (op for op in awaited if op.inputs and not op.outputs)
    handles = {op.inputs[0].ref() for op in writes if op.inputs[0].dtype == tf.resource}
    graph = internals.current_graph()
    earlier = graph.get_operations() if handles else []
    reads = (op for op in earlier if op.type == "ReadVariableOp" and op.inputs[0].ref() in handles)
    again = {
        op: tf.raw_ops.ReadVariableOp(resource=op.inputs[0], dtype=op.outputs[0].dtype)
        for op in reads
    }
    yield
    for op in graph.get_operations()[len(earlier) :] if handles else ():
        for place, tensor in enumerate(list(op.inputs)):
            if tensor.op in again:
                internals.replace_input(op, place, again[tensor.op])


class _ByRule(Optimizer):
    """Applies the rule of one of `optimizers`."""

    _SLOT_NAMES: tuple[str, ...] = ()

    def __init__(self, rule: Any, learning_rate: Any, name: str, **settings: Any) -> None:
        super().__init__(False, name)
        self._lr = self._learning_rate = learning_rate
        self._new_rule = functools.partial(rule, learning_rate=0.0, **settings)
        self._slots: dict[tf.Variable, list[tf.Variable]] = {}
        self._powers: dict[str, tf.Variable] = {}

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        pairs = [(grad, var) for grad, var in grads_and_vars if grad is not None]
        pairs = combiners[-1](pairs) if combiners else pairs
        if not pairs:
            raise ValueError("No weight has a gradient.")
        rule, weights = self._new_rule(), [var for _, var in pairs]
        slots, powers = remembered("optimizer", lambda: self._state_for(rule, weights))
        self._slots, self._powers = self._slots | slots, powers
        with name_scope(name, self._name), internals.noting_effects() as updates:
            self._update(rule, pairs)
        with tf.control_dependencies(updates):
            for power, decay in zip(powers.values(), ("beta1", "beta2"), strict=False):
                updates.append(power.assign(power * getattr(rule, decay), read_value=False))
            if global_step is not None:
                updates.append(global_step.assign_add(1, read_value=False))
        return None if tf.executing_eagerly() else tf.group(updates)

    def get_slot_names(self) -> list[str]:
        return sorted(self._SLOT_NAMES)

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        return dict(zip(self._SLOT_NAMES, self._slots.get(var, ()), strict=False)).get(name)

    def variables(self) -> list[tf.Variable]:
        slots = (slot for own in self._slots.values() for slot in own)
        return sorted([*slots, *self._powers.values()], key=name_of)

    def _state_for(self, rule: Any, weights: list[tf.Variable]) -> Any:
        # An Estimator uses one optimizer for new weights in each call of `train`.
        known = store().weights
        powers = {n: own for n, own in self._powers.items() if known.get(name_of(own)) is own}
        slots = dict(self._slots)
        if isinstance(rule, optimizers.Adam) and not powers:
            firsts = {"beta1_power": rule.beta1, "beta2_power": rule.beta2}
            powers = {name: variable(first, False, name=name) for name, first in firsts.items()}
        for var in (var for var in weights if var not in slots):
            fills = (functools.partial(_filled_like, var, v) for v in rule.initial_slots().values())
            slots[var] = [slot_for(var, self._name, fill) for fill in fills]
        return slots, powers

    def _update(self, rule: Any, pairs: list[tuple[Any, tf.Variable]]) -> None:
        rate = self._lr() if callable(self._lr) else self._lr
        shared = {}
        for grad, var in pairs:
            if var.dtype not in shared:
                values = {"rate": rate, **self._powers}
                shared[var.dtype] = {n: _as(value, var.dtype) for n, value in values.items()}
            rows = None
            if isinstance(grad, tf.IndexedSlices) and type(rule) is optimizers.Adam:
                grad = tf.math.unsorted_segment_sum(grad.values, grad.indices, var.shape[0])
            elif isinstance(grad, tf.IndexedSlices) and type(rule) is optimizers.GradientDescent:
                grad, rows = grad.values, grad.indices  # TF1 rounded after each, as this does.
            elif isinstance(grad, tf.IndexedSlices):
                grad, rows = summed_by_row(grad.values, grad.indices)
            handles, constants = [slot.handle for slot in self._slots[var]], shared[var.dtype]
            step = Step(
                var, tf.convert_to_tensor(grad), rows, constants["rate"], handles, constants
            )
            rule._update(step)
            if var.constraint is not None:
                var.assign(var.constraint(var), read_value=False)


def _as(value: Any, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def _filled_like(var: tf.Variable, value: float) -> tf.Tensor:
    return tf.fill(var.shape, tf.constant(value, var.dtype))


class GradientDescent(_ByRule):
    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ):
        super().__init__(optimizers.GradientDescent, learning_rate, name)


class Momentum(_ByRule):
    _SLOT_NAMES = ("momentum",)

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        settings = {"momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(optimizers.Momentum, learning_rate, name, **settings)


class Adam(_ByRule):
    _SLOT_NAMES = ("m", "v")
    _RULE: Any = optimizers.Adam

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(self._RULE, learning_rate, name, beta1=beta1, beta2=beta2, epsilon=epsilon)


class LazyAdam(Adam):
    _RULE = contrib_optimizers.LazyAdam


class Nadam(Adam):
    _RULE = contrib_optimizers.Nadam


class RMSProp(_ByRule):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        settings = {"decay": decay, "momentum": momentum, "epsilon": epsilon, "centered": centered}
        super().__init__(optimizers.RMSProp, learning_rate, name, **settings)
        self._SLOT_NAMES = ("rms", *["mg"] * centered, "momentum")


class Adagrad(_ByRule):
    _SLOT_NAMES = ("accumulator",)

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        first = {"initial_accumulator_value": initial_accumulator_value}
        super().__init__(optimizers.Adagrad, learning_rate, name, **first)


class Adadelta(_ByRule):
    _SLOT_NAMES = ("accum", "accum_update")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(optimizers.Adadelta, learning_rate, name, rho=rho, epsilon=epsilon)


class Ftrl(_ByRule):
    _SLOT_NAMES = ("accum", "linear")

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "Ftrl", **settings: Any
    ):
        super().__init__(optimizers.Ftrl, learning_rate, name, **settings)


def debiasing_state(average: tf.Variable) -> tuple[tf.Variable, tf.Variable]:
    """Returns the biased average and the count of updates behind an average that starts at 0."""
    with scope(name_of(average)):
        biased = weight("biased", average.shape, average.dtype, zeros, trainable=False)
        return biased, weight("local_step", [], average.dtype, zeros, trainable=False)


def assign_moving_average(
    variable: tf.Variable, value: Any, decay: Any, zero_debias: bool = True, name: Any = None
) -> Any:
    share = _as(1.0 - decay, variable.dtype)
    if not zero_debias:
        return variable.assign_sub((variable - value) * share)
    biased, count = debiasing_state(variable)
    new_biased, new_count = biased.assign_sub((biased - value) * share), count.assign_add(1)
    return variable.assign(new_biased / (1 - tf.pow(1.0 - share, new_count)))


class ExponentialMovingAverage:
    """Averages of weights, which start at their values, and of tensors, which start at 0."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self.name = name
        self._averages: dict[Any, tf.Variable] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Any:
        values = groups.trainable_variables() if var_list is None else list(var_list)
        decay, updates = _as(self._decay, tf.float32), []
        if self._num_updates is not None:
            count = tf.cast(self._num_updates, tf.float32)
            decay = tf.minimum(decay, (1.0 + count) / (10.0 + count))
        for value in values:
            average = remembered("average", functools.partial(self._created, value))
            self._averages[value.ref()] = average
            is_debiased = self._zero_debias and not isinstance(value, tf.Variable)
            updates.append(assign_moving_average(average, value, decay, is_debiased))
        return None if tf.executing_eagerly() else tf.group(updates)

    def average(self, var: Any) -> tf.Variable | None:
        return self._averages.get(var.ref())

    def average_name(self, var: Any) -> str:
        average = self.average(var)
        return f"{name_of(var)}/{self.name}" if average is None else name_of(average)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, tf.Variable]:
        """Returns a map for `Checkpoints` that restores each weight from its average."""
        averaged = moving_avg_variables
        if averaged is None:
            averaged = groups.trainable_variables() + groups.moving_average_variables()
        names = {self.average_name(var): var for var in averaged}
        others = (var for var in groups.global_variables() if var not in averaged)
        return {name_of(var): var for var in others} | names

    def _created(self, value: Any) -> tf.Variable:
        if (found := self.average(value)) is not None:
            return found
        if isinstance(value, tf.Variable):
            groups.register(Keys.MOVING_AVERAGE_VARIABLES, value)
            return slot_for(value, self.name, value.read_value)
        return slot_for(value, self.name, functools.partial(tf.zeros, value.shape, value.dtype))
