"""Hands a loss and its gradients to one of SciPy's optimizers, such as L-BFGS."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf2.faithful.program import groups
from tf2.faithful.program.context import not_ported
from tf2.faithful.program.parts import building
from tf2.faithful.program.steps import step_for


class ScipyOptimizer:
    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        if equalities or inequalities or var_to_bounds:
            not_ported("SciPy's optimizer has constraints or bounds.")
        self._loss = loss
        self._weights = list(groups.trainable_variables() if var_list is None else var_list)
        self.optimizer_kwargs = {"method": "L-BFGS-B"} | optimizer_kwargs
        self._steps: dict[Any, Any] = {}

    def minimize(
        self,
        fed_inputs: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
    ) -> None:
        """Searches to the end, and leaves the result in the weights."""
        import scipy.optimize

        step = self._step_with(list(fetches or ()))

        def objective(point: Any) -> tuple[Any, Any]:
            self._move_to(point)
            (loss, gradients), seen = step(**fed_inputs or {})
            if loss_callback:
                loss_callback(*seen)
            if step.is_last:
                raise InterruptedError
            return loss, _flat(gradients)

        options = {"jac": True, "callback": step_callback} | self.optimizer_kwargs
        try:
            self._move_to(scipy.optimize.minimize(objective, _flat(self._weights), **options).x)
        except InterruptedError:
            step.is_last = False

    def _step_with(self, fetches: list[Any]) -> Any:
        if (key := tuple(map(id, fetches))) not in self._steps:
            with building():
                slopes = tf.gradients(self._loss, self._weights, unconnected_gradients="zero")
                results = [[self._loss, [tf.convert_to_tensor(own) for own in slopes]], fetches]
            self._steps[key] = step_for(results, "loss_and_gradients")
        return self._steps[key]

    def _move_to(self, point: Any) -> None:
        start = 0
        for weight in self._weights:
            part = point[start : start + weight.shape.num_elements()]
            weight.assign(part.reshape(weight.shape).astype(weight.dtype.as_numpy_dtype))
            start += part.size


def _flat(arrays: Any) -> Any:
    return np.concatenate([np.ravel(np.asarray(own)) for own in arrays]).astype(np.float64)
