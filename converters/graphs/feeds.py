"""Reads `--feed` and `--fetch` against a saved graph."""

import contextlib
import fnmatch
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from converters.graphs.endpoints import describe, inference_values, likely_outputs
from converters.graphs.op_types import HANDLE_TYPES
from converters.graphs.ops import node_name, output_types, tensor_name
from converters.graphs.pruning import inputs_needed, needed_nodes
from converters.graphs.saved import SavedGraph
from lockstep_common import console
from lockstep_common.cli.options import spell
from lockstep_common.errors import InputError, listing, suggestion
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.traces import ArrayFile
from lockstep_common.tensors import Array, TensorInfo

_MEMBER = re.compile(r"(.+\.npz):(.+)", re.IGNORECASE)


def find_tensor(graph: SavedGraph, name: str, side: str) -> str | None:
    """Returns the tensor that a name means: with or without `:0`, or from the signature's
    `side`.
    """
    tensor = tensor_name(graph.signature(side).get(name, name))
    node, index = graph.nodes.get(node_name(tensor)), tensor.partition(":")[2]
    if node is None or not index.isdigit() or tensor.startswith("^"):
        return None
    known = output_types(node)
    return tensor if int(index) < len(known) or (not known and node.op != "NoOp") else None


def read_fetches(graph: SavedGraph, names: Sequence[str]) -> dict[str, str]:
    """Returns the tensors, under the names that the user gave them. A `*` matches any text."""
    fetches: dict[str, str] = {}
    for name in names:
        if "*" in name:
            matching = fnmatch.filter(graph.nodes, name.removesuffix(":0"))
            found = {n: t for n in matching if (t := find_tensor(graph, n, "outputs"))}
            found = {n: t for n, t in found.items() if graph.flow.is_fetchable(t)}
            found = {n: t for n, t in found.items() if describe(graph, t).dtype not in HANDLE_TYPES}
        else:
            found = {name: tensor} if (tensor := find_tensor(graph, name, "outputs")) else {}
        if not found:
            raise _no_such_tensor(graph, name)
        if not all(map(graph.flow.is_fetchable, found.values())):
            raise InputError(
                f"{name} lies inside a loop or a branch of {graph.path}. Fetch a tensor after it."
            )
        fetches |= {key: _readable(graph, tensor) for key, tensor in found.items()}
    return fetches


def default_fetches(graph: SavedGraph, fed: Collection[str]) -> list[str]:
    """Returns the likely outputs; only those that follow from the feed, if any do."""
    likely = [end.tensor for end in likely_outputs(graph)]
    if not likely:
        raise InputError(f"{graph.path} has no obvious output. Name one with --fetch.")
    known = {*fed, *inference_values(graph)}
    return [tensor for tensor in likely if not inputs_needed(graph, [tensor], known)] or likely


def read_feeds(graph: SavedGraph, items: Sequence[str]) -> dict[str, Array]:
    """Reads the values of `--feed`, by tensor.

    Items are `FILE.npz`, `TENSOR=FILE.npy`, `TENSOR=FILE.npz:KEY` or `TENSOR=NUMBER`.
    """
    feeds: dict[str, Array] = {}
    for item in items:
        name, is_named, source = item.partition("=")
        if not is_named or Path(item).is_file():
            feeds |= dict(_whole_file(graph, item))
        elif tensor := find_tensor(graph, name, "inputs"):
            feeds[tensor] = conformed(graph, tensor, _value_of(source), source)
        else:
            raise _no_such_tensor(graph, name)
    return feeds


def with_switches(
    graph: SavedGraph, feeds: Mapping[str, Array], fetches: Collection[str], training: bool = False
) -> dict[str, Array]:
    """Returns the feeds, with a value for each mode switch and dropout rate that the
    fetches need.
    """
    completed = dict(feeds)
    needed = needed_nodes(graph, fetches, feeds)
    for tensor, value in inference_values(graph, training).items():
        if node_name(tensor) in needed:
            completed[tensor] = np.asarray(value, describe(graph, tensor).dtype)
            console.notice(f"{tensor} is not in the feed, and is taken to be {spell(value)}.")
    return completed


