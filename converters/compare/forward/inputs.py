"""Chooses what the graph and the model are both run on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from converters.graphs import feeds
from converters.graphs.endpoints import Endpoint, data_inputs_needed, describe, inference_values
from converters.graphs.ops import node_name
from converters.graphs.pruning import tensors_read
from converters.graphs.saved import SavedGraph
from converters.weights.user_model import UserModel
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array, TensorInfo

_BATCH, _ANY_SIZE = 4, 32


def completed_feed(
    graph: SavedGraph,
    given: Mapping[str, Array],
    fetches: Collection[str],
    user: UserModel,
    training: bool,
) -> dict[str, Array]:
    """Completes the feed with mode switches, and with random numbers if no data are given."""
    fed = feeds.with_switches(graph, given, fetches, training)
    if not any(value.ndim for value in given.values()):
        specs = user.input_specs()
        generator = np.random.default_rng(0)
        missing = [describe(graph, tensor) for tensor in data_inputs_needed(graph, fetches, fed)]
        for index, end in enumerate(missing):
            shape = _shape_for(end, specs[index] if len(specs) == len(missing) else None)
            if shape and end.dtype.startswith("float"):
                fed[end.tensor] = generator.standard_normal(shape).astype(end.dtype)
                console.notice(f"{end.tensor} is not in the feed, and gets random numbers.")
    feeds.check_complete(graph, fed, fetches)
    read = tensors_read(graph, fetches, fed)
    if empty := [t for t, value in fed.items() if t in read and value.shape[:1] == (0,)]:
        raise InputError(f"The feed has no rows for {empty[0]}, so it proves nothing. Add some.")
    return fed


def model_inputs(
    graph: SavedGraph,
    fed: Mapping[str, Array],
    fetches: Collection[str],
    user: UserModel,
    chosen: Sequence[str],
) -> list[Array]:
    """Returns the fed arrays that the model takes, in its order."""
    specs = user.input_specs()
    if chosen:
        tensors = [feeds.find_tensor(graph, name, "inputs") or name for name in chosen]
        if unknown := [tensor for tensor in tensors if tensor not in fed]:
            raise InputError(f"--inputs names {unknown[0]}, which is not among {listing(fed)}.")
    else:
        read, switches = tensors_read(graph, fetches, fed), inference_values(graph)
        tensors = [t for t, value in fed.items() if t in read and value.ndim and t not in switches]
        tensors = [_for_spec(spec, specs, tensors, fed, user) for spec in specs] or tensors
    if not tensors or len(tensors) < max(len(specs), user.argument_count()):
        raise InputError(
            f"{user.origin} takes more inputs than {listing(tensors) or 'the feed has'}. "
            "Name them in its order with --inputs."
        )
    arrays = [fed[tensor] for tensor in tensors]
    return [_laid_out(a, spec) for a, spec in zip(arrays, specs, strict=False)] or arrays


def _shape_for(end: Endpoint, spec: Any) -> list[int] | None:
    in_graph = tuple(spec.shape) if spec is not None else None
    shape = end.shape if end.shape is not None else in_graph
    if not shape:
        return None
    known = in_graph if in_graph and len(in_graph) == len(shape) else shape
    sizes = [in_model or other or _ANY_SIZE for in_model, other in zip(shape, known, strict=True)]
    return [shape[0] or known[0] or _BATCH, *sizes[1:]]


def _for_spec(
    spec: Any, specs: list[Any], tensors: list[str], fed: Mapping[str, Array], user: UserModel
) -> str:
    def fits(other: Any, tensor: str) -> bool:
        return TensorInfo((None, *other.shape[1:])).admits(_laid_out(fed[tensor], other).shape)

    named = [t for t in tensors if node_name(t).rpartition("/")[2] == spec.name.partition(":")[0]]
    fitting = [tensor for tensor in tensors if fits(spec, tensor)]
    rivals = [other for other in specs if fitting and fits(other, fitting[0])]
    if len(named) == 1:
        return named[0]
    if fitting and len(fitting) == len(rivals):
        return fitting[next(i for i, other in enumerate(rivals) if other is spec)]
    found = listing(f"{t} ({TensorInfo(fed[t].shape, fed[t].dtype.name)})" for t in tensors)
    raise InputError(
        f"{user.origin} has an input of shape {list(spec.shape)}, and the graph takes {found}. "
        "Correct that shape, or name the model's inputs in order with --inputs."
    )


def _laid_out(value: Array, spec: Any) -> Array:
    """Reshapes a fed array for the model, such as a flat image or an extra axis of length 1."""
    sizes = list(spec.shape[1:])
    if TensorInfo((None, *sizes)).admits(value.shape):
        return value
    plain = [size for size in value.shape[1:] if size != 1]
    if len(plain) == len(sizes) and TensorInfo(tuple(sizes)).admits(tuple(plain)):
        return value.reshape(len(value), *plain)
    is_flat = value.ndim != len(sizes) + 1 and None not in sizes
    return (
        value.reshape(len(value), *sizes) if is_flat and np.prod(sizes) == value[0].size else value
    )
