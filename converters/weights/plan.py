"""Decides, before anything is assigned, what fills each of a model's variables."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

from converters.checkpoints.catalog import Catalog
from converters.weights.checkpoint_layers import checkpoint_layers
from converters.weights.layers import RECURRENT, Layer, Shape, split_name
from converters.weights.map_file import INFERRED, read_map
from converters.weights.matching import Matcher
from converters.weights.model_layers import ModelParts
from converters.weights.options import MatchOptions
from converters.weights.recipes import DEFAULT_FORGET_BIAS, KEEP, Recipe
from lockstep_common import console
from lockstep_common.errors import InputError, listing, suggestion
from lockstep_common.tensors import Array

_SWITCHED_OFF_BY = {"bias": "use_bias=False", "gamma": "scale=False", "beta": "center=False"}


@dataclasses.dataclass(frozen=True)
class Gap:
    """Why a variable is not filled."""

    reason: str
    candidates: list[str] = dataclasses.field(default_factory=list)
    """The tensors that fit equally well."""


@dataclasses.dataclass
class FillPlan:
    catalog: Catalog
    parts: ModelParts
    sources: list[Layer]
    shadows: dict[str, str]
    recipes: dict[str, Recipe] = dataclasses.field(default_factory=dict)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    gaps: dict[str, Gap] = dataclasses.field(default_factory=dict)

    def shape_of(self, variable: str) -> Shape:
        return tuple(self.parts.variables[variable].shape)

    def value_of(self, variable: str) -> Array:
        recipe, checkpoint = self.recipes[variable], self.catalog.checkpoint
        stored = [checkpoint[self.shadows.get(name, name)] for name in recipe.sources]
        value = recipe.value(stored, self.shape_of(variable))
        return value.astype(self.parts.variables[variable].dtype.as_numpy_dtype, copy=False)

    def filled(self) -> list[str]:
        return [name for name, recipe in self.recipes.items() if recipe.transform != KEEP]

    def unused(self) -> list[str]:
        """Returns the checkpoint's weights and statistics for which the model has no place."""
        used = {name for recipe in self.recipes.values() for name in recipe.sources}
        return [n for layer in self.sources for n in layer.parts.values() if n not in used]

    def assign(self) -> None:
        for name in self.filled():
            self.parts.variables[name].assign(self.value_of(name))

    def gap_error(self, origin: str, names: Collection[str], advice: str) -> InputError:
        by_reason: dict[str, list[str]] = {}
        for name in names:
            by_reason.setdefault(self.gaps[name].reason, []).append(name)
        causes = [f"{listing(found, 4)}: {reason}" for reason, found in by_reason.items()]
        if any(self.gaps[name].candidates for name in names):
            advice += " Or name the layers as TF1 did, or pass --by_order if both made them alike."
        return InputError(
            f"{self.catalog.checkpoint.prefix} leaves {len(names)} of the "
            f"{len(self.parts.variables)} variables of {origin} unfilled. "
            f"{'; '.join(causes[:4])}. {advice}"
        )


def make_plan(
    catalog: Catalog,
    parts: ModelParts,
    options: MatchOptions,
    needed: Collection[str] | None = None,
) -> FillPlan:
    """Decides which stored tensors fill each of the model's variables.

    `needed` limits the checkpoint to the tensors that some outputs depend on.
    """
    sources = _sources(catalog, options, needed)
    plan = FillPlan(catalog, parts, sources, catalog.averaged() if options.ema else {})
    given = _given(options.map, plan) if options.map else {}
    flow = catalog.graph.flow if catalog.graph else None
    matcher = Matcher(parts.layers, sources, flow, options.by_order)
    _pin_given(matcher, plan, given)
    matcher.run()
    _share_tied_kernels(matcher, plan, given)
    for match in matcher.matches.values():
        plan.recipes |= match.fit.recipes
        plan.reasons |= dict.fromkeys(match.fit.recipes, match.reason)
    for name, recipe in given.items():
        plan.recipes[name] = _completed(name, recipe, plan, options.map)
        plan.reasons[name] = "map"
    _follow_given(plan, given)
    _match_loose_variables(plan, matcher)
    _match_namesakes(plan)
    _settle_forget_bias(plan, options.forget_bias)
    plan.recipes = {name: plan.recipes[name] for name in parts.variables if name in plan.recipes}
    plan.gaps = {
        name: _gap(layer, part, plan, matcher)
        for layer in parts.layers
        for part, name in layer.parts.items()
        if name not in plan.recipes
    }
    _refuse_unknown_row_order(plan, given)
    if twins := [layer.name for layer in matcher.side_by_side if layer in matcher.matches]:
        console.warn(
            f"{listing(dict.fromkeys(twins))} lie side by side and have one shape, so they are "
            "paired in the order in which they were made. Check that with `lockstep compare`."
        )
    return plan


