"""TF2 pieces with the numerics of TensorFlow 1.15, for these programs and for your own ports."""

from tf2.faithful.averages import ExponentialMovingAverage
from tf2.faithful.batch_norm import BatchNorm, Keras3BatchNorm, recalibrate
from tf2.faithful.cells import Keras3LSTMCell, LSTMCell
from tf2.faithful.contrib_optimizers import AdamW, LazyAdam, MomentumW, Nadam
from tf2.faithful.ctc import ctc_beam_search, ctc_greedy_search, ctc_infeasible, ctc_loss
from tf2.faithful.images import resize_bilinear
from tf2.faithful.optimizers import (
    Adadelta,
    Adagrad,
    Adam,
    AdamWeightDecay,
    Ftrl,
    GradientDescent,
    Momentum,
    RMSProp,
)
from tf2.faithful.regularizers import L2

l2_regularizer = L2

__all__ = [
    "L2",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdamWeightDecay",
    "BatchNorm",
    "ExponentialMovingAverage",
    "Ftrl",
    "GradientDescent",
    "Keras3BatchNorm",
    "Keras3LSTMCell",
    "LSTMCell",
    "LazyAdam",
    "Momentum",
    "MomentumW",
    "Nadam",
    "RMSProp",
    "ctc_beam_search",
    "ctc_greedy_search",
    "ctc_infeasible",
    "ctc_loss",
    "l2_regularizer",
    "recalibrate",
    "resize_bilinear",
]
