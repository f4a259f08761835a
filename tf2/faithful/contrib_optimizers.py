"""The variants of Adam and Momentum in `tf.contrib.opt`."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tf2.faithful.optimizer_base import Step, Tf1Optimizer, serializable
from tf2.faithful.optimizers import Adam, Momentum
from tf2.faithful.variables import variable_key


@serializable
class LazyAdam(Adam):
    """`LazyAdamOptimizer`. A sparse gradient changes only its own rows, in the slots too."""

    def _update(self, step: Step, use_nesterov: bool = False) -> Any:
        if step.indices is None:
            return super()._update(step)
        first, second = step.slots
        share, square_share = _shares(self, step.grad)
        mean = self.beta1 * step.rows(first) + share
        square = self.beta2 * step.rows(second) + square_share
        moved = step.subtract(_corrected_rate(step) * mean / (tf.sqrt(square) + self.epsilon))
        return tf.group(step.store_rows(first, mean), step.store_rows(second, square), moved)


@serializable
class Nadam(Adam):
    """`NadamOptimizer`. Unlike Keras's, it has no schedule for the momentum."""

    def _update(self, step: Step, use_nesterov: bool = True) -> Any:
        if step.indices is None:
            return super()._update(step, use_nesterov)
        # Every row of the slots decays, but only the gradient's rows of the variable move.
        first, second = (self.get_slot(step.var, suffix) for suffix in self.initial_slots())
        share, square_share = _shares(self, step.grad)
        rows = step.indices[:, tf.newaxis]
        means = tf.tensor_scatter_nd_add(first * self.beta1, rows, share)
        squares = tf.tensor_scatter_nd_add(second * self.beta2, rows, square_share)
        ahead = share + self.beta1 * tf.gather(means, step.indices)
        root = tf.sqrt(tf.gather(squares, step.indices)) + self.epsilon
        return tf.group(
            tf.raw_ops.AssignVariableOp(resource=step.slots[0], value=means),
            tf.raw_ops.AssignVariableOp(resource=step.slots[1], value=squares),
            step.subtract(_corrected_rate(step) * ahead / root),
        )


class _DecoupledDecay(Tf1Optimizer):
    """Shrinks each weight before its update. The rate does not scale the decay, as Keras's does.

    `weight_decay` is a number, a variable, a schedule, or a function without arguments.
    """

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._set_hyper("weight_decay", weight_decay)
        self._decayed: Callable[[tf.Variable], bool] = lambda _: True

    def apply_gradients(
        self,
        grads_and_vars: Iterable[Any],
        *args: Any,
        decay_var_list: Iterable[Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Applies the gradients. `decay_var_list` limits the decay to these variables."""
        chosen = {variable_key(variable) for variable in decay_var_list or ()}
        self._decayed = lambda variable: not chosen or variable_key(variable) in chosen
        return super().apply_gradients(grads_and_vars, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        decay = self._serialize_hyperparameter("weight_decay")
        return {**super().get_config(), "weight_decay": decay}

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: Any) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        decay = self._get_hyper("weight_decay")
        decay = decay(self.iterations) if callable(decay) else decay
        apply_state[var_device, var_dtype]["weight_decay"] = tf.cast(tf.identity(decay), var_dtype)

    def _update(self, step: Step, *args: Any) -> Any:
        if not self._decayed(step.var):
            return super()._update(step)
        weights = step.var if step.indices is None else step.rows(step.var.handle)
        with tf.control_dependencies([step.subtract(step.constants["weight_decay"] * weights)]):
            return super()._update(step)


@serializable
class AdamW(_DecoupledDecay, Adam):
    """`AdamWOptimizer`. It takes `weight_decay`, and then `Adam`'s arguments."""

    def initial_slots(self) -> dict[str, float]:
        return {"AdamW": 0.0, "AdamW_1": 0.0}


@serializable
class MomentumW(_DecoupledDecay, Momentum):
    """`MomentumWOptimizer`. It takes `weight_decay`, and then `Momentum`'s arguments."""

    def initial_slots(self) -> dict[str, float]:
        return {"MomentumW": 0.0}


def _shares(adam: Adam, gradient: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns what a gradient adds to each slot, with the betas rounded to its type first."""
    beta1, beta2 = (tf.cast(beta, gradient.dtype) for beta in (adam.beta1, adam.beta2))
    return (1 - beta1) * gradient, (1 - beta2) * tf.square(gradient)


def _corrected_rate(step: Step) -> tf.Tensor:
    powers = step.constants
    return step.rate * tf.sqrt(1 - powers["beta2_power"]) / (1 - powers["beta1_power"])
