"""Makes up batches that suit a graph's inputs, for a proof without data."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from converters.graphs import op_types
from converters.graphs.endpoints import describe, inference_values
from converters.graphs.ops import Op
from converters.graphs.saved import SavedGraph
from converters.internals import definition_of
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array, Feed

_BATCH = 4
_OTHER_SIZES = (8, 32, 64, 256)
_MOST_TRIES = 24
_DROPPED_SHARE = 0.25
_KEEPING_VALUES = (
    op_types.PASS_THROUGH
    | op_types.JOINS
    | {"StridedSlice", "Slice", "Split", "Unpack", "Pack", "Tile", "ReverseSequence"}
)

Batch = dict[str, Array]


def made_up_batches(
    graph: SavedGraph, tensors: Sequence[str], given: Feed, attempt: Callable[[Batch], object]
) -> Callable[[int], Batch]:
    """Finds sizes at which `attempt` raises no `InputError`, and returns a batch for each seed."""
    for tensor in tensors:
        op = graph.flow.producer(tensor)
        if not op_types.is_known(op.type) and describe(graph, tensor).dtype == "unknown":
            raise InputError(
                f"{op.name} is a {op.type}, an op that TensorFlow 2 lacks. End before it with "
                "--fetch, give its result with --feed, or record the script with "
                "`lockstep run --capture`."
            )
    errors = []
    for sizes in itertools.islice(_likely_sizes(graph, tensors, given), _MOST_TRIES):
        maker = _Maker(graph, tensors, *sizes)
        try:
            attempt(maker.batch(0))
        except InputError as error:
            errors.append(str(error).partition(" Check the feed")[0])
        else:
            return maker.batch
    raise InputError(
        f"Made-up values for {listing(tensors)} do not suit the graph ({errors[0].rstrip('.')}). "
        "Give a real batch with --feed, or record some with `lockstep run --capture`."
    )


def _likely_sizes(
    graph: SavedGraph, tensors: Sequence[str], given: Feed
) -> Iterator[tuple[int, int, int]]:
    """Yields the batch size, the size of other open axes, and the rank where that is open."""
    shapes = [describe(graph, tensor).shape for tensor in tensors]
    fixed = [shape[0] for shape in [*(v.shape for v in given.values()), *shapes] if shape]
    users = (op for op in graph.flow.ops if op not in graph.flow.gradient_ops)
    reshapes = (op for op in users if op.type in ("Reshape", "Conv2DBackpropInput"))
    results = (describe(graph, op.outputs[0]).shape for op in reshapes if not op.in_function)
    written = [shape[0] for shape in results if shape and shape[1:]]
    batches = [*filter(None, dict.fromkeys([*fixed, _BATCH, *written, 1]))][:4]
    has_open_axes = any(None in shape[1:] for shape in shapes if shape)
    ranks = (1, 2, 0) if None in shapes else (1,)
    for other in (0, *_OTHER_SIZES) if has_open_axes or None in shapes else (0,):
        for batch, rank in itertools.product(batches, ranks):
            yield batch, other or batch, rank


class _Maker:
    def __init__(
        self, graph: SavedGraph, tensors: Sequence[str], batch: int, other: int, rank: int
    ) -> None:
        self._graph, self._tensors = graph, tensors
        self._batch, self._other, self._rank = batch, other, rank
        self._dropouts = inference_values(graph)

    def batch(self, seed: int) -> Batch:
        random = np.random.default_rng(seed)
        made = {tensor: self._value(tensor, random) for tensor in self._tensors}
        for tensor in (t for t, value in made.items() if value.dtype == bool and not value.ndim):
            made[tensor] = np.asarray(seed % 2 == 0)  # So that both of its branches are taken.
        for indices, values, shape in _sparse_inputs(self._graph, self._tensors):
            sizes = (self._batch, self._other)
            made[indices] = np.argwhere((random.random(sizes) < 0.5) | np.eye(*sizes, dtype=bool))
            made[values] = self._value(values, random, [len(made[indices])])
            made |= {shape: np.array(sizes)} if shape in made else {}
        return made

    def _value(self, tensor: str, random: np.random.Generator, sizes: Sequence[int] = ()) -> Array:
        end = describe(self._graph, tensor)
        if tensor in self._dropouts:
            return np.asarray(abs(self._dropouts[tensor] - _DROPPED_SHARE), end.dtype)
        if end.dtype in ("string", "unknown", *op_types.HANDLE_TYPES):
            raise InputError(f"{tensor} is of type {end.dtype}")
        is_rate = re.search(r"(?<![a-z])(rate|lr)(?![a-z])", tensor)
        is_scalar = is_rate or end.dtype == "bool"
        readers = self._graph.flow.readers(tensor, _KEEPING_VALUES)
        shape = end.shape
        if shape is None:
            shape = self._shape_for_a_convolution(tensor) or (None,) * (
                0 if is_scalar else self._rank
            )
        sizes = sizes or [n or (self._other if i else self._batch) for i, n in enumerate(shape)]
        if "float" not in end.dtype:
            low, high = self._range(tensor, readers)
            return np.asarray(random.integers(low, high, sizes) if sizes else 1).astype(end.dtype)
        if not sizes:
            return np.asarray(0.01, end.dtype)
        if any("CrossEntropy" in op.type or op.type in ("Log", "Sqrt") for op in readers):
            return random.dirichlet(np.ones(sizes[-1]), sizes[:-1]).astype(end.dtype)
        return random.uniform(-1, 1, sizes).astype(end.dtype)

    def _shape_for_a_convolution(self, tensor: str) -> tuple[int | None, ...] | None:
        flow = self._graph.flow
        for op in (op for op in flow.readers(tensor) if op.type == "Conv2D"):
            kernel = flow.producer(flow.origin(op.inputs[1])).name
            if kernel in self._graph.variables and "NCHW" not in str(op.setting("data_format")):
                return None, None, None, self._graph.shape_of_variable(kernel)[2]
        return None

    def _range(self, tensor: str, readers: list[Op]) -> tuple[int, int]:
        """Returns the whole numbers that are ids of a table, classes, or lengths of a sequence."""
        if limits := list(filter(None, map(self._limit, readers))):
            return 0, min(limits)
        if any(op.type == "Max" for op in readers) or "len" in tensor.lower():
            shapes = (describe(self._graph, other).shape for other in self._tensors)
            steps = (shape[1] or self._other for shape in shapes if shape and shape[1:])
            return 1, min(steps, default=1) + 1
        return 0, 256 if describe(self._graph, tensor).dtype == "uint8" else 2

    def _limit(self, op: Op) -> int | None:
        if op.type == "OneHot":
            return int(self._graph.flow.number(op.inputs[1]) or 0)
        is_classes = op.type == "SparseSoftmaxCrossEntropyWithLogits"
        if op.in_function or not (is_classes or op.type in op_types.LOOKUPS):
            return None
        source = self._graph.flow.producer(op.inputs[0])
        if source.type == "VarHandleOp":
            return source.attr["shape"].shape.dim[0].size
        shape = describe(self._graph, op.inputs[0]).shape
        return shape[-1 if is_classes else 0] if shape else None


def _sparse_inputs(graph: SavedGraph, tensors: Collection[str]) -> set[tuple[str, ...]]:
    """Returns the indices, values and shape of each sparse placeholder."""
    found: set[tuple[str, ...]] = set()
    for op in (op for tensor in tensors for op in graph.flow.consumers(tensor)):
        definition = definition_of(op.type)
        names = [argument.name for argument in definition.input_arg] if definition else []
        for index, (name, following) in enumerate(itertools.pairwise(names)):
            parts = tuple(op.inputs[index : index + 3])
            is_sparse = name.endswith("indices") and following.endswith("values")
            if is_sparse and len(parts) == 3 and {*parts[:2]} <= {*tensors}:
                found.add(parts)
    return found
