"""`tf.contrib.opt.ScipyOptimizerInterface`, with which physics-informed networks run L-BFGS."""

from typing import Any

import numpy as np
import scipy.optimize
import tensorflow.compat.v1 as tf


class ScipyOptimizerInterface:
    is_stopped = False
    """A recording sets it, to end the search where it is."""

    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self._variables = list(tf.trainable_variables() if var_list is None else var_list)
        self._loss = self._with_gradient(loss)
        kinds = (("eq", equalities or ()), ("ineq", inequalities or ()))
        self._constraints = [(kind, self._with_gradient(t)) for kind, terms in kinds for t in terms]
        self.optimizer_kwargs = {"method": "L-BFGS-B"} | optimizer_kwargs
        if var_to_bounds is not None:
            limits = [var_to_bounds.get(v, (-np.inf, np.inf)) for v in self._variables]
            sides = (self._joined(side) for side in zip(*limits, strict=True))
            self.optimizer_kwargs["bounds"] = list(zip(*sides, strict=True))

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
        **run_kwargs: Any,
    ) -> None:
        """Runs SciPy's optimizer to its end, and leaves the result in the variables."""
        session = session or tf.get_default_session()

        def at(point: Any, tensors: Any) -> Any:
            values = dict(zip(self._variables, self._parted(point), strict=True))
            return session.run(tensors, values | (feed_dict or {}), **run_kwargs)

        def objective(point: Any) -> tuple[Any, Any]:
            (loss, gradients), seen = at(point, (self._loss, list(fetches or ())))
            if loss_callback:
                loss_callback(*seen)
            if self.is_stopped:
                raise InterruptedError(point)
            return loss, self._joined(gradients)

        constraints = [
            {
                "type": kind,
                "fun": lambda point, term=term: at(point, term),
                "jac": lambda point, slopes=slopes: self._joined(at(point, slopes)),
            }
            for kind, (term, slopes) in self._constraints
        ]
        start = self._joined(session.run(self._variables))
        options = {"jac": True, "callback": step_callback, "constraints": constraints}
        try:
            end = scipy.optimize.minimize(objective, start, **options, **self.optimizer_kwargs).x
        except InterruptedError as stop:
            end, self.is_stopped = stop.args[0], False
        for variable, value in zip(self._variables, self._parted(end), strict=True):
            variable.load(value, session)

    def _with_gradient(self, term: Any) -> tuple[Any, list[Any]]:
        slopes = tf.gradients(term, self._variables, unconnected_gradients="zero")
        return term, [tf.convert_to_tensor(slope) for slope in slopes]

    def _joined(self, values: Any) -> Any:
        pairs = zip(values, self._variables, strict=True)
        parts = [np.broadcast_to(value, v.shape.as_list()).ravel() for value, v in pairs]
        return np.concatenate(parts).astype(np.float64)

    def _parted(self, point: Any) -> list[Any]:
        ends = np.cumsum([variable.shape.num_elements() for variable in self._variables])
        pairs = zip(np.split(point, ends[:-1]), self._variables, strict=True)
        return [part.reshape(variable.shape.as_list()) for part, variable in pairs]
