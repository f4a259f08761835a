"""Compares two files: traces, or checkpoints of either kind."""

import contextlib
import dataclasses
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from converters.compare.findings import Comparison, Finding, Kind
from converters.compare.judge import Judge, Tolerances, noise_floor
from converters.compare.measure import largest
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.roles import owner_of
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.traces import PROGRAM_KEY, ArrayFile
from lockstep_common.registry import NAMES, program_named
from lockstep_common.tensors import Array

_SIDES = ("A", "B")
_KEY = re.compile(r"(?:(eval|final|step\d+)/(?:(layer|grad|input)/)?)?(.*)", re.DOTALL)
_KINDS = {"layer": Kind.LAYER, "grad": Kind.GRADIENT, "input": Kind.INPUT, None: Kind.OUTPUT}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffOptions(Options):
    start: str = flag("", "A checkpoint that both were trained from: judge how far weights moved.")
    tolerance: float | None = flag(None, "One tolerance for every kind of tensor.", minimum=0)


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
            findings = list(_diff_traces(a, b, start, _tolerances(program, options), scales))
    else:
        one, two = open_checkpoint(first), open_checkpoint(second)
        judge = Judge(_tolerances(one.record.program if one.record else None, options), _SIDES)
        findings = [
            judge.value(Kind.STORED, name, one.get(name), two.get(name))
            if start is None
            else judge.outcome(name, one.get(name), two.get(name), start.get(name))
            for name in dict.fromkeys([*one, *two])
        ]
    if not findings:
        raise InputError(f"{first} and {second} hold no tensors, so there is nothing to compare.")
    return Comparison({"A": str(first), "B": str(second)}, findings)


def _is_trace(path: str | Path) -> bool:
    return str(path).lower().endswith(".npz") or zipfile.is_zipfile(path)


def _tolerances(program: str | None, options: DiffOptions) -> Tolerances:
    if options.tolerance is not None:
        return Tolerances(*[options.tolerance] * len(dataclasses.fields(Tolerances)))
    if program not in NAMES:
        return Tolerances()
    return Tolerances(gradient=program_named(program).gradient_tolerance)


def _diff_traces(
    a: ArrayFile,
    b: ArrayFile,
    start: Mapping[str, Array] | None,
    tolerances: Tolerances,
    output_scales: Mapping[str, str],
) -> Iterator[Finding]:
    keys = [key for key in dict.fromkeys([*a, *b]) if not key.startswith(("meta/", "start/"))]
    floors: dict[str, float] = {}
    only_noise: set[str] = set()
    for key in sorted(keys, key=_order):
        group, kind, name = _split(key)
        judge = Judge(tolerances, _SIDES, _phase(group), output_scales)
        first, second = a.get(key), b.get(key)
        if group == "final":
            finding = judge.outcome(name, first, second, _start_of(name, start, a, b))
            if owner_of(name) in only_noise and not finding.passes and math.isfinite(finding.error):
                warning = "not judged, because its gradient is only rounding noise"
                finding = dataclasses.replace(finding, error=0.0, detail="", warning=warning)
            yield finding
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
