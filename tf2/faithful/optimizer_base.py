"""What all TF1 optimizers share: slots under TF1's names, and a place in either Keras."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import tensorflow as tf
import tf_keras

from tf2.faithful.optimizer_step import Step, summed_by_row
from tf2.faithful.variables import tf_variable

serializable = tf_keras.utils.register_keras_serializable("lockstep")


@serializable
class _Keras3Schedule(tf_keras.optimizers.schedules.LearningRateSchedule):
    """Presents a Keras 3 schedule as one of `tf_keras`."""

    def __init__(self, schedule: Any) -> None:
        is_config = isinstance(schedule, dict)
        self.schedule = keras.optimizers.schedules.deserialize(schedule) if is_config else schedule

    def __call__(self, step: Any) -> tf.Tensor:
        return self.schedule(step)

    def get_config(self) -> dict[str, Any]:
        return {"schedule": keras.optimizers.schedules.serialize(self.schedule)}


class Tf1Optimizer(tf_keras.optimizers.legacy.Optimizer):
    """Base of the optimizers. A subclass gives `initial_slots` and `_update`."""

    _HAS_AGGREGATE_GRAD = True

    def __init__(self, name: str, learning_rate: Any, options: dict[str, Any], **kwargs: Any):
        learning_rate = kwargs.pop("lr", learning_rate)
        kwargs.pop("use_locking", None)  # It never changed a result.
        super().__init__(name, **kwargs)
        self._set_hyper("learning_rate", learning_rate)
        self._options, self._awaits_state = tuple(options), False
        for option, value in options.items():
            setattr(self, option, value)

    def name_map(self, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
        """Creates the state for variables given by TF1 name, and returns it by TF1 name."""
        self.create_state(variables.values())
        return {
            f"{name}/{suffix}": self.get_slot(variable, suffix)
            for name, variable in variables.items()
            for suffix in self.initial_slots()
        }

    def initial_slots(self) -> dict[str, float]:
        """Returns the suffix of each slot in a TF1 checkpoint, with its first value."""
        raise NotImplementedError

    def create_state(self, variables: Iterable[Any]) -> None:
        """Creates the slots that these variables still lack, also inside a `tf.function`."""
        unwrapped = [tf_variable(variable) for variable in variables]
        is_traced = tf.inside_function() and not tf.distribute.has_strategy()
        with tf.init_scope():
            if is_traced and tf.executing_eagerly():
                # Only a function's first trace may make variables. Another thread is outside it.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(self._create_all_weights, unwrapped).result()
            else:
                self._create_all_weights(unwrapped)

    def apply_gradients(self, grads_and_vars: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        pairs = list(grads_and_vars)
        trained = [variable for gradient, variable in pairs if gradient is not None]
        if self._awaits_state and self.initial_slots():
            self._awaits_state = False
            warnings.warn(
                f"This {type(self).__name__} was rebuilt from its config without its state, and "
                "starts afresh. Keep the state with tf.train.Checkpoint, or in an .h5 file.",
                stacklevel=2,
            )
        self.create_state(trained)
        applied = super().apply_gradients([(g, tf_variable(v)) for g, v in pairs], *args, **kwargs)
        for variable in trained:
            if isinstance(variable, keras.Variable) and variable.constraint is not None:
                variable.assign(variable.constraint(variable))
        return applied

    def get_slot(self, var: Any, slot_name: str) -> tf.Variable:
        return super().get_slot(tf_variable(var), slot_name)

    def get_config(self) -> dict[str, Any]:
        rate = self._serialize_hyperparameter("learning_rate")
        options = {name: getattr(self, name) for name in self._options}
        return {**super().get_config(), "learning_rate": rate, **options}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Tf1Optimizer":
        optimizer = super().from_config(config, custom_objects)
        optimizer._awaits_state = True
        return optimizer

    def set_weights(self, weights: Sequence[Any]) -> None:
        super().set_weights(weights)
        self._awaits_state = False

    def _set_hyper(self, name: str, value: Any) -> None:
        if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
            value = _Keras3Schedule(value)
        super()._set_hyper(name, tf_variable(value))

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for suffix, value in self.initial_slots().items():
            for variable in var_list:
                self.add_slot(variable, suffix, tf_keras.initializers.Constant(value))

    def _create_or_restore_slot_variable(
        self, slot_variable_position: Any, slot_name: str, variable: Any
    ) -> Any:
        self._awaits_state = False
        return super()._create_or_restore_slot_variable(
            slot_variable_position, slot_name, tf_variable(variable)
        )

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable, apply_state: Any) -> Any:
        return self._update(self._step(var, grad, None, apply_state))

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: Any = None
    ) -> Any:
        return self._update(self._step(var, *summed_by_row(grad, indices), apply_state))

    def _add_scalar(self, name: str, value: float) -> tf.Variable:
        with self._distribution_strategy_scope():
            scalar = self.add_weight(
                name,
                shape=[],
                initializer=tf_keras.initializers.Constant(value),
                trainable=False,
                aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
            )
        self._weights.append(scalar)
        return scalar

    def _prepare_local(self, var_device: str, var_dtype: tf.DType, apply_state: Any) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        apply_state[var_device, var_dtype].update(self._constants(var_dtype))

    def _constants(self, dtype: tf.DType) -> dict[str, tf.Tensor]:
        """Returns the values that all updates of one step share."""
        return {}

    def _step(self, var: tf.Variable, grad: tf.Tensor, rows: Any, apply_state: Any) -> Step:
        key = (var.device, var.dtype.base_dtype)
        constants = (apply_state or {}).get(key) or self._fallback_apply_state(*key)
        slots = [self.get_slot(var, suffix).handle for suffix in self.initial_slots()]
        return Step(var, grad, rows, constants["lr_t"], slots, constants)

    def _update(self, step: Step) -> Any:
        raise NotImplementedError
