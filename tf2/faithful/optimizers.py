"""The optimizers of `tf.train`, which make TF1's updates to TF1's state, with TF1's defaults.

Keras's differ in epsilon, in initial values and in what the slots hold. A learning rate may be a
number, a schedule, or a function without arguments.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.optimizer_base import Tf1Optimizer, serializable
from tf2.faithful.optimizer_step import Step
from tf2.faithful.variables import variable_key


@serializable
class Adam(Tf1Optimizer):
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
            self.beta1_power = self._add_scalar("beta1_power", self.beta1)
            self.beta2_power = self._add_scalar("beta2_power", self.beta2)

    def _constants(self, dtype: tf.DType) -> dict[str, tf.Tensor]:
        powers = {"beta1_power": self.beta1_power, "beta2_power": self.beta2_power}
        return {name: tf.cast(tf.identity(power), dtype) for name, power in powers.items()}

    def _update(self, step: Step, use_nesterov: bool = False) -> Any:
        step = step.densified()  # TF1's sparse Adam moved every row too.
        powers = {name: step.constants[name] for name in ("beta1_power", "beta2_power")}
        settings = {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}
        return step.apply("Adam", "m", "v", use_nesterov=use_nesterov, **settings, **powers)


@serializable
class Momentum(Tf1Optimizer):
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

    def _update(self, step: Step) -> Any:
        _, grad, indices, rate, (slot,), _ = step
        momentum, nesterov = self.momentum, self.use_nesterov
        if indices is None:
            return step.apply("Momentum", "accum", momentum=momentum, use_nesterov=nesterov)
        # The arithmetic of TF1's sparse kernel, which is slow and has one thread.
        sums = step.rows(slot) * momentum + grad
        with tf.control_dependencies([step.store_rows(slot, sums)]):  # Frees the sums' memory.
            moves = grad * rate + sums * momentum * rate if nesterov else sums * rate
        return step.subtract(moves)


@serializable
class RMSProp(Tf1Optimizer):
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

    def _update(self, step: Step) -> Any:
        if step.indices is not None:
            return self._update_rows(step)
        settings = {"rho": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        if self.centered:
            return step.apply("CenteredRMSProp", "ms", "mg", "mom", **settings)
        return step.apply("RMSProp", "ms", "mom", **settings)

    def _update_rows(self, step: Step) -> Any:
        """Does the arithmetic of TF1's sparse kernels, which have no version for a GPU."""
        decay = tf.constant(self.decay, step.grad.dtype)

        def averaged(slot: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
            return step.rows(slot) * decay + value * (1 - decay)

        rows = [averaged(step.slots[0], tf.square(step.grad))]
        spread = rows[0] + self.epsilon
        if self.centered:
            rows.append(averaged(step.slots[1], step.grad))
            spread -= tf.square(rows[1])
        move = step.rows(step.slots[-1]) * self.momentum
        move += tf.math.rsqrt(spread) * step.rate * step.grad
        return tf.group(*map(step.store_rows, step.slots, [*rows, move]), step.subtract(move))


@serializable
class Adagrad(Tf1Optimizer):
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

    def _update(self, step: Step) -> Any:
        return step.apply("Adagrad", "accum")


@serializable
class GradientDescent(Tf1Optimizer):
    """`tf.train.GradientDescentOptimizer`."""

    def __init__(self, learning_rate: Any, name: str = "GradientDescent", **kwargs: Any) -> None:
        super().__init__(name, learning_rate, {}, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {}

    def _update(self, step: Step) -> Any:
        return step.subtract(step.grad * step.rate)


@serializable
class Adadelta(Tf1Optimizer):
    """`tf.train.AdadeltaOptimizer`, whose epsilon is a tenth of Keras's."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-8,
        name: str = "Adadelta",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, learning_rate, {"rho": rho, "epsilon": epsilon}, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"Adadelta": 0.0, "Adadelta_1": 0.0}

    def _update(self, step: Step) -> Any:
        return step.apply("Adadelta", "accum", "accum_update", rho=self.rho, epsilon=self.epsilon)


@serializable
class Ftrl(Tf1Optimizer):
    """`tf.train.FtrlOptimizer`."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        name: str = "Ftrl",
        l2_shrinkage_regularization_strength: float = 0.0,
        **kwargs: Any,
    ) -> None:
        options = {
            "initial_accumulator_value": initial_accumulator_value,
            "l1_regularization_strength": l1_regularization_strength,
            "l2_regularization_strength": l2_regularization_strength,
            "l2_shrinkage_regularization_strength": l2_shrinkage_regularization_strength,
        }
        if negative := [option for option, value in options.items() if value < 0]:
            raise ValueError(f"{negative[0]} must be 0 or more, not {options[negative[0]]}.")
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power must be 0 or less, not {learning_rate_power}.")
        options["learning_rate_power"] = learning_rate_power
        super().__init__(name, learning_rate, options, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"Ftrl": self.initial_accumulator_value, "Ftrl_1": 0.0}

    def _update(self, step: Step) -> Any:
        settings = {
            "l1": self.l1_regularization_strength,
            "l2": self.l2_regularization_strength,
            "lr_power": self.learning_rate_power,
        }
        if shrinkage := self.l2_shrinkage_regularization_strength:
            return step.apply("FtrlV2", "accum", "linear", l2_shrinkage=shrinkage, **settings)
        return step.apply("Ftrl", "accum", "linear", **settings)


@serializable
class AdamWeightDecay(Tf1Optimizer):
    """BERT's optimizer: Adam without bias correction, whose decay is scaled by the rate."""

    def __init__(
        self,
        learning_rate: Any,
        weight_decay_rate: float = 0.0,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        name: str = "AdamWeightDecay",
        **kwargs: Any,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        options["weight_decay_rate"] = weight_decay_rate
        super().__init__(name, learning_rate, options, **kwargs)

    def initial_slots(self) -> dict[str, float]:
        return {"adam_m": 0.0, "adam_v": 0.0}

    def apply_gradients(
        self,
        grads_and_vars: Iterable[Any],
        *args: Any,
        decay_var_list: Iterable[Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Applies the gradients. `decay_var_list` limits the decay, as BERT spared its biases."""
        chosen = {variable_key(variable) for variable in decay_var_list or ()}
        self._is_decayed = lambda variable: not chosen or variable_key(variable) in chosen
        return super().apply_gradients(grads_and_vars, *args, **kwargs)

    def _update(self, step: Step) -> Any:
        step = step.densified()
        first, second = (self.get_slot(step.var, suffix) for suffix in self.initial_slots())
        mean = self.beta1 * first + (1 - self.beta1) * step.grad
        square = self.beta2 * second + (1 - self.beta2) * tf.square(step.grad)
        direction = mean / (tf.sqrt(square) + self.epsilon)
        if self.weight_decay_rate and self._is_decayed(step.var):
            direction += self.weight_decay_rate * step.var
        return tf.group(
            tf.raw_ops.AssignVariableOp(resource=step.slots[0], value=mean),
            tf.raw_ops.AssignVariableOp(resource=step.slots[1], value=square),
            step.subtract(step.rate * direction),
        )
