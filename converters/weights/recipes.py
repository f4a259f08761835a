"""How a model's variable is made from stored tensors, and which layers can fill which."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from converters.weights.layers import RECURRENT, Layer, Shape
from lockstep_common.tensors import Array

KEEP = "keep"
DEFAULT_FORGET_BIAS = 1.0
Form = tuple[str, bool, tuple[tuple[str, Shape], ...]]


def _lstm_gates(stored: Array) -> Array:
    i, j, f, o = np.split(stored, 4, axis=-1)
    return np.concatenate([i, f, j, o], axis=-1)


def _gru_gates(gates: Array, candidate: Array) -> Array:
    reset, update = np.split(gates, 2, axis=-1)
    return np.concatenate([update, reset, candidate], axis=-1)


def _gru_kernel(shape: Shape, gates: Array, candidate: Array) -> Array:
    return _gru_gates(gates, candidate)[: -(shape[1] // 3)]


def _gru_recurrent_kernel(shape: Shape, gates: Array, candidate: Array) -> Array:
    return _gru_gates(gates, candidate)[-(shape[1] // 3) :]


def _gru_bias(shape: Shape, gates: Array, candidate: Array) -> Array:
    bias = _gru_gates(gates, candidate)
    return np.stack([bias, np.zeros_like(bias)]) if len(shape) == 2 else bias  # reset_after


def _cudnn_gru_kernel(shape: Shape, gates: Array, projection: Array) -> Array:
    return _gru_gates(gates[: len(projection)], projection)


def _cudnn_gru_recurrent_kernel(shape: Shape, gates: Array, projection: Array) -> Array:
    return _gru_gates(gates[-len(projection) :], projection)


def _cudnn_gru_bias(shape: Shape, gates: Array, of_input: Array, of_state: Array) -> Array:
    return np.stack([_gru_gates(gates, of_input), _gru_gates(np.zeros_like(gates), of_state)])


# A TF1 cell has one kernel, whose first rows take the input and whose last take the state.
TRANSFORMS: dict[str, Callable[..., Array]] = {
    "copy": lambda shape, stored: stored,
    "reshape": lambda shape, stored: stored.reshape(shape),
    "transpose": lambda shape, stored: np.swapaxes(stored, -1, -2),
    "mod_rows": lambda shape, stored: stored,  # `Recipe.rearranged` orders them.
    "lstm_kernel": lambda shape, stored: _lstm_gates(stored[: -(shape[1] // 4)]),
    "lstm_recurrent_kernel": lambda shape, stored: _lstm_gates(stored[-(shape[1] // 4) :]),
    "lstm_bias": lambda shape, stored: _lstm_gates(stored),
    "gru_kernel": _gru_kernel,
    "gru_recurrent_kernel": _gru_recurrent_kernel,
    "gru_bias": _gru_bias,
    "cudnn_gru_kernel": _cudnn_gru_kernel,
    "cudnn_gru_recurrent_kernel": _cudnn_gru_recurrent_kernel,
    "cudnn_gru_bias": _cudnn_gru_bias,
    "rnn_kernel": lambda shape, stored: stored[: -shape[1]],
    "rnn_recurrent_kernel": lambda shape, stored: stored[-shape[1] :],
    "rnn_bias": lambda shape, stored: stored,
}


_CUDNN_GRU_PARTS = {
    "kernel": ["gates_kernel", "input_kernel"],
    "recurrent_kernel": ["gates_kernel", "hidden_kernel"],
    "bias": ["gates_bias", "input_bias", "hidden_bias"],
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    sources: tuple[str, ...]
    transform: str = "copy"
    """One of `TRANSFORMS`, or `keep` for a variable that stays as the model made it."""
    forget_bias: float | None = None
    """For `lstm_bias`. TF1 added it at run time, and Keras wants it in the bias."""
    partitions: int = 1
    """For `mod_rows`: among how many parts TF1 dealt the rows in turn."""

    def rearranged(self, stored: Sequence[Array], shape: Shape) -> Array:
        """Moves the stored elements into place, which suits an optimizer's slots too."""
        value = TRANSFORMS[self.transform](shape, *stored)
        if self.partitions == 1:
            return value
        # Stored are the ids 0, n, 2n, … and then 1, n + 1, …
        return value[np.argsort(np.argsort(np.arange(len(value)) % self.partitions, kind="stable"))]

    def value(self, stored: Sequence[Array], shape: Shape) -> Array:
        value = self.rearranged(stored, shape)
        if self.forget_bias:
            np.split(value, 4)[1] += value.dtype.type(self.forget_bias)
        return value

    def gives(self, shape: Shape, stored_shapes: Sequence[Shape]) -> bool:
        stand_ins = [np.broadcast_to(np.int8(0), stored) for stored in stored_shapes]
        try:
            return self.rearranged(stand_ins, shape).shape == shape
        except (ValueError, IndexError, TypeError):
            return False

    def describe(self) -> str:
        how = "" if self.transform == "copy" else self.transform
        how += f" of {self.partitions} parts" if self.partitions > 1 else ""
        return how if self.forget_bias is None else f"{how}, forget bias {self.forget_bias:g}"


@dataclasses.dataclass(frozen=True)
class Fit:
    recipes: dict[str, Recipe]
    """By the model's variable."""
    is_exact: bool
    """Whether the kinds agree, and neither layer has a part that the other lacks."""


