"""TF2 pieces with the numerics of TensorFlow 1.15, for these programs and for your own ports."""

from tf2.faithful.batch_norm import BatchNorm, recalibrate
from tf2.faithful.ctc import ctc_beam_search, ctc_greedy_search, ctc_infeasible, ctc_loss
from tf2.faithful.images import resize_bilinear
from tf2.faithful.optimizers import Adagrad, Adam, Momentum, RMSProp

__all__ = [
    "Adagrad",
    "Adam",
    "BatchNorm",
    "Momentum",
    "RMSProp",
    "ctc_beam_search",
    "ctc_greedy_search",
    "ctc_infeasible",
    "ctc_loss",
    "recalibrate",
    "resize_bilinear",
]
