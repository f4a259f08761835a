"""One variable's update, as the rule of an optimizer sees it."""

from typing import Any, NamedTuple

import tensorflow as tf


class Step(NamedTuple):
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

    def densified(self) -> "Step":
        if self.indices is None:
            return self
        dense = tf.math.unsorted_segment_sum(self.grad, self.indices, tf.shape(self.var)[0])
        return self._replace(grad=dense, indices=None)

    def rows(self, handle: tf.Tensor) -> tf.Tensor:
        """Reads the rows of a variable or slot that the sparse gradient is for."""
        return tf.raw_ops.ResourceGather(
            resource=handle, indices=self.indices, dtype=self.grad.dtype
        )

    def store_rows(self, handle: tf.Tensor, rows: tf.Tensor) -> Any:
        return tf.raw_ops.ResourceScatterUpdate(resource=handle, indices=self.indices, updates=rows)

    def subtract(self, moves: tf.Tensor) -> Any:
        """Subtracts from the variable, or from its rows if the gradient is sparse."""
        handle = self.var.handle
        if self.indices is None:
            return tf.raw_ops.AssignSubVariableOp(resource=handle, value=moves)
        return tf.raw_ops.ResourceScatterSub(resource=handle, indices=self.indices, updates=moves)


def summed_by_row(grad: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a sparse gradient's values and rows, in which each row occurs once.

    Keras's own copies the gradient even where no row occurs twice.
    """
    rows, places = tf.unique(indices)
    by_row = tf.cond(
        tf.size(rows) == tf.size(indices),
        lambda: grad,
        lambda: tf.math.unsorted_segment_sum(grad, places, tf.size(rows)),
    )
    return by_row, rows