def fit(target: Layer, source: Layer) -> Fit | None:
    """Returns how a checkpoint's layer fills a model's, if it can."""
    if not _kinds_allow(target.kind, source.kind):
        return None
    recipes = {}
    is_split = "recurrent_kernel" in target.parts
    if target.kind in RECURRENT and is_split and "recurrent_kernel" not in source.parts:
        recipes = _cell_recipes(target, source)
    elif len(target.parts) == len(source.parts) == 1 and _may_be_anything(target, source):
        (wanted,), (stored,) = target.parts, source.parts
        if recipe := _plain_recipe(target.shapes[wanted], source, stored):
            recipes = {wanted: recipe}
    elif ("kernel" in target.parts) == ("kernel" in source.parts):
        shared = [part for part in target.parts if part in source.parts]
        found = {part: _plain_recipe(target.shapes[part], source, part) for part in shared}
        if None not in found.values():
            recipes = {part: recipe for part, recipe in found.items() if recipe}
    if not recipes:
        return None
    used = {name for recipe in recipes.values() for name in recipe.sources}
    is_exact = len(recipes) == len(target.parts) and used == set(source.parts.values())
    kinds_agree = target.kind == source.kind or "" in (target.kind, source.kind)
    by_variable = {target.parts[part]: recipe for part, recipe in recipes.items()}
    return Fit(by_variable, is_exact and kinds_agree)


class Fits:
    """Tells which sources fit a target. Layers of one form fit alike, and are tried once."""

    def __init__(self, sources: Sequence[Layer]) -> None:
        self._places = {source: place for place, source in enumerate(sources)}
        self._of_form: dict[Form, list[Layer]] = {}
        self._of_size: dict[int, set[Form]] = {}
        self._found: dict[Form, dict[Layer, bool]] = {}
        for source in sources:
            self._of_form.setdefault(form := form_of(source), []).append(source)
            for shape in source.shapes.values():
                self._of_size.setdefault(math.prod(shape), set()).add(form)

    def __getitem__(self, target: Layer) -> dict[Layer, bool]:
        """Returns the sources that fit, in their order, and whether each does exactly."""
        if (form := form_of(target)) not in self._found:
            sized = (self._of_size.get(math.prod(shape), ()) for shape in target.shapes.values())
            # Only a cell's tensors are cut or joined on their way.
            forms = self._of_form if target.kind in RECURRENT else set[Form]().union(*sized)
            tried = ((fit(target, self._of_form[other][0]), other) for other in forms)
            exact = {s: f.is_exact for f, other in tried if f for s in self._of_form[other]}
            self._found[form] = {s: exact[s] for s in sorted(exact, key=self._places.__getitem__)}
        return self._found[form]


def form_of(layer: Layer) -> Form:
    """Returns all that decides whether a layer fits another."""
    return layer.kind, layer.is_transposed, tuple(layer.shapes.items())


def _may_be_anything(target: Layer, source: Layer) -> bool:
    """Returns whether two lone variables may fit although their names suggest other parts."""
    parts = {*target.parts, *source.parts}
    return "" in parts or ("alpha" in parts and {target.kind, source.kind} <= {"", "norm"})


def _kinds_allow(wanted: str, stored: str) -> bool:
    """Returns whether a stored layer of one kind can fill a model's layer of another.

    An embedding may be a product with a one-hot vector, and a dense layer a 1×1 convolution.
    """
    if stored in RECURRENT or wanted == "gru":
        return wanted == stored or (wanted == "gru" and not stored)
    if not wanted or not stored or wanted == stored:
        return True
    return {wanted, stored} <= {"dense", "embedding", "convolution"} or (
        wanted in RECURRENT and stored == "dense"
    )


def _plain_recipe(shape: Shape, source: Layer, part: str) -> Recipe | None:
    stored, names = source.shapes[part], (source.parts[part],)
    if part == "kernel" and source.is_transposed:
        return Recipe(names, "transpose") if stored == shape else None
    if stored == shape and part == "kernel" and (source.partitions or 1) > 1:
        return Recipe(names, "mod_rows", partitions=source.partitions or 1)
    if stored == shape:
        return Recipe(names)
    is_padded = [size for size in stored if size != 1] == [size for size in shape if size != 1]
    is_vector = not source.kind and sum(size != 1 for size in stored) <= 1
    keeps_channels = part != "kernel" or is_vector or stored[-2:] == shape[-2:]
    return Recipe(names, "reshape") if is_padded and keeps_channels else None


def _cell_recipes(target: Layer, source: Layer) -> dict[str, Recipe]:
    stems = ("gates_", "candidate_") if target.kind == "gru" else ("",)
    recipes = {}
    for part, shape in target.shapes.items():
        stored = [stem + ("bias" if part == "bias" else "kernel") for stem in stems]
        kind = target.kind
        if "input_kernel" in source.parts:
            kind, stored = "cudnn_gru", _CUDNN_GRU_PARTS[part]
        if not all(name in source.parts for name in stored):
            if part != "bias":
                return {}
            continue
        recipe = Recipe(tuple(source.parts[name] for name in stored), f"{kind}_{part}")
        if not recipe.gives(shape, [source.shapes[name] for name in stored]):
            return {}
        if recipe.transform == "lstm_bias":
            recipe = dataclasses.replace(recipe, forget_bias=source.forget_bias)
        recipes[part] = recipe
    return recipes