def check_complete(graph: SavedGraph, feeds: Collection[str], fetches: Collection[str]) -> None:
    if fed := [tensor for tensor in fetches if tensor in feeds]:
        raise InputError(f"{fed[0]} is both fed and fetched. Take it out of the feed.")
    if missing := [describe(graph, tensor) for tensor in inputs_needed(graph, fetches, feeds)]:
        wanted = listing(f"{found.tensor} ({found.type_and_shape()})" for found in missing)
        raise InputError(
            f"{graph.path} needs {wanted} for these fetches. Add it to --feed, as in "
            f"--feed={missing[0].tensor}=values.npy."
        )


def _readable(graph: SavedGraph, tensor: str) -> str:
    """Returns the tensor that holds a value, which for a resource variable is not its handle."""
    if (dtype := describe(graph, tensor).dtype) not in HANDLE_TYPES:
        return tensor
    if (read := f"{node_name(tensor)}/Read/ReadVariableOp") in graph.nodes:
        return tensor_name(read)
    raise InputError(f"{tensor} of {graph.path} is a {dtype}, not an array. Fetch another tensor.")


def _whole_file(graph: SavedGraph, path: str) -> Iterator[tuple[str, Array]]:
    if path.lower().endswith(".npy"):
        raise InputError(f"{path} holds one array without a name. Write --feed=TENSOR={path}.")
    with contextlib.closing(ArrayFile(path)) as file:
        keys = [key for key in file if not key.startswith("meta/")]
        tensors = {key: find_tensor(graph, key, "inputs") for key in keys}
        if unknown := [key for key, tensor in tensors.items() if tensor is None]:
            console.warn(f"{path}: the graph has no tensor named {listing(unknown)}; left out.")
        for key, tensor in tensors.items():
            if tensor:
                yield tensor, conformed(graph, tensor, file[key], path)


def _value_of(source: str) -> Array:
    if member := _MEMBER.fullmatch(source):
        with contextlib.closing(ArrayFile(member[1])) as file:
            if member[2] not in file:
                raise InputError(f"{member[1]} has no {member[2]}. Choose from {listing(file)}.")
            return file[member[2]]
    with contextlib.suppress(ValueError):
        if (value := np.asarray(json.loads(source.lower()))).dtype != object:
            return value
    with contextlib.suppress(ValueError):
        return np.asarray(float(source))
    note_inputs(Path(source).expanduser())
    try:
        with open(Path(source).expanduser(), "rb") as binary:
            return np.lib.format.read_array(binary, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"Cannot read {source} ({getattr(error, 'strerror', error)}). Give a number, true, "
            "false, an .npy file, or FILE.npz:KEY."
        ) from error


def conformed(graph: SavedGraph, tensor: str, value: Array, origin: str) -> Array:
    """Checks a fed value's type and rank, and casts it.

    Sizes are left to the ops: a graph often runs on others than it was saved with.
    """
    wanted = describe(graph, tensor)
    if wanted.dtype == "unknown":
        return value.astype(np.float32) if value.dtype == np.float64 else value
    is_text = value.dtype.kind in "SUO"
    fits = wanted.dtype not in HANDLE_TYPES and is_text == (wanted.dtype == "string")
    if fits and is_text:
        cast = (np.char.encode(value) if value.dtype.kind == "U" else value).astype(object)
    elif fits:
        with np.errstate(invalid="ignore"):
            cast = value.astype(wanted.dtype)
        fits = cast.dtype.kind not in "biu" or np.array_equal(cast, value)
    if not fits or (wanted.shape is not None and len(wanted.shape) != value.ndim):
        raise InputError(
            f"{origin} gives {TensorInfo(value.shape, value.dtype.name)} for {tensor}, which takes "
            f"{wanted.type_and_shape()}. Correct the feed."
        )
    return cast


def _no_such_tensor(graph: SavedGraph, name: str) -> InputError:
    return InputError(
        f"{graph.path} has no tensor {name}.{suggestion(node_name(name), graph.nodes)} "
        "`lockstep trace --graph` without --feed and --fetch lists the likely ones."
    )
