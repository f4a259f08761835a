"""The recognition network of Deep TextSpotter (Bušta, Neumann and Matas, ICCV 2017)."""

from legacy_tf1.ocr.data import DataLoader, build_dictionary
from legacy_tf1.ocr.model import build_total_loss, fcn

__all__ = ["DataLoader", "build_dictionary", "build_total_loss", "fcn"]
