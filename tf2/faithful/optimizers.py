"""Optimizers that run TF1's own update kernels on TF1's state, with TF1's defaults.

Keras's differ in epsilon, in initial values and in what the slots hold. These work in a
`GradientTape` loop, in `tf_keras.Model.fit` and under `tf.distribute`. A learning rate may be a
number, a Keras schedule, or a function without arguments.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import tensorflow as tf
import tf_keras


class _Tf1Optimizer(tf_keras.optimizers.legacy.Optimizer):
    _HAS_AGGREGATE_GRAD = True
    _SLOTS: ClassVar[Mapping[str, str]]
    """The suffix of each slot in a TF1 checkpoint, and its Keras initializer."""

    def __init__(self, name: str, learning_rate: Any, options: dict[str, Any], **kwargs: Any):
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", learning_rate)
        self._options = tuple(options)
        for option, value in options.items():
            setattr(self, option, value)

    def name_map(self, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
        """Creates the state for variables given by TF1 name, and returns it by TF1 name."""
        self._create_all_weights(list(variables.values()))
        return {
            f"{name}/{suffix}": self.get_slot(variable, suffix)
            for name, variable in variables.items()
            for suffix in self._SLOTS
        }

    def get_config(self) -> dict[str, Any]:
        rate = self._serialize_hyperparameter("learning_rate")
        options = {name: getattr(self, name) for name in self._options}
        return {**super().get_config(), "learning_rate": rate, **options}

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for suffix, initializer in self._SLOTS.items():
            for variable in var_list:
                self.add_slot(variable, suffix, initializer)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: Any) -> Any:
        return self._update(var, self._constants(var, apply_state), grad)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: Any
    ) -> Any:
        return self._update(var, self._constants(var, apply_state), grad, indices)

    def _constants(self, var: tf.Variable, apply_state: Any) -> dict[str, tf.Tensor]:
        key = (var.device, var.dtype.base_dtype)
        return (apply_state or {}).get(key) or self._fallback_apply_state(*key)

    def _handles(self, var: tf.Variable) -> list[tf.Tensor]:
        return [self.get_slot(var, suffix).handle for suffix in self._SLOTS]

    def _update(
        self,
        var: tf.Variable,
        constants: dict[str, tf.Tensor],
        grad: tf.Tensor,
        indices: tf.Tensor | None = None,
    ) -> Any:
        raise NotImplementedError


@tf_keras.utils.register_keras_serializable("lockstep")
class Adam(_Tf1Optimizer):
    """`tf.train.AdamOptimizer`. It stores beta's powers, which underflow to 0, and not a count."""

    _SLOTS: ClassVar[Mapping[str, str]] = {"Adam": "zeros", "Adam_1": "zeros"}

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

    def name_map(
        self, variables: Mapping[str, tf.Variable], power_suffix: str = ""
    ) -> dict[str, tf.Variable]:
        """TF1 gave the powers of a graph's second Adam the suffix `_1`, and so on."""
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

    def _update(
        self,
        var: tf.Variable,
        constants: dict[str, tf.Tensor],
        grad: tf.Tensor,
        indices: tf.Tensor | None = None,
    ) -> Any:
        if indices is not None:  # TF1's sparse Adam moved every row too.
            grad = tf.math.unsorted_segment_sum(grad, indices, tf.shape(var)[0])
        m, v = self._handles(var)
        return tf.raw_ops.ResourceApplyAdam(
            var=var.handle,
            m=m,
            v=v,
            beta1_power=constants["beta1_power"],
            beta2_power=constants["beta2_power"],
            lr=constants["lr_t"],
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            grad=grad,
        )


@tf_keras.utils.register_keras_serializable("lockstep")
class Momentum(_Tf1Optimizer):
    """`tf.train.MomentumOptimizer`. The slot sums gradients, so a new rate acts at once."""

    _SLOTS: ClassVar[Mapping[str, str]] = {"Momentum": "zeros"}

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

    def _update(
        self,
        var: tf.Variable,
        constants: dict[str, tf.Tensor],
        grad: tf.Tensor,
        indices: tf.Tensor | None = None,
    ) -> Any:
        arguments = {
            "var": var.handle,
            "accum": self._handles(var)[0],
            "lr": constants["lr_t"],
            "grad": grad,
            "momentum": self.momentum,
            "use_nesterov": self.use_nesterov,
        }
        if indices is None:
            return tf.raw_ops.ResourceApplyMomentum(**arguments)
        return tf.raw_ops.ResourceSparseApplyMomentum(**arguments, indices=indices)


@tf_keras.utils.register_keras_serializable("lockstep")
class RMSProp(_Tf1Optimizer):
    """`tf.train.RMSPropOptimizer`, uncentered. The mean square starts at 1, not at 0."""

    _SLOTS: ClassVar[Mapping[str, str]] = {"RMSProp": "ones", "RMSProp_1": "zeros"}

    def __init__(
        self,
        learning_rate: Any,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        name: str = "RMSProp",
        **kwargs: Any,
    ) -> None:
        options = {"decay": decay, "momentum": momentum, "epsilon": epsilon}
        super().__init__(name, learning_rate, options, **kwargs)

    def _update(
        self,
        var: tf.Variable,
        constants: dict[str, tf.Tensor],
        grad: tf.Tensor,
        indices: tf.Tensor | None = None,
    ) -> Any:
        mean_square, momentum = self._handles(var)
        arguments = {
            "var": var.handle,
            "ms": mean_square,
            "mom": momentum,
            "lr": constants["lr_t"],
            "rho": self.decay,
            "momentum": self.momentum,
            "epsilon": self.epsilon,
            "grad": grad,
        }
        if indices is None:
            return tf.raw_ops.ResourceApplyRMSProp(**arguments)
        return tf.raw_ops.ResourceSparseApplyRMSProp(**arguments, indices=indices)
