"""What training logs about a batch without dropout, under the original's summary tags."""

from typing import NamedTuple

import tensorflow as tf

from lockstep_common.motivation.logbook import loss_scope
from lockstep_common.motivation.settings import TOP_K, Settings
from lockstep_common.tensors import Array
from tf2.motivation import losses
from tf2.motivation.model import MotivationModel, Tensors


class Report(NamedTuple):
    summaries: dict[str, float]
    scores: dict[str, Array]
    losses: dict[str, float]
    """By head, on the last tower's share of the batch."""


def report_on(model: MotivationModel, batch: Tensors, settings: Settings) -> Report:
    report, towers, variables = Report({}, {}, {}), settings.gpu_num, model.name_map()
    is_decayed = settings.fixes("weight_decay")
    for head, output in model.run(batch).items():
        values, labels = losses.softmax_input(output, settings), batch[f"{head}_labels"]
        report.scores[head] = values.numpy()
        hits = tf.math.in_top_k(labels, values, TOP_K)
        report.summaries[f"{head}_accuracy"] = float(hits.numpy().mean())
        if is_decayed:
            decay = float(losses.penalty(model.heads[head].weights))
        else:
            decay = float(losses.penalty(variables.values())) / len(variables)
        each, rows = losses.cross_entropies(values, labels).numpy(), len(labels)
        for tower in range(towers):
            mean = float(each[tower * rows // towers : (tower + 1) * rows // towers].mean())
            report.losses[head] = mean + decay if is_decayed else mean
            scope = loss_scope(tower, head)
            report.summaries[f"{scope}_cross_entropy"] = mean
            report.summaries[f"{scope}_weight_decay_loss"] = decay
            report.summaries[f"{scope}_total_loss"] = report.losses[head]
    return report