def _sources(
    catalog: Catalog, options: MatchOptions, needed: Collection[str] | None
) -> list[Layer]:
    layers = checkpoint_layers(catalog)
    if needed is not None:
        layers = [layer for layer in layers if any(n in needed for n in layer.parts.values())]
    scopes = tuple(scope.rstrip("/") + "/" for scope in options.scope)
    within = [
        layer
        for layer in layers
        if not scopes or any(f"{name}/".startswith(scopes) for name in layer.parts.values())
    ]
    if scopes and not within:
        known = dict.fromkeys(layer.name.partition("/")[0] for layer in layers)
        raise InputError(
            f"{catalog.checkpoint.prefix} has no weights under {listing(options.scope)}. "
            f"Choose --scope from {listing(known, 8)}."
        )
    return within


def _given(path: str, plan: FillPlan) -> dict[str, Recipe]:
    checkpoint = plan.catalog.checkpoint
    given = read_map(Path(path), lambda name: name in plan.parts.variables or name in checkpoint)
    for name, recipe in given.items():
        if name not in plan.parts.variables:
            raise InputError(
                f"{path}: the model has no variable {name}."
                f"{suggestion(name, plan.parts.variables)} --write_map lists them."
            )
        for source in recipe.sources:
            if source not in checkpoint:
                raise InputError(
                    f"{path}, {name}: {checkpoint.prefix} has no tensor {source}."
                    f"{suggestion(source, checkpoint)} `lockstep inspect` lists them."
                )
            if checkpoint.layout[source].dtype in ("string", "variant"):
                raise InputError(f"{path}, {name}: {source} holds no numbers. Name a weight.")
    return given


def _pin_given(matcher: Matcher, plan: FillPlan, given: Mapping[str, Recipe]) -> None:
    """Applies the user's map. One entry settles its whole layer: the bias follows the kernel."""
    homes = {name: layer for layer in plan.sources for name in layer.parts.values()}
    for target in plan.parts.layers:
        named = [name for name in target.parts.values() if name in given]
        chosen = [homes[s] for name in named for s in given[name].sources if s in homes]
        for source in chosen:
            matcher.pin(target, source, "map")
        if chosen or len(named) == len(target.parts):
            matcher.withdraw(target)
        taken = {source for name in named for source in given[name].sources}
        for source in chosen:  # A slope that shares a kernel's scope leaves that kernel free.
            if "kernel" not in source.parts or source.parts["kernel"] in taken:
                matcher.withdraw(source)


def _share_tied_kernels(matcher: Matcher, plan: FillPlan, given: Mapping[str, Recipe]) -> None:
    """Lets a kernel that the map takes transposed fill its own layer too, if nothing else does."""
    tied = {
        s for recipe in given.values() if recipe.transform == "transpose" for s in recipe.sources
    }
    for source in plan.sources:
        if source.parts.get("kernel") in tied:
            matcher.release(source)
    matcher.run()


def _follow_given(plan: FillPlan, given: Mapping[str, Recipe]) -> None:
    """Settles the rest of a layer whose kernel the map transforms, or keeps."""
    homes = {name: layer for layer in plan.sources for name in layer.parts.values()}
    for target in plan.parts.layers:
        kernel = given.get(target.parts.get("kernel", ""))
        for part, name in target.parts.items():
            if kernel is None or name in plan.recipes:
                continue
            home = homes.get(kernel.sources[0]) if kernel.sources else None
            if kernel.transform == KEEP:
                plan.recipes[name], plan.reasons[name] = kernel, "map"
            elif (
                home
                and target.kind not in RECURRENT
                and home.shapes.get(part) == target.shapes[part]
            ):
                plan.recipes[name], plan.reasons[name] = Recipe((home.parts[part],)), "map"


def _match_namesakes(plan: FillPlan) -> None:
    """Fills what is still open from an unused tensor of the same name and shape."""
    layout = plan.catalog.checkpoint.layout
    for layer in plan.parts.layers:
        for name in (n for n in layer.parts.values() if n not in plan.recipes):
            spellings = (f"/{name}", "/" + plan.parts.variables[name].name.partition(":")[0])
            found = [
                stored
                for source in plan.sources
                if source.kind not in RECURRENT
                and not source.is_transposed
                and source.partitions == 1
                for stored in source.parts.values()
                if f"/{stored}".endswith(spellings) and layout[stored].shape == plan.shape_of(name)
            ]
            if len(found) == 1 and len(layer.parts) == 1 and found[0] in plan.unused():
                plan.recipes[name], plan.reasons[name] = Recipe((found[0],)), "name"


def _refuse_unknown_row_order(plan: FillPlan, given: Mapping[str, Recipe]) -> None:
    unknown = {layer.parts["kernel"] for layer in plan.sources if layer.partitions is None}
    for layer in plan.parts.layers:
        name = layer.parts.get("kernel", "")
        if layer.kind not in ("", "embedding") or name in given or name not in plan.recipes:
            continue
        for source in unknown.intersection(plan.recipes[name].sources):
            count = len(plan.catalog.slices[source])
            raise InputError(
                f"{plan.catalog.checkpoint.prefix} stores {source} in {count} parts, and without "
                f"the graph nothing tells the order of its rows. Copy the .meta file here, or give "
                f'{name} in a --map: "as": "mod_rows_{count}" after a lookup with TF1\'s default '
                'strategy, and "as": "copy" after one with "div".'
            )


