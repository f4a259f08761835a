"""ArcFace (Deng, Guo, Xue and Zafeiriou, CVPR 2019), as Tiny-Face-Recognition trained it."""

from legacy_tf1.arcface.loss import arcface_loss
from legacy_tf1.arcface.model import resnet50

__all__ = ["arcface_loss", "resnet50"]
