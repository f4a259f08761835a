"""Compares two files: traces, or checkpoints of either kind."""

import contextlib
import dataclasses
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from converters.compare.findings import Comparison, Finding, Kind
from converters.compare.free_runs import with_parting_allowed
from converters.compare.judge import NOISE, Judge, Tolerances, noise_floor
from converters.compare.measure import largest
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.roles import Role, owner_of, role_of
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import guarded
from lockstep_common.formats.traces import PROGRAM_KEY, VERSION_KEY, ArrayFile
from lockstep_common.registry import NAMES, program_named
from lockstep_common.tensors import Array

_SIDES = ("A", "B")
_KEY = re.compile(r"(?:(eval|final|step\d+)/(?:(layer|grad|input)/)?)?(.*)", re.DOTALL)
_KINDS = {"layer": Kind.LAYER, "grad": Kind.GRADIENT, "input": Kind.INPUT, None: Kind.OUTPUT}
_MEAN_NOISE = 1e-6  # Of the layer's standard deviation.

_Reader = Callable[[str], Array | None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffOptions(Options):
    start: str = flag("", "A checkpoint that both were trained from: judge how far weights moved.")
    tolerance: float | None = flag(None, "One tolerance for every kind of tensor.", minimum=0)


@guarded()
def diff(first: str | Path, second: str | Path, options: DiffOptions | None = None) -> Comparison:
    """Compares two traces, or two checkpoints of either kind, element by element.

    Args:
      first: An `.npz` trace or a checkpoint.
      second: Another of the same sort.
      options: A common start, or a tolerance of your own.

    Returns:
      One finding for each tensor, and the verdict.
    """
    options = options or DiffOptions()
    if _is_trace(first) != _is_trace(second):
        trace, other = (first, second) if _is_trace(first) else (second, first)
        open_checkpoint(other)  # If it is missing or damaged, that is the thing to say.
        raise InputError(f"{trace} is a trace and {other} a checkpoint. Give two of one kind.")
    start = open_checkpoint(options.start) if options.start else None
    if _is_trace(first):
        with contextlib.closing(ArrayFile(first)) as a, contextlib.closing(ArrayFile(second)) as b:
            program = str(a[PROGRAM_KEY]) if PROGRAM_KEY in a else None
            scales = program_named(program).output_scales if program in NAMES else {}
            keys, gaps = _keys_to_judge(a, b)
            tolerances = _tolerances(program, options)
            findings = list(_diff_traces(a, b, keys, start, tolerances, scales))
            if not tolerances.is_chosen:
                findings = with_parting_allowed(findings, a, b, tolerances)
            is_shared = any(key in a and key in b for key in keys)
    else:
        one, two = open_checkpoint(first), open_checkpoint(second)
        judge = Judge(_tolerances(one.record.program if one.record else None, options), _SIDES)
        findings = [
            judge.value(Kind.STORED, name, one.get(name), two.get(name))
            if start is None
            else _judge_outcome(judge, name, one.get, two.get, start.get(name))
            for name in dict.fromkeys([*one, *two])
        ]
        gaps, is_shared = [], any(name in two for name in one)
    if not is_shared:
        raise InputError(
            f"{first} and {second} have no tensors in common, so there is nothing to compare. "
            "Give the same tensors the same names."
        )
    comparison = Comparison({"A": str(first), "B": str(second)}, findings, gaps=gaps)
    comparison.require_evidence(f"{first} and {second}")
    return comparison


def _is_trace(path: str | Path) -> bool:
    return str(path).lower().endswith(".npz") or zipfile.is_zipfile(path)


def _tolerances(program: str | None, options: DiffOptions) -> Tolerances:
    if options.tolerance is not None:
        kinds = ("input", "output", "gradient", "update", "stored")
        return Tolerances(**dict.fromkeys(kinds, options.tolerance), is_chosen=True)
    if program not in NAMES:
        return Tolerances()
    return Tolerances(gradient=program_named(program).gradient_tolerance)


def _keys_to_judge(a: ArrayFile, b: ArrayFile) -> tuple[list[str], list[str]]:
    """Returns the keys to judge, and a line on those that only describe the traces."""
    keys = [key for key in dict.fromkeys([*a, *b]) if key not in (PROGRAM_KEY, VERSION_KEY)]

    def is_label(key: str) -> bool:
        are_figures = all(key in side and side.header(key).dtype.kind in "fc" for side in (a, b))
        return key.startswith("meta/") and not are_figures

    def is_lone_start(key: str) -> bool:
        """Only one trace needs to say where a variable started."""
        return _is_start(key, a, b) and not (key in a and key in b)

    labels = list(filter(is_label, keys))
    gaps = [f"{listing(labels)} (labels)"] if labels else []
    return [key for key in keys if key not in labels and not is_lone_start(key)], gaps


def _is_start(key: str, a: ArrayFile, b: ArrayFile) -> bool:
    final = key.replace("start/", "final/", 1)
    return key.startswith("start/") and (final in a or final in b)


def _judge_outcome(
    judge: Judge, name: str, first: _Reader, second: _Reader, start: Array | None
) -> Finding:
    """Judges a variable after free steps. A moving mean may be nothing beside its variance."""
    values = first(name), second(name)
    finding = judge.outcome(name, *values, start)
    is_mean = role_of(name) is Role.STATISTIC and "mean" in name
    if not is_mean or finding.passes or math.isinf(finding.error):
        return finding
    before, _, after = name.rpartition("mean")
    variances = (first(before + word + after) for word in ("variance", "var"))
    deviation = math.sqrt(max((largest(v) for v in variances if v is not None), default=0))
    if all(v is not None and largest(v) < _MEAN_NOISE * deviation for v in values):
        return dataclasses.replace(finding, not_judged=NOISE)
    return finding


def _diff_traces(
    a: ArrayFile,
    b: ArrayFile,
    keys: list[str],
    start: Mapping[str, Array] | None,
    tolerances: Tolerances,
    output_scales: Mapping[str, str],
) -> Iterator[Finding]:
    finals: list[Any] = [lambda name, side=side: side.get(f"final/{name}") for side in (a, b)]
    floors: dict[str, float] = {}
    only_noise: set[str] = set()
    for key in sorted(keys, key=_order):
        group, kind, name = _split(key)
        judge = Judge(tolerances, _SIDES, _phase(group), output_scales)
        if group == "final":
            finding = _judge_outcome(
                judge, name, finals[0], finals[1], _start_of(name, start, a, b)
            )
            if owner_of(name) in only_noise and not finding.passes and math.isfinite(finding.error):
                finding = dataclasses.replace(finding, not_judged=f"its gradient is {NOISE}")
            yield finding
            continue
        first, second = a.get(key), b.get(key)
        if _is_start(key, a, b):
            yield judge.value(Kind.INPUT, key, first, second)
        elif kind is Kind.GRADIENT:
            if group not in floors:
                floors[group] = noise_floor(a[k] for k in a if k.startswith(f"{group}/grad/"))
            if all(g is not None and 0 < largest(g) < floors[group] / 10 for g in (first, second)):
                only_noise.add(name)
            yield judge.gradient(name, first, second, floors[group])
        elif kind is Kind.OUTPUT and group and name in output_scales:
            keys_by_name = {n: f"{group}/{n}" for n in (name, output_scales[name])}
            sides = ({n: side[k] for n, k in keys_by_name.items() if k in side} for side in (a, b))
            yield judge.output(name, *sides)
        else:
            yield judge.value(kind, name, first, second)


def _split(key: str) -> tuple[str, Kind, str]:
    if key.startswith("final/"):
        return "final", Kind.UPDATE, key.removeprefix("final/")
    group, marker, name = _KEY.fullmatch(key).groups()  # type: ignore[union-attr]
    return group or "", _KINDS[marker], name


def _order(key: str) -> tuple[float, int]:
    group, kind, _ = _split(key)
    when = {"": -2, "eval": -1, "final": math.inf}.get(group) or int(group.removeprefix("step"))
    return when, list(Kind).index(kind)


def _phase(group: str) -> str:
    return "inference" if group == "eval" else group.replace("step", "step ")


def _start_of(
    name: str, start: Mapping[str, Array] | None, a: ArrayFile, b: ArrayFile
) -> Array | None:
    if start is not None:
        return start.get(name)
    return (a if f"start/{name}" in a else b).get(f"start/{name}")
