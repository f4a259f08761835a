"""Optimizers that make TF1's updates to TF1's state, with TF1's defaults.

Keras's differ in epsilon, in initial values and in what the slots hold. These work in a
`GradientTape` loop, also on a Keras 3 model, in `tf_keras.Model.fit` and under `tf.distribute`.
A learning rate may be a number, a Keras schedule, or a function without arguments.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tf_keras


def tf_variable(variable: Any) -> tf.Variable:
    """Unwraps the `tf.Variable` inside a Keras 3 variable."""
    is_keras_3 = type(variable).__module__.startswith("keras.")
    return getattr(variable, "value", variable) if is_keras_3 else variable


class _Step(NamedTuple):
    """One variable's update."""

    var: tf.Variable
    grad: tf.Tensor
    indices: tf.Tensor | None
    """The rows that a sparse gradient is for, each once."""
    rate: tf.Tensor
    slots: list[tf.Tensor]
    constants: dict[str, tf.Tensor]

    def apply(self, kernel: str, *slot_names: str, **settings: Any) -> Any:
        """Runs the dense or sparse form of one of TF1's own kernels, such as `Adagrad`."""
        settings |= {"lr": self.rate, **dict(zip(slot_names, self.slots, strict=True))}
        if self.indices is not None:
            settings["indices"] = self.indices
        op = f"Resource{'' if self.indices is None else 'Sparse'}Apply{kernel}"
        return getattr(tf.raw_ops, op)(var=self.var.handle, grad=self.grad, **settings)


class _Tf1Optimizer(tf_keras.optimizers.legacy.Optimizer):
    _HAS_AGGREGATE_GRAD = True

    def __init__(self, name: str, learning_rate: Any, options: dict[str, Any], **kwargs: Any):
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", learning_rate)
        self._options = tuple(options)
        for option, value in options.items():
            setattr(self, option, value)

    def name_map(self, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
        """Creates the state for variables given by TF1 name, and returns it by TF1 name."""
        self._create_all_weights([tf_variable(variable) for variable in variables.values()])
        return {
            f"{name}/{suffix}": self.get_slot(variable, suffix)
            for name, variable in variables.items()
            for suffix in self.initial_slots()
        }

    def initial_slots(self) -> dict[str, float]:
        """Returns the suffix of each slot in a TF1 checkpoint, and the value that it starts
        with.
        """
        raise NotImplementedError

    def apply_gradients(self, grads_and_vars: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        pairs = [(gradient, tf_variable(variable)) for gradient, variable in grads_and_vars]
        return super().apply_gradients(pairs, *args, **kwargs)

    def get_slot(self, var: Any, slot_name: str) -> tf.Variable:
        return super().get_slot(tf_variable(var), slot_name)

    def get_config(self) -> dict[str, Any]:
        rate = self._serialize_hyperparameter("learning_rate")
        options = {name: getattr(self, name) for name in self._options}
        return {**super().get_config(), "learning_rate": rate, **options}

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for suffix, value in self.initial_slots().items():
            for variable in var_list:
                self.add_slot(variable, suffix, tf_keras.initializers.Constant(value))

    def _create_or_restore_slot_variable(
        self, slot_variable_position: Any, slot_name: str, variable: Any
    ) -> Any:
        return super()._create_or_restore_slot_variable(
            slot_variable_position, slot_name, tf_variable(variable)
        )

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: Any) -> Any:
        return self._update(self._step(var, grad, None, apply_state))

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: Any = None
    ) -> Any:
        """Applies a sparse gradient, summed by row.

        Keras's own copies the gradient even where no row occurs twice.
        """
        rows, places = tf.unique(indices)
        by_row = tf.cond(
            tf.size(rows) == tf.size(indices),
            lambda: grad,
            lambda: tf.math.unsorted_segment_sum(grad, places, tf.size(rows)),
        )
        return self._update(self._step(var, by_row, rows, apply_state))

    def _step(self, var: tf.Variable, grad: tf.Tensor, rows: Any, apply_state: Any) -> _Step:
        key = (var.device, var.dtype.base_dtype)
        constants = (apply_state or {}).get(key) or self._fallback_apply_state(*key)
        slots = [self.get_slot(var, suffix).handle for suffix in self.initial_slots()]
        return _Step(var, grad, rows, constants["lr_t"], slots, constants)

    def _update(self, step: _Step) -> Any:
        raise NotImplementedError


