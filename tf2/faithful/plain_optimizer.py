"""A base for TF1's optimizers that needs no Keras. Slots are saved by the variable they serve."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from tf2.faithful.optimizer_step import Step, summed_by_row
from tf2.faithful.variables import tf_variable, variable_key

Class = TypeVar("Class")


def serializable(optimizer_class: Class) -> Class:
    """Leaves the class as it is, since only Keras keeps a register."""
    return optimizer_class


class Tf1Optimizer(tf.Module):
    """Base of the optimizers. A subclass gives `initial_slots` and `_update`."""

    def __init__(self, name: str, learning_rate: Any, options: dict[str, Any]) -> None:
        super().__init__(name)
        self.learning_rate = learning_rate
        # Past tf.Module's tracking, because a checkpoint finds slots through `get_slot`.
        self.__dict__.update(options, _slots={})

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
        """Creates the slots that these variables still lack."""
        with tf.init_scope():
            self._create_all_weights([tf_variable(variable) for variable in variables])

    def apply_gradients(self, grads_and_vars: Iterable[Any], learning_rate: Any = None) -> None:
        """Takes one step, at `learning_rate` if that is given."""
        rate = self.learning_rate if learning_rate is None else learning_rate
        rate = rate() if callable(rate) else rate
        pairs = [(grad, tf_variable(var)) for grad, var in grads_and_vars if grad is not None]
        self.create_state(var for _, var in pairs)
        shared = {var.dtype: self._constants(var.dtype) for _, var in pairs}
        for grad, var in pairs:
            rows = None
            if isinstance(grad, tf.IndexedSlices):
                grad, rows = summed_by_row(grad.values, grad.indices)
            slots = [self.get_slot(var, suffix).handle for suffix in self.initial_slots()]
            own_rate = tf.cast(tf.convert_to_tensor(rate, dtype_hint=var.dtype), var.dtype)
            self._update(Step(var, grad, rows, own_rate, slots, shared[var.dtype]))

    def add_slot(self, var: tf.Variable, slot_name: str, initializer: Callable[..., Any]) -> None:
        if (key := (variable_key(var), slot_name)) not in self._slots:
            self._slots[key] = tf.Variable(initializer(var.shape, var.dtype), trainable=False)

    def get_slot(self, var: Any, slot_name: str) -> tf.Variable:
        return self._slots[variable_key(var), slot_name]

    def get_slot_names(self) -> list[str]:
        return list(self.initial_slots())

    def _create_or_restore_slot_variable(
        self, slot_variable_position: Any, slot_name: str, variable: Any
    ) -> tf.Variable:
        """Tells `tf.train.Checkpoint` where a stored slot goes."""
        self.create_state([variable])
        return self.get_slot(variable, slot_name)

    def _create_all_weights(self, var_list: Sequence[tf.Variable]) -> None:
        self._create_slots(var_list)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for suffix, value in self.initial_slots().items():
            for variable in var_list:
                self.add_slot(variable, suffix, tf.constant_initializer(value))

    def _add_scalar(self, name: str, value: float) -> tf.Variable:
        return tf.Variable(value, trainable=False, name=name)

    def _constants(self, dtype: tf.DType) -> dict[str, tf.Tensor]:
        """Returns the values that all updates of one step share."""
        return {}

    def _update(self, step: Step) -> Any:
        raise NotImplementedError
