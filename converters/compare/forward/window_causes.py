"""Where a convolution or pooling layer is set otherwise than the graph's op."""

from collections.abc import Iterator, Sequence

from converters.compare.forward.pairing import Pair
from converters.compare.forward.reference import Reference
from converters.compare.forward.result import Cause, contrast
from converters.graphs import op_types
from converters.graphs.layers.window import Sizes, Window, read_window
from converters.graphs.ops import Op


def window_causes(reference: Reference, op: Op, pair: Pair) -> Iterator[Cause]:
    if not pair.given or pair.given[0].ndim < 3 or pair.rerun is None or pair.tensor is None:
        return
    lengths = list(pair.given[0].shape[1:-1])
    graph, model = (
        read_window(reference.flow, op, len(lengths), reference.shapes),
        _of_model(pair, len(lengths)),
    )
    if op.type in op_types.POOLS and pair.call.is_a("Pool"):
        in_graph, in_model = "Max" in op.type, pair.call.is_a("Max")
        if in_graph != in_model:
            yield contrast(
                "pooling", *(f"{'max' if m else 'average'} pooling" for m in (in_graph, in_model))
            )
        if graph.size and model.size and graph.size != model.size:
            yield contrast("pooling", f"the window {graph.size}", model.size)
    if model.strides and graph.strides != model.strides:
        yield contrast("stride", f"strides {graph.strides}", model.strides)
    if model.dilations and graph.dilations != model.dilations:
        yield contrast("dilation", f"the rate {graph.dilations}", model.dilations)
    size = graph.size or model.size
    if graph.padding == "reflected":
        yield Cause("padding", "the graph pads by reflection, where Keras pads with zeros")
    elif (graph.explicit or model.explicit) and size and graph.strides:
        wanted, found = (_zeros(w, lengths, size, graph) for w in (graph, model))
        if wanted != found:
            yield contrast("padding", f"{wanted} zeros before and after", found)
    elif model.padding and graph.padding != model.padding:
        yield contrast("padding", f"'{graph.padding}'", f"'{model.padding}'")
    elif not model.padding:
        expected = reference.values[pair.tensor].shape[1:-1]
        yield from _from_shapes(graph, model, lengths, expected, pair.rerun.shape[1:-1])


def _from_shapes(
    graph: Window, model: Window, lengths: Sizes, in_graph: Sequence[int], in_model: Sequence[int]
) -> Iterator[Cause]:
    """Tells padding from stride by the output's size, for a layer that hides its settings."""
    if len(in_graph) != len(in_model) or tuple(in_graph) == tuple(in_model):
        return
    steps = [
        [round(n / max(1, size)) for n, size in zip(lengths, sizes, strict=False)]
        for sizes in (in_graph, in_model)
    ]
    sizes = f"and gives the size {list(in_graph)}, where the model gives {list(in_model)}"
    if steps[0] == steps[1] or model.strides == graph.strides:
        yield Cause("padding", f"the graph has '{graph.padding}' {sizes}")
    elif model.strides is None:
        yield Cause("stride", f"the graph has strides {graph.strides} {sizes}")


def _of_model(pair: Pair, rank: int) -> Window:
    def sizes(*names: str) -> Sizes | None:
        found = next(
            (getattr(pair.call.layer, n) for n in names if hasattr(pair.call.layer, n)), None
        )
        if isinstance(found, int):
            return [found] * rank
        if isinstance(found, Sequence) and len(found) in (rank, rank + 2):
            return list(found if len(found) == rank else found[1:-1])
        return None

    padding, explicit = getattr(pair.call.layer, "padding", None), None
    if pair.padding is not None:
        amounts = pair.padding.layer.padding
        explicit = [list(amounts)] if rank == 1 else [list(axis) for axis in amounts]
    return Window(
        sizes("strides", "stride"),
        sizes("dilation_rate", "dilations"),
        sizes("pool_size", "kernel_size"),
        padding.lower() if isinstance(padding, str) else None,
        explicit,
    )


def _zeros(window: Window, lengths: Sizes, size: Sizes, graph: Window) -> list[Sizes]:
    """Counts the zeros before and after each axis. 'same' puts an odd zero after the data."""
    zeros = []
    for axis, length in enumerate(lengths):
        before, after = window.explicit[axis] if window.explicit else (0, 0)
        stride, rate = (graph.strides or [])[axis], (graph.dilations or [])[axis]
        reach = (size[axis] - 1) * rate + 1
        length += before + after
        total = max(0, reach - (length % stride or stride)) if window.padding == "same" else 0
        zeros.append([before + total // 2, after + total - total // 2])
        if window.padding == "causal":
            zeros[-1][0] += reach - 1
    return zeros
