"""The head with its additive angular margin."""

from __future__ import annotations

import math
from typing import Any

from legacy_tf1.compat import tf


def arcface_loss(
    embedding: tf.Tensor,
    labels: tf.Tensor,
    out_num: int,
    w_init: Any = None,
    s: float = 64.0,
    m: float = 0.5,
) -> tf.Tensor:
    """Returns the logits `[batch, out_num]`, despite its name.

    `s` is their scale and `m` the margin.
    """
    with tf.variable_scope("arcface_loss"):
        weights = tf.get_variable(
            "embedding_weights", [embedding.shape.as_list()[-1], out_num], initializer=w_init
        )
        embedding = embedding / tf.norm(embedding, axis=1, keepdims=True)
        weights = weights / tf.norm(weights, axis=0, keepdims=True)
        cos_t = tf.matmul(embedding, weights, name="cos_t")
        # As in the original: taken for every class, and with a NaN gradient where cos_t is ±1.
        sin_t = tf.sqrt(1.0 - tf.square(cos_t), name="sin_t")
        cos_mt = s * (cos_t * math.cos(m) - sin_t * math.sin(m))
        past_pi = s * (cos_t - m * math.sin(m))
        with_margin = tf.where(cos_t > math.cos(math.pi - m), cos_mt, past_pi)
        mask = tf.one_hot(labels, out_num)
        return tf.add(s * cos_t * (1.0 - mask), with_margin * mask, name="arcface_loss_output")
