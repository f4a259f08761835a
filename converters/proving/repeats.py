"""Finds where two runs were given other batches, or printed other words."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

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
    """Compares two logs of the old program, as far as a difference would show chance in its data.

    That ends where the time limit has ended a loop in only one. And once the results are a rounding
    apart, so may be whatever the program makes of them and feeds.
    """
    logs = (records_in(log) for log in (first, second))
    calls = ((r for r in log if r.keys() & {"place", "leaves"}) for log in logs)
    has_same_results = True
    for one, other in zip(*calls, strict=False):
        if any(one.get(end) != other.get(end) for end in ("leaves", "is_last")):
            return True
        if one.get("place") != other.get("place"):
            return not has_same_results
        for field in ("batch", "inputs") if has_same_results else ("batch",):
            if field in one and field in other and not _are_equal(one[field], other[field]):
                return False
        has_same_results = has_same_results and _are_equal(one.get("results"), other.get("results"))
    return True


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    one, other = np.asarray(first), np.asarray(second)
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")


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
