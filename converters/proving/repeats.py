"""Finds where two runs were given other batches, or printed other words."""

import itertools
import math
import re
from pathlib import Path

import numpy as np

from lockstep_common.call_logs import records_in

NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?")
OF_AN_OBJECT = re.compile(
    r"Tensor|tf\.Variable|0x[0-9a-f]{6}|Dimension|[(,] ?\?[,)]|/tmp|\b1\.15\.5"
)
"""What a line has that shows one of TensorFlow's own objects, which now prints otherwise."""
_PLACEMENT = re.compile(r"(?m)^(Device mapping:|/job:localhost|\S+: \(\w+\): ?/job:).*\n+")
"""What a Session printed for `log_device_placement`."""
_EXPORT_TIME = re.compile(r"/\d{10}\b")


def has_same_inputs(first: Path, second: Path) -> bool:
    """Compares two logs of the old program, until the time limit has ended a loop in only one."""
    calls = (
        (r for r in records_in(log) if r.keys() & {"place", "leaves"}) for log in (first, second)
    )
    for one, other in zip(*calls, strict=False):
        if any(one.get(end) != other.get(end) for end in ("leaves", "is_last")):
            return True
        fed = [
            record.get("inputs", {}) | dict(enumerate(record.get("batch", ())))
            for record in (one, other)
        ]
        if one.get("place") != other.get("place") or not all(
            _are_equal(fed[0][n], fed[1][n]) for n in fed[0].keys() & fed[1].keys()
        ):
            return False
    return True


def _are_equal(first: object, second: object) -> bool:
    """Results that are fed back may be a rounding apart, and a NaN is no sign of chance."""
    one, other = np.asarray(first), np.asarray(second)
    if one.dtype.kind != "f" or one.shape != other.shape:
        return np.array_equal(one, other)
    return np.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True)


def lines_of(printed: str) -> list[str]:
    return _EXPORT_TIME.sub("/", _PLACEMENT.sub("", printed)).splitlines()


def differing_words(
    firsts: list[str], seconds: list[str], is_cut_short: bool
) -> set[tuple[int, int]]:
    """Returns the line and the position of each."""
    pairs = (
        zip(firsts, seconds, strict=False)
        if is_cut_short
        else itertools.zip_longest(firsts, seconds, fillvalue="")
    )
    found = set()
    for line, (first, second) in enumerate(pairs):
        if not _are_alike(first, second) and not OF_AN_OBJECT.search(first):
            words = enumerate(itertools.zip_longest(first.split(), second.split(), fillvalue=""))
            found |= {(line, n) for n, pair in words if not _are_alike(*pair)} or {(line, -1)}
    return found


def _are_alike(first: str, second: str) -> bool:
    pairs = zip(NUMBER.findall(first), NUMBER.findall(second), strict=False)
    is_close = all(math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-6) for a, b in pairs)
    return first == second or (is_close and NUMBER.sub("#", first) == NUMBER.sub("#", second))
