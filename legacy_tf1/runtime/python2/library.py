"""Functions of Python 2's standard library whose results or arguments have changed."""

import codecs
import math


def floor(number: float) -> float:
    return float(math.floor(number))


def ceil(number: float) -> float:
    return float(math.ceil(number))


def setdefaultencoding(encoding: str) -> None:
    """Accepts UTF-8, which Python 3 has anyway."""
    if codecs.lookup(encoding).name != "utf-8":
        raise ValueError(f"Python 3 cannot make {encoding} its default. Name it in each `open`.")
