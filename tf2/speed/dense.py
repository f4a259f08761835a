"""A few rows times a large kernel."""

import tensorflow as tf
import tf_keras


def affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """`rows @ kernel + bias`, which oneDNN would fuse into an op that copies the kernel first."""
    return tf.transpose(tf.matmul(kernel, rows, transpose_a=True, transpose_b=True)) + bias


class Dense(tf_keras.layers.Dense):
    """For inputs `[batch, width]`. It has a bias and no activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return affine(inputs, self.kernel, self.bias)