@tf_keras.utils.register_keras_serializable("lockstep")
class Adam(_Tf1Optimizer):
    """`tf.train.AdamOptimizer`. It stores beta's powers, which underflow to 0, and not a count."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str = "Adam",
        **kwargs: Any,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(name, learning_rate, options, **kwargs)
        self.beta1_power: tf.Variable = None
        self.beta2_power: tf.Variable = None

    def initial_slots(self) -> dict[str, float]:
        return {"Adam": 0.0, "Adam_1": 0.0}

    def name_map(
        self, variables: Mapping[str, tf.Variable], power_suffix: str = ""
    ) -> dict[str, tf.Variable]:
        """Creates the slots and the powers, and returns them by TF1 name.

        TF1 gave the powers of a graph's second Adam the suffix `_1`, and so on.
        """
        return {
            **super().name_map(variables),
            f"beta1_power{power_suffix}": self.beta1_power,
            f"beta2_power{power_suffix}": self.beta2_power,
        }

    def apply_gradients(self, grads_and_vars: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        applied = super().apply_gradients(grads_and_vars, *args, **kwargs)
        self.beta1_power.assign(self.beta1_power * self.beta1)
        self.beta2_power.assign(self.beta2_power * self.beta2)
        return applied

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        super()._create_slots(var_list)
        if self.beta1_power is None:
            self.beta1_power = self._add_power("beta1_power", self.beta1)
            self.beta2_power = self._add_power("beta2_power", self.beta2)

    def _add_power(self, name: str, beta: float) -> tf.Variable:
        with self._distribution_strategy_scope():
            power = self.add_weight(
                name,
                shape=[],
                initializer=tf_keras.initializers.Constant(beta),
                trainable=False,
                aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
            )
        self._weights.append(power)
        return power

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: Any) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        apply_state[var_device, var_dtype].update(
            beta1_power=tf.cast(tf.identity(self.beta1_power), var_dtype),
            beta2_power=tf.cast(tf.identity(self.beta2_power), var_dtype),
        )

    def _update(self, step: _Step) -> Any:
        if step.indices is not None:  # TF1's sparse Adam moved every row too.
            dense = tf.math.unsorted_segment_sum(step.grad, step.indices, tf.shape(step.var)[0])
            step = step._replace(grad=dense, indices=None)
        powers = {name: step.constants[name] for name in ("beta1_power", "beta2_power")}
        betas = {"beta1": self.beta1, "beta2": self.beta2}
        return step.apply("Adam", "m", "v", epsilon=self.epsilon, **betas, **powers)


@tf_keras.utils.register_keras_serializable("lockstep")
class Momentum(_Tf1Optimizer):
    """`tf.train.MomentumOptimizer`. The slot sums gradients, so a new rate acts at once."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float,
        use_nesterov: bool = False,
        name: str = "Momentum",
        **kwargs: Any,
    ) -> None:
        options = {"momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(name, learning_rate, options, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"Momentum": 0.0}

    def _update(self, step: _Step) -> Any:
        var, grad, indices, rate, (slot,), _ = step
        momentum, nesterov = self.momentum, self.use_nesterov
        if indices is None:
            return step.apply("Momentum", "accum", momentum=momentum, use_nesterov=nesterov)
        # The arithmetic of TF1's sparse kernel, which is slow and has one thread.
        sums = tf.raw_ops.ResourceGather(resource=slot, indices=indices, dtype=grad.dtype)
        sums = sums * momentum + grad
        stored = tf.raw_ops.ResourceScatterUpdate(resource=slot, indices=indices, updates=sums)
        with tf.control_dependencies([stored]):  # The product can then reuse the sums' memory.
            moves = grad * rate + sums * momentum * rate if nesterov else sums * rate
        return tf.raw_ops.ResourceScatterSub(resource=var.handle, indices=indices, updates=moves)


@tf_keras.utils.register_keras_serializable("lockstep")
class RMSProp(_Tf1Optimizer):
    """`tf.train.RMSPropOptimizer`. The mean square starts at 1, not at 0."""

    def __init__(
        self,
        learning_rate: Any,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        name: str = "RMSProp",
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        options = {"decay": decay, "momentum": momentum, "epsilon": epsilon, "centered": centered}
        super().__init__(name, learning_rate, options, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"RMSProp": 1.0, "RMSProp_1": 0.0} | ({"RMSProp_2": 0.0} if self.centered else {})

    def _update(self, step: _Step) -> Any:
        settings = {"rho": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        if self.centered:
            return step.apply("CenteredRMSProp", "ms", "mg", "mom", **settings)
        return step.apply("RMSProp", "ms", "mom", **settings)


@tf_keras.utils.register_keras_serializable("lockstep")
class Adagrad(_Tf1Optimizer):
    """`tf.train.AdagradOptimizer`, which adds no epsilon to the root of its sum."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        name: str = "Adagrad",
        **kwargs: Any,
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(
                f"initial_accumulator_value must be positive, not {initial_accumulator_value}."
            )
        options = {"initial_accumulator_value": initial_accumulator_value}
        super().__init__(name, learning_rate, options, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"Adagrad": self.initial_accumulator_value}

    def _update(self, step: _Step) -> Any:
        return step.apply("Adagrad", "accum")
