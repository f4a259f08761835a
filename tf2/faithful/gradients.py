"""Ops whose gradient today is not TF1's: at exactly 0, or in the second derivative."""

from typing import Any

import tensorflow as tf


@tf.custom_gradient
def elu(x: tf.Tensor) -> Any:
    return tf.nn.elu(x), lambda gradient: tf.raw_ops.EluGrad(gradients=gradient, outputs=elu(x))


@tf.custom_gradient
def selu(x: tf.Tensor) -> Any:
    """Its slope at 0 is that on the right, and not that on the left."""
    return tf.nn.selu(x), lambda gradient: tf.raw_ops.SeluGrad(gradients=gradient, outputs=selu(x))


def xlogy(x: Any, y: Any) -> tf.Tensor:
    """Where `x` is 0, so is the gradient for it."""
    return tf.math.xlogy(tf.where(tf.equal(x, 0), tf.zeros_like(x), x), y)


@tf.custom_gradient
def determinant(x: tf.Tensor) -> Any:
    def backward(gradient: tf.Tensor) -> tf.Tensor:
        return (gradient * determinant(x))[..., None, None] * inverse(x, adjoint=True)

    return tf.linalg.det(x), backward


def inverse(x: tf.Tensor, adjoint: bool = False) -> tf.Tensor:
    """Its gradient takes no notice of `adjoint`."""
    if adjoint:
        x = tf.stop_gradient(tf.linalg.adjoint(x)) + (x - tf.stop_gradient(x))
    return tf.linalg.inv(x)
