"""Turns what a replay sees into findings, and keeps the worst for each tensor of each step."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from converters.compare.findings import Finding, Kind
from converters.compare.judge import NOISE, Judge, Tolerances, noise_floor
from converters.compare.measure import largest
from converters.internals import protos

Weights = Mapping[str, Any]
_SIDES = ("TF1", "TF2")
RACE = "in some calls, since TF1 read a weight as it changed"
OF_THE_MACHINERY = re.compile(r"fraction_.*full(_\d+)?$|/sec$|^checkpoint_path$")
"""The tags of summaries that tell how full a queue is, or how quick a loop."""
_SPREADS = 6
"""By how many standard errors the mean or the spread of two samples of first values may differ."""


class Judging:
    def __init__(self, label: str = "") -> None:
        self._label = label
        self.worst: dict[tuple[Any, ...], Finding] = {}
        self.races: Callable[[], Sequence[str]] = tuple
        self._sizes: dict[tuple[str, str], float] = {}
        self.curves: dict[tuple[str, str], list[tuple[float, float]]] = {}
        """For each scalar result, its old and its new value at each call."""

    def __call__(self, what: str, step: str, name: str, old: Any, new: Any, before: Any) -> None:
        judge = Judge(Tolerances(), _SIDES, f"{step}{self._label}".strip(", "))
        if what.endswith("result") and np.ndim(old) == 0 and np.asarray(old).dtype.kind == "f":
            self.curves.setdefault((step, name), []).append((float(old), float(new)))
        if what == "updates":
            self._updates(judge, old, new, before)
        elif what == "result":
            self._result(judge, name, old, new, before)
        elif what == "first value":
            self._first_value(
                dataclasses.replace(judge, phase=f"first values{self._label}"), name, old, new
            )
        elif what == "input":
            self._keep(judge.value(Kind.INPUT, name, old, new))
        elif what == "state":
            self._keep(
                dataclasses.replace(judge, phase=f"before {judge.phase}").value(
                    Kind.START, name, old, new
                )
            )

    def _result(self, judge: Judge, name: str, old: Any, new: Any, before: Weights) -> None:
        if isinstance(old, bytes) and isinstance(new, bytes | None) and _entries_in(old):
            firsts, seconds = _scalars_in(old), _scalars_in(new or b"")
            for tag in dict.fromkeys([*firsts, *seconds]):
                self._output(judge, f"summary {tag}", firsts.get(tag), seconds.get(tag))
            return
        # A weight that the same call changes was read before or after that, as it fell.
        is_a_counter = np.asarray(old).dtype.kind == "i" and np.shape(old) == np.shape(new)
        if not (
            is_a_counter
            and np.all(np.abs(new - old) == 1)
            and any(np.array_equal(old, value) for value in before.values())
        ):
            self._output(judge, name, old, new)

    def _output(self, judge: Judge, name: str, old: Any, new: Any) -> None:
        """A mean of terms that cancel is judged at the size that it has had."""
        is_float = old is not None and np.asarray(old).dtype.kind == "f" and np.size(old)
        size = self._sizes[judge.phase, name] = max(
            self._sizes.get((judge.phase, name), 0), largest(np.asarray(old)) if is_float else 0
        )
        scaled = dataclasses.replace(judge, output_scales={name: "size"})
        first = (
            {name: np.asarray(old), "size": np.asarray(max(size, 0.01))} if old is not None else {}
        )
        self._keep(scaled.output(name, first, {} if new is None else {name: np.asarray(new)}))

    def _updates(self, judge: Judge, old: Weights, new: Weights, before: Weights) -> None:
        """An optimizer's slots stand in for the gradients, which a step does not return.

        Each weight is read when its turn comes, and the floors only if something differs.
        """
        owners = {name: owner for name in new if (owner := _owner_among(name, new))}
        first_slots = {owners[name]: name for name in sorted(owners, key=len)[::-1]}

        @functools.cache
        def floor_of(suffix: str) -> float:
            return noise_floor(old[name] for name in owners if _suffix_of(name) == suffix)

        @functools.cache
        def floor_of_moves() -> float:
            moves = (_move(old[name], before[name]) for name in new if name not in owners)
            return noise_floor(move for move in moves if move.ndim)

        for name in old:
            first, second = old[name], new.get(name)
            is_same = second is not None and np.array_equal(first, second)
            if name in owners:
                floor = 0.0 if is_same else floor_of(_suffix_of(name))
                self._keep(judge.gradient(name, first, second, floor))
                continue
            slot, start = first_slots.get(name, ""), before.get(name)
            finding = judge.update(name, first, second, start, None)
            if slot and not finding.passes:
                gradients = old[slot], new[slot]
                if all(np.shape(own) == first.shape for own in gradients):
                    finding = judge.update(name, first, second, start, gradients)
            if not finding.passes and math.isfinite(finding.error):
                moves = (largest(_move(side, start)) for side in (first, second))
                is_noise = first.dtype.kind == "f" and max(moves) <= floor_of_moves()
                is_noise |= "Adam" in slot and largest(old[slot]) <= floor_of(_suffix_of(slot))
                finding = dataclasses.replace(finding, not_judged=NOISE) if is_noise else finding
            self._keep(finding)

    def _first_value(self, judge: Judge, name: str, old: Any, new: Any) -> None:
        """Two draws of one initializer agree in their mean and their spread."""
        old, new = np.asarray(old), np.asarray(new)
        if old.shape != new.shape or old.dtype.kind != "f" or (old.size > 1 and np.ptp(old) == 0):
            self._keep(judge.value(Kind.START, name, old, new))
        elif old.size >= 32:
            error = max(abs(old.mean() - new.mean()), abs(old.std() - new.std())) / max(
                old.std(), new.std()
            )
            first, second = (f"{side.mean():.3g} ± {side.std():.3g}" for side in (old, new))
            detail = f"the draws are {first} in TF1 and {second} in TF2"
            self._keep(
                Finding(
                    Kind.START,
                    name,
                    judge.phase,
                    float(error),
                    _SPREADS * math.sqrt(2 / old.size),
                    detail,
                )
            )

    def _keep(self, finding: Finding) -> None:
        def badness(own: Finding) -> tuple[Any, ...]:
            return not own.passes, not own.not_judged, own.shows_update, own.error

        races = self.races()
        is_racing = any(finding.name == name or f"{name}/" in finding.name for name in races)
        is_racing |= "results" in races and "result " in finding.name
        if is_racing and not finding.passes and math.isfinite(finding.error):
            finding = dataclasses.replace(finding, not_judged=RACE)
        key = finding.kind, finding.name, finding.phase
        known = self.worst.get(key)
        if known is None or (known.passes and badness(finding) > badness(known)):
            self.worst[key] = finding


def _suffix_of(name: str) -> str:
    return name.rpartition("/")[2]


def _move(value: Any, start: Any) -> Any:
    is_comparable = value.dtype.kind == "f" and value.shape == np.shape(start)
    return value - start if is_comparable else np.zeros(())


def _owner_among(name: str, names: Container[str]) -> str | None:
    """Returns the weight whose slot this is. A slot's name may have a scope before the weight's."""
    *stem, suffix = name.split("/")
    if "ExponentialMovingAverage" in suffix or suffix in ("biased", "local_step"):
        return None
    endings = ("/".join(stem[start:]) for start in range(len(stem)))
    return next((ending for ending in endings if ending in names), None)


def _entries_in(serialized: bytes) -> list[Any]:
    """Returns those of a summary, or nothing if these bytes are none."""
    try:
        return [
            own
            for own in protos("framework.summary").Summary.FromString(serialized).value
            if own.tag
        ]
    except DecodeError:
        return []


def _scalars_in(serialized: bytes) -> dict[str, Any]:
    return {
        entry.tag: np.float32(entry.simple_value or entry.histo.num or entry.image.width)
        for entry in _entries_in(serialized)
        if not OF_THE_MACHINERY.search(entry.tag)
    }
