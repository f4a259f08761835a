"""Groups a checkpoint's weights into layers, by the graph where there is one."""

import collections
import re
from collections.abc import Iterator, Mapping

from converters.checkpoints.catalog import Catalog
from converters.graphs.layers.embedding import read_embedding
from converters.graphs.layers.recurrent import read_lstm
from converters.graphs.layers.variables import Use, uses_in
from converters.weights.layers import (
    NORM_PARTS,
    Layer,
    Shape,
    group_by_name,
    natural_key,
    series_of,
    split_name,
)
from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.checkpoints.roles import Role

_GRU_PART = re.compile(
    r"(?:(.*)/)?(gates|candidate(?:/input|/hidden)?)(?:_projection)?/(?:linear/)?"
    r"(?:(kernel|weights|matrix)|bias|biases)",
    re.IGNORECASE,
)
_GRU_BLOCK_PART = re.compile(r"(?:(.*)/)?([wb])_(ru|c)")
_OLD_LSTM_KERNEL = re.compile(r"(LSTMCell)/W_0$")
_KIND_WORDS = {
    "lstm": "lstm",
    "basic_rnn_cell|basicrnncell": "rnn",
    "transpose|deconv": "transposed convolution",
}


def checkpoint_layers(catalog: Catalog) -> list[Layer]:
    layout, graph = catalog.checkpoint.layout, catalog.graph
    uses = uses_in(graph.flow, graph.storage) if graph else {}
    names = [*catalog.having(Role.WEIGHT, Role.STATISTIC)]
    names += [n for n in catalog.having(Role.SHADOW) if n in uses and uses[n].kind == "norm"]
    shapes = {name: tuple(size or 0 for size in layout[name].shape) for name in names}

    grus = list(_gru_cells(shapes, catalog.spellings))
    taken = {name for layer in grus for name in layer.parts.values()}
    paths = {n: path_of_key(catalog.spellings.get(n, n)) for n in shapes if n not in taken}
    spelled = {_OLD_LSTM_KERNEL.sub(r"\1/W", path): name for name, path in paths.items()}
    layers = group_by_name({spelling: shapes[name] for spelling, name in spelled.items()})
    for layer in layers:
        layer.parts = {part: spelled[spelling] for part, spelling in layer.parts.items()}
    layers = _regrouped(layers, uses) if uses else _with_unnamed_biases(layers)
    for layer in (layers := [*grus, *layers]):
        _settle_kind(layer, uses)
        found = [uses[name] for name in layer.parts.values() if name in uses]
        if graph and found:
            layer.anchor = min((use.anchor for use in found), key=graph.flow.place.__getitem__)
            layer.order, layer.uses = graph.flow.place[layer.anchor], max(u.count for u in found)
            if layer.kind == "lstm" and (cell := read_lstm(graph.flow, layer.anchor)):
                layer.forget_bias, layer.cell_extra = cell.forget_bias, cell.extra
            if lookup := read_embedding(graph.flow, layer.anchor):
                layer.partitions = lookup.partitions
        elif len(catalog.slices.get(layer.parts.get("kernel", ""), ())) > 1:
            layer.partitions = None
    return layers


def _gru_cells(shapes: Mapping[str, Shape], spellings: Mapping[str, str]) -> Iterator[Layer]:
    cells: dict[str, Layer] = {}
    for name, shape in shapes.items():
        if match := _GRU_PART.fullmatch(spellings.get(name, name)):
            part = f"{match[2].lower().rpartition('/')[2]}_{'kernel' if match[3] else 'bias'}"
        elif match := _GRU_BLOCK_PART.fullmatch(spellings.get(name, name)):
            gate = "gates" if match[3] == "ru" else "candidate"
            part = f"{gate}_{'kernel' if match[2] == 'w' else 'bias'}"
        else:
            continue
        cells.setdefault(match[1] or "", Layer(match[1] or "gru", "gru")).add(part, name, shape)
    return (cell for cell in cells.values() if len(cell.parts) in (4, 6))


def _regrouped(named: list[Layer], uses: Mapping[str, Use]) -> list[Layer]:
    """Regroups the variables by the graph, which shows which bias goes with which kernel."""
    by_anchor: dict[object, Layer] = {}
    movable = []
    for layer in named:
        is_whole = "recurrent_kernel" in layer.parts or any(p in NORM_PARTS for p in layer.parts)
        for part, name in list(layer.parts.items()):
            use = uses.get(name)
            if use and use.part and (is_whole or use.part == "kernel"):
                by_anchor.setdefault(use.anchor, layer)
            is_settled = is_whole and len(layer.parts) > 1
            if use and use.part not in ("", "kernel") and not is_settled:
                movable.append((layer, part, use))
    for layer, part, use in movable:
        home = by_anchor.setdefault(use.anchor, layer)
        if use.part not in home.parts and (home is not layer or len(layer.parts) == 1):
            home.add(use.part, layer.parts.pop(part), layer.shapes.pop(part))
    return [layer for layer in named if layer.parts]


def _with_unnamed_biases(layers: list[Layer]) -> list[Layer]:
    """Pairs `Variable_1` with `Variable` as its bias, if sizes and numbers leave no doubt."""
    kernels, vectors = collections.defaultdict(list), collections.defaultdict(list)
    for layer in sorted(layers, key=lambda layer: natural_key(layer.name)):
        if set(layer.parts) == {"kernel"} and split_name(layer.parts["kernel"])[1] == "":
            kernels[series_of(layer.name), layer.shapes["kernel"][-1:]].append(layer)
        elif set(layer.parts) == {""}:
            vectors[series_of(layer.name), layer.shapes[""]].append(layer)
    for key, found in vectors.items():
        if len(found) == len(kernels[key]):
            for kernel, vector in zip(kernels[key], found, strict=True):
                kernel.add("bias", vector.parts.pop(""), vector.shapes.pop(""))
    return [layer for layer in layers if layer.parts]


def _settle_kind(layer: Layer, uses: Mapping[str, Use]) -> None:
    kernel, use = layer.shapes.get("kernel", ()), uses.get(layer.parts.get("kernel", ""))
    if recurrent := layer.shapes.get("recurrent_kernel"):
        layer.kind = {4: "lstm", 3: "gru", 1: "rnn"}.get(recurrent[-1] // recurrent[0], "")
    elif any(part in NORM_PARTS for part in layer.parts) and not kernel:
        layer.kind = "norm"
    elif use and use.kind:
        layer.kind, layer.is_transposed = use.kind, use.is_transposed
        layer.shapes["kernel"] = kernel[::-1] if use.is_transposed else kernel
    scope = "/".join(layer.name.lower().split("/")[-2:]).removesuffix("/linear")
    for words, kind in _KIND_WORDS.items():
        is_possible = len(kernel) > 2 if "convolution" in kind else len(kernel) == 2
        is_open = not layer.kind or (kind == "rnn" and layer.kind == "dense")
        if is_possible and is_open and re.search(words, scope.rpartition("/")[2]):
            layer.kind = kind
