"""A layer as matching sees it, on the checkpoint's side and on the model's."""

import dataclasses
import re

from converters.graphs.ops import Op

Shape = tuple[int, ...]

RECURRENT = ("lstm", "gru", "rnn")
NORM_PARTS = ("gamma", "beta", "mean", "variance")

_PART_NAMES = {
    "recurrent_kernel": "recurrent_kernel",
    "depthwise": "depthwise_kernel depthwise_weights depthwise_filter",
    "mean": "moving_mean running_mean pop_mean population_mean mean",
    "variance": "moving_variance moving_var running_variance running_var pop_variance pop_var "
    "population_variance variance",
    "kernel": "pointwise_kernel pointwise_weights pointwise_filter kernel kernels weights weight "
    "filter filters matrix embeddings embedding_weights dw w",
    "bias": "bias_weights bias_weight biases bias b",
    "gamma": "gamma scale",
    "beta": "beta offset shift",
    "alpha": "alpha alphas",
}
_PART_WORDS = [
    (part, name.split("_")) for part, names in _PART_NAMES.items() for name in names.split()
]
_SYNONYMS = {"forward": "fw", "backward": "bw"}
_TOKEN = re.compile(r"\d+(?![dD](?![a-z]))|\d[dD]|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")


@dataclasses.dataclass(eq=False)
class Layer:
    name: str
    kind: str = ""
    """`dense`, `convolution`, `norm`, `lstm` and so on; empty where nothing tells."""
    parts: dict[str, str] = dataclasses.field(default_factory=dict)
    """The name of its `kernel`, `bias`, `gamma` and so on. A part without a role is ``."""
    shapes: dict[str, Shape] = dataclasses.field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    default_name: str = ""
    """Its name if Keras made that up. The number in it counts layers, and identifies none."""
    order: int | None = None
    """Its place in the graph, or in the model."""
    anchor: Op | None = None
    is_transposed: bool = False
    """Whether the graph applies the kernel's transpose."""
    uses: int = 1
    forget_bias: float | None = None
    cell_extra: str = ""
    """An option of its TF1 cell that Keras's lacks."""
    partitions: int | None = 1
    """Among how many parts its rows are dealt in turn. None where only a graph could tell."""
    made_up: frozenset[str] = frozenset()
    """The names that Keras made up for it and for the layers around it."""

    def add(self, part: str, name: str, shape: Shape) -> None:
        self.parts[part], self.shapes[part] = name, shape

    @property
    def direction(self) -> str:
        return next((word for word in reversed(tokens(self.name)) if word in ("fw", "bw")), "")


def tokens(name: str) -> list[str]:
    """Splits a name into words: `Conv2D_1` and `conv2d/1` are both conv, 2d, 1."""
    words = (word.lower() for word in _TOKEN.findall(name))
    return [_SYNONYMS.get(word, word) for word in words]


def natural_key(name: str) -> tuple[int, ...]:
    """Returns the numbers in a name, by which `dense` precedes `dense_2`, and that `dense_10`."""
    numbered = (re.findall(r"\d+", step) or ["0"] for step in name.split("/"))
    return tuple(int(number) for numbers in numbered for number in numbers)


def series_of(name: str) -> tuple[str, ...]:
    """Returns what the names of a numbered series have in common."""
    return tuple(word for word in tokens(name) if not word.isdigit())


def split_name(name: str) -> tuple[str, str]:
    """Splits a name into layer and part: `conv1/weights` and `W_conv1` are conv1's kernel."""
    scope, _, leaf = name.removesuffix("/EMA").rpartition("/")
    if short := re.fullmatch(r"([wWbB])([a-z]\d+)", leaf):  # wc1 and bc1, as in many tutorials.
        leaf = f"{short[1]}_{short[2]}"
    words = tokens(leaf)
    for part, wanted in _PART_WORDS:
        for start in range(len(words) - len(wanted), -1, -1):
            if words[start : start + len(wanted)] == wanted:
                rest = "_".join(words[:start] + words[start + len(wanted) :])
                return "/".join(filter(None, (scope.rstrip("/"), rest))), part
    return name, ""


def group_by_name(shapes: dict[str, Shape]) -> list[Layer]:
    """Groups variables into layers by their names and shapes alone."""
    layers: dict[str, Layer] = {}
    for name, shape in shapes.items():
        stem, part = split_name(name)
        key, kind = stem, "norm" if part in NORM_PARTS else ""
        if part == "depthwise":
            key, kind, part = name, "depthwise convolution", "kernel"
        elif not part and len(shape) > 1:
            part = "kernel"
        elif part == "bias" and "bias" not in name.lower() and sum(n > 1 for n in shape) > 1:
            key, stem, part = name, name, "kernel"  # The b of conv1_b was not a bias's.
        if key in layers and part in layers[key].parts:
            key = stem = name
        layer = layers.setdefault(key, Layer(stem or name))
        layer.kind = layer.kind or kind
        layer.add(part, name, shape)
    for layer in [layer for layer in layers.values() if layer.kind == "depthwise convolution"]:
        beside = layers.get(layer.name)  # With a pointwise kernel, the bias is that one's.
        if beside and set(beside.parts) == {"bias"}:
            layer.add("bias", beside.parts["bias"], layers.pop(layer.name).shapes["bias"])
    for layer in layers.values():
        if "kernel" in layer.parts and len(layer.shapes["kernel"]) > 1 and layer.kind == "norm":
            layer.kind = ""
        elif layer.kind == "norm" or len(layer.shapes.get("kernel", ())) == 1:
            _rename_parts(
                layer, {"kernel": "gamma", "bias": "beta"} if len(layer.parts) > 1 else {}
            )
    return list(layers.values())


def _rename_parts(layer: Layer, renamed: dict[str, str]) -> None:
    for old, new in renamed.items():
        if old in layer.parts and new not in layer.parts:
            layer.add(new, layer.parts.pop(old), layer.shapes.pop(old))
            layer.kind = "norm"
