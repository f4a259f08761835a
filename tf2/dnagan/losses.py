"""The loss terms of `dnagan`, each summed over the attributes."""

from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf

from tf2.training.distribution import batch_mean

PerAttribute = Sequence[Mapping[str, tf.Tensor]]
"""For each attribute, a batch of images or of the critic's scores by kind of image."""


def critic_losses(scores: PerAttribute) -> dict[str, tf.Tensor]:
    having = _total(s["Bx"] - s["Ax"] for s in scores)
    lacking = _total(s["Ae"] - s["Be"] for s in scores)
    return {"d_loss_x": having, "d_loss_e": lacking, "d_loss": having + lacking}


def generator_losses(
    images: PerAttribute, scores: PerAttribute, decay: tf.Tensor
) -> dict[str, tf.Tensor]:
    terms = {
        "cycle_A": _total(tf.abs(i["Ax"] - i["Ax2"]) for i in images) / 255,
        "cycle_B": _total(tf.abs(i["Be"] - i["Be2"]) for i in images) / 255,
        "adversarial_Bx": -_total(s["Bx"] for s in scores),
        "adversarial_Ae": -_total(s["Ae"] for s in scores),
    }
    total = tf.add_n(list(terms.values()))
    return terms | {"g_loss_nodecay": total, "g_loss_decay": decay, "g_loss": total + decay}


def weight_penalty(kernels: Iterable[tf.Variable], weight_decay: float) -> tf.Tensor:
    return weight_decay * tf.add_n([tf.reduce_mean(tf.square(kernel)) / 2 for kernel in kernels])


def score_table(scores: PerAttribute) -> tf.Tensor:
    """`[batch, 4 × attributes]`, for traces."""
    return tf.stack([batch for by_kind in scores for batch in by_kind.values()], axis=1)


def _total(batches: Iterable[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([batch_mean(batch) for batch in batches])
