"""The optimizers of `tf.contrib.opt`."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


class DecoupledWeightDecayExtension:
    """Shrinks each variable before its update, by a factor that the learning rate leaves alone."""

    def __init__(self, weight_decay: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight_decay, self._decayed = weight_decay, set[str]()

    def minimize(self, *arguments: Any, decay_var_list: Any = None, **options: Any) -> Any:
        self._decayed = {variable.name for variable in decay_var_list or ()}
        return super().minimize(*arguments, **options)  # type: ignore[misc]

    def apply_gradients(self, *arguments: Any, decay_var_list: Any = None, **options: Any) -> Any:
        # As in 1.15, this forgets the list that `minimize` was given.
        self._decayed = {variable.name for variable in decay_var_list or ()}
        return super().apply_gradients(*arguments, **options)  # type: ignore[misc]

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._after_decay("_apply_dense", var, None, grad, var)

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        return self._after_decay("_resource_apply_dense", var, None, grad, var)

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        return self._after_decay("_apply_sparse", var, grad.indices, grad, var)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        return self._after_decay("_resource_apply_sparse", var, indices, grad, var, indices)

    def _after_decay(self, method: str, variable: Any, rows: Any, *arguments: Any) -> Any:
        rate = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        if self._decayed and variable.name not in self._decayed:
            decay = tf.no_op()
        elif rows is None:
            decay = variable.assign_sub(rate * variable)
        else:
            decay = tf.scatter_add(variable, rows, -rate * tf.gather(variable, rows))
        with tf.control_dependencies([decay]):
            return getattr(super(), method)(*arguments)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    def initialize(self: Any, weight_decay: Any, *arguments: Any, **options: Any) -> None:
        base_optimizer.__init__(self, *arguments, **options)  # type: ignore[misc]
        self._weight_decay, self._decayed = weight_decay, set()

    bases = (DecoupledWeightDecayExtension, base_optimizer)
    return type(f"{base_optimizer.__name__}WithDecay", bases, {"__init__": initialize})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        settings = {"learning_rate": learning_rate, "beta1": beta1, "beta2": beta2}
        super().__init__(
            weight_decay, **settings, epsilon=epsilon, use_locking=use_locking, name=name
        )


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        settings = {
            "learning_rate": learning_rate,
            "momentum": momentum,
            "use_nesterov": use_nesterov,
        }
        super().__init__(weight_decay, **settings, use_locking=use_locking, name=name)


class _AdamVariant(tf.train.AdamOptimizer):
    def _settings_for(self, variable: Any) -> list[Any]:
        """Returns both powers, the rate, both betas and epsilon."""
        settings = (self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)
        return [
            tf.cast(x, variable.dtype.base_dtype)
            for x in (*self._get_beta_accumulators(), *settings)
        ]

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        first_power, second_power, rate, beta1, beta2, epsilon = self._settings_for(var)
        mean = self._averaged(self.get_slot(var, "m"), indices, grad, beta1)
        square = self._averaged(self.get_slot(var, "v"), indices, tf.square(grad), beta2)
        rate *= tf.sqrt(1 - second_power) / (1 - first_power)
        change = rate * self._direction(mean, grad, beta1) / (tf.sqrt(square) + epsilon)
        return tf.group(tf.scatter_sub(var, indices, change))


class LazyAdamOptimizer(_AdamVariant):
    """Adam that leaves the moments of rows without a gradient as they are."""

    def _averaged(self, slot: Any, rows: Any, value: Any, beta: Any) -> Any:
        new = beta * tf.gather(slot, rows) + (1 - beta) * value
        with tf.control_dependencies([tf.scatter_update(slot, rows, new)]):
            return tf.identity(new)

    def _direction(self, mean: Any, gradient: Any, beta: Any) -> Any:
        return mean


class NadamOptimizer(_AdamVariant):
    """Adam with Nesterov's look ahead."""

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._fused(tf.raw_ops.ApplyAdam, grad, var, lambda variable: variable)

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        return self._fused(
            tf.raw_ops.ResourceApplyAdam, grad, var, lambda variable: variable.handle
        )

    def _fused(self, op: Any, gradient: Any, variable: Any, reach: Callable[[Any], Any]) -> Any:
        names = ("beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon")
        settings = dict(zip(names, self._settings_for(variable), strict=True))
        slots = {name: reach(self.get_slot(variable, name)) for name in "mv"}
        return op(var=reach(variable), **slots, **settings, grad=gradient, use_nesterov=True)

    def _averaged(self, slot: Any, rows: Any, value: Any, beta: Any) -> Any:
        with tf.control_dependencies([tf.assign(slot, slot * beta)]):
            added = tf.scatter_add(slot, rows, (1 - beta) * value)
        with tf.control_dependencies([added]):
            return tf.gather(slot, rows)

    def _direction(self, mean: Any, gradient: Any, beta: Any) -> Any:
        return (1 - beta) * gradient + beta * mean


class MovingAverageOptimizer(tf.train.Optimizer):
    """Keeps an average of each variable that another optimizer updates."""

    def __init__(
        self,
        opt: Any,
        average_decay: float = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        self._inner, self._is_sequential = opt, sequential_update
        self._averages = tf.train.ExponentialMovingAverage(average_decay, num_updates)
        self._swapped: dict[str, Any] = {}

    def compute_gradients(self, *arguments: Any, **options: Any) -> Any:
        return self._inner.compute_gradients(*arguments, **options)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        pairs = list(grads_and_vars)
        update = self._inner.apply_gradients(pairs, global_step, name)
        variables = [variable for gradient, variable in pairs if gradient is not None]
        with tf.control_dependencies([update] if self._is_sequential else []):
            averaging = self._averages.apply(variables)
        for variable in variables:
            average = self._averages.average(variable)
            self._swapped |= {variable.op.name: average, average.op.name: variable}
        return tf.group(update, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Any:
        """Returns a Saver that stores each average under its variable's name, and the reverse."""
        if not self._swapped:
            raise RuntimeError("Call apply_gradients or minimize before swapping_saver.")
        variables = tf.global_variables() if var_list is None else var_list
        named = variables if isinstance(variables, dict) else {v.op.name: v for v in variables}
        swapped = {key: self._swapped.get(v.op.name, v) for key, v in named.items()}
        return tf.train.Saver(swapped, name=name, **kwargs)
