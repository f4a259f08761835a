"""Writes what the old graph computed, for a port's `test_parity.py`, and the batches for that."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from converters.compare.step.results import StepResult
from converters.generate.ir.structure import Function
from converters.generate.port_file import BATCHES, CAPTURE, FIGURES
from lockstep_common.formats.npz import write_arrays
from lockstep_common.tensors import Array
from tf2.faithful.trainer.batches import METHOD, ORDER

TOLERANCES = {"output": 1e-4, "move": 1e-2, "rounding": 1e-6, "most_elements": 4096}
_MARGIN = 5
"""A figure is kept if those others meet it this many times over, as other machines differ."""


class Case(NamedTuple):
    """One method's first call, from the first checkpoint. Of the state it has only samples."""

    function: Function
    arguments: dict[str, Array]
    before: Mapping[str, Array]
    graph: StepResult
    others: Sequence[StepResult]
    """The port's, and for a step the graph's own from values that are a few roundings off."""


def write_figures(folder: Path, cases: Sequence[Case], keys: Mapping[str, str]) -> list[str]:
    """Returns the tensors that are left out, because rounding decides their values."""
    arrays: dict[str, Any] = {}
    index: dict[str, Any] = {"format_version": 1, "methods": {}}
    left_out: dict[str, None] = {}
    for function, arguments, before, graph, others in cases:
        name = function.name
        arrays |= {f"{name}/input/{key}": value for key, value in arguments.items()}
        arrays |= {f"{name}/draw/{n}": d[2] for n, d in enumerate(graph.draws)}
        index["methods"][name] = {"draws": [kind for kind, _, _ in graph.draws]}
        for tensor, key in function.outputs.items():
            expected = _sample(graph.outputs[tensor])
            if _is_met(_sample(others[0].outputs[tensor]), expected, 0, TOLERANCES["output"]):
                arrays[f"{name}/output/{key}"] = expected
            else:
                left_out[tensor] = None
        for node, key in keys.items() if graph.state else ():
            start, expected = before[node], graph.state.get(node, before[node])
            given = (other.state.get(node, start) for other in others)
            if all(_is_met(got, expected, start, TOLERANCES["move"]) for got in given):
                arrays[f"{name}/state/{key}"] = expected
            else:
                left_out[node] = None
    write_arrays(folder / CAPTURE / FIGURES, {"index": json.dumps(index), **arrays})
    return list(left_out)


def write_batches(
    folder: Path, batches: Mapping[int, tuple[str, Mapping[str, Array]]], order: Sequence[int]
) -> None:
    """Writes each numbered method's name and arguments, and links to that file from the folder."""
    arrays: dict[str, Any] = {
        f"step{number}/{key}": value
        for number, (method, arguments) in batches.items()
        for key, value in {METHOD: method, **arguments}.items()
    }
    write_arrays(folder / CAPTURE / BATCHES, {ORDER: order, **arrays})
    (folder / BATCHES).symlink_to(Path(CAPTURE, BATCHES))


def sampled(state: Mapping[str, Array]) -> dict[str, Array]:
    """Copies the elements that the figures hold, so that the whole state can be freed."""
    return {node: _sample(values).copy() for node, values in state.items()}


def sampled_step(taken: StepResult) -> StepResult:
    return StepResult(taken.outputs, sampled(taken.state), draws=taken.draws)


def _sample(values: Any) -> Array:
    flat = np.ravel(np.asarray(values, object) if isinstance(values, bytes) else values)
    return flat[:: flat.size // int(TOLERANCES["most_elements"]) + 1]


def _is_met(got: Array, expected: Array, start: Any, tolerance: float) -> bool:
    if expected.dtype.kind != "f" or got.shape != expected.shape:
        return np.array_equal(got, expected)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    allowed = tolerance * np.linalg.norm(expected - start)
    allowed += TOLERANCES["rounding"] * np.linalg.norm(expected)
    return bool(_MARGIN * np.linalg.norm(got - expected) <= allowed)
