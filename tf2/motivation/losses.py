"""The terms of a head's loss, and their summaries under the original's tags."""

from collections.abc import Iterable
from typing import NamedTuple

import tensorflow as tf

from lockstep_common.motivation.reporting import loss_scope
from lockstep_common.motivation.settings import TOP_K, WEIGHT_DECAY, Settings
from lockstep_common.tensors import Array
from tf2.motivation.model import HeadOutput, MotivationModel, Tensors


class Report(NamedTuple):
    summaries: dict[str, float]
    scores: dict[str, Array]
    losses: dict[str, float]
    """By head, on the last tower's share of the batch."""


def report_on(model: MotivationModel, batch: Tensors, settings: Settings) -> Report:
    report, towers, variables = Report({}, {}, {}), settings.gpu_num, model.name_map()
    is_decayed = settings.fixes("weight_decay")
    for head, output in model.run(batch).items():
        values, labels = softmax_input(output, settings), batch[f"{head}_labels"]
        report.scores[head] = values.numpy()
        hits = tf.math.in_top_k(labels, values, TOP_K)
        report.summaries[f"{head}_accuracy"] = float(hits.numpy().mean())
        if is_decayed:
            decay = float(penalty(model.heads[head].weights))
        else:
            decay = float(penalty(variables.values())) / len(variables)
        each, rows = cross_entropies(values, labels).numpy(), len(labels)
        for tower in range(towers):
            mean = float(each[tower * rows // towers : (tower + 1) * rows // towers].mean())
            report.losses[head] = mean + decay if is_decayed else mean
            scope = loss_scope(tower, head)
            report.summaries[f"{scope}_cross_entropy"] = mean
            report.summaries[f"{scope}_weight_decay_loss"] = decay
            report.summaries[f"{scope}_total_loss"] = report.losses[head]
    return report


def softmax_input(output: HeadOutput, settings: Settings) -> tf.Tensor:
    """Returns what the softmax takes, which in the original was the sigmoid's output."""
    return output.logits if settings.fixes("logits") else output.scores


def cross_entropies(values: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Returns each example's loss. Replaces `tower_loss`."""
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, values)


def penalty(variables: Iterable[tf.Variable]) -> tf.Tensor:
    """Returns the decay of the matrices. Replaces `_variable_with_weight_decay`'s collection."""
    return WEIGHT_DECAY * tf.add_n([tf.nn.l2_loss(v) for v in variables if v.shape.rank == 2])