def _completed(name: str, recipe: Recipe, plan: FillPlan, path: str) -> Recipe:
    if recipe.transform == KEEP:
        return recipe
    if recipe.transform == INFERRED:
        matched = plan.recipes.get(name)
        if matched and set(recipe.sources) <= set(matched.sources):
            return matched
        recipe = Recipe(recipe.sources)
    layout = plan.catalog.checkpoint.layout
    shapes = [tuple(size or 0 for size in layout[source].shape) for source in recipe.sources]
    if not recipe.gives(plan.shape_of(name), shapes):
        found = " and ".join(f"{source} ({layout[source]})" for source in recipe.sources)
        raise InputError(
            f"{path}, {name}: {recipe.transform} does not turn {found} into the shape "
            f'{list(plan.shape_of(name))}. Name another tensor, or another "as".'
        )
    return recipe


def _match_loose_variables(plan: FillPlan, matcher: Matcher) -> None:
    """Matches, one by one, the variables whose names give no role in a layer."""
    unused = set(plan.unused())
    undecided = {source for target in matcher.open for source in matcher.candidates(target)}

    def singles(layers: list[Layer], is_left: Collection[str]) -> list[Layer]:
        return [
            Layer(name, "", {part: name}, {part: of.shapes[part]}, order=of.order, anchor=of.anchor)
            for of in layers
            for part, name in of.parts.items()
            if name in is_left
        ]

    open_layers = [
        t
        for t in plan.parts.layers
        if t not in matcher.open or not matcher.candidates(t) or "" in t.parts
    ]
    targets = singles(open_layers, plan.parts.variables.keys() - plan.recipes.keys())
    sources = singles([s for s in plan.sources if s not in undecided or "" in s.parts], unused)
    if not any({"", "alpha"} & layer.parts.keys() for layer in (*targets, *sources)):
        return
    places = {name: index for index, name in enumerate(plan.parts.variables)}
    for target in targets:
        target.order = places[target.name]
    vectors = [list(filter(_is_no_kernel, side)) for side in (targets, sources)]
    loose = Matcher(vectors[0], vectors[1], plan.catalog.graph.flow if plan.catalog.graph else None)
    loose.run()
    for match in loose.matches.values():
        plan.recipes |= match.fit.recipes
        plan.reasons |= dict.fromkeys(match.fit.recipes, match.reason)


def _is_no_kernel(single: Layer) -> bool:
    """Also lets through a nameless vector whose axes of length 1 made it look like a kernel."""
    if "kernel" not in single.parts:
        return True
    return not split_name(single.name)[1] and sum(n > 1 for n in single.shapes["kernel"]) <= 1


def _settle_forget_bias(plan: FillPlan, chosen: float | None) -> None:
    assumed = []
    shown = {layer.parts.get("bias"): layer.forget_bias for layer in plan.sources}
    for name, recipe in plan.recipes.items():
        if recipe.transform == "lstm_bias":
            known = (chosen, recipe.forget_bias, shown.get(recipe.sources[0]))
            value = next((value for value in known if value is not None), None)
            if value is None:
                assumed.append(name)
                value = 0.0 if "cudnn_compatible" in recipe.sources[0] else DEFAULT_FORGET_BIAS
            plan.recipes[name] = dataclasses.replace(recipe, forget_bias=value)
    if assumed:
        console.notice(
            f"No graph shows the forget bias of {listing(assumed)}, so the cell's default is "
            "assumed. Pass --forget_bias if it had another."
        )


def _gap(layer: Layer, part: str, plan: FillPlan, matcher: Matcher) -> Gap:
    if match := matcher.matches.get(layer):
        switch = f" (pass {_SWITCHED_OFF_BY[part]})" if part in _SWITCHED_OFF_BY else ""
        return Gap(f"the checkpoint's {match.source.name} has no {part}{switch}")
    if rivals := matcher.candidates(layer, exact=True) or matcher.candidates(layer):
        names = [source.name for source in rivals]
        found = (matcher.sources_for(layer.parts[part], layer, source) for source in rivals)
        tensors = [tensor for sources in found for tensor in sources]
        if len(rivals) > 1:
            return Gap(f"{listing(names)} fit equally well", tensors)
        return Gap(f"{names[0]} fits more than one of the model's layers equally well", tensors)
    main = "kernel" if "kernel" in layer.parts else part
    layout, shape = plan.catalog.checkpoint.layout, layer.shapes[main]
    spare = [f"{n} ({layout[n]})" for n in plan.unused() if len(layout[n].shape) == len(shape)]
    hint = f", and {listing(spare, 3)} went unused" if spare else ""
    return Gap(f"no stored layer fits a {main or 'variable'} of shape {list(shape)}{hint}")
