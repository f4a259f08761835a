"""Pairs a model's layers with a checkpoint's: by name, then by kind, shape and order."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

from converters.graphs.dataflow import Dataflow
from converters.weights.layers import RECURRENT, Layer, natural_key, series_of, tokens
from converters.weights.name_scores import SAME_NAME, NameScores
from converters.weights.recipes import Fit, Fits, Form, fit, form_of

Group = tuple[list[Layer], list[Layer]]
"""Model layers and checkpoint layers that compete for one another."""


@dataclasses.dataclass(frozen=True)
class Match:
    source: Layer
    fit: Fit
    reason: str


class Matcher:
    """Pairs only what the evidence decides. The rest stays in `open`, with its `candidates`."""

    def __init__(
        self,
        targets: Sequence[Layer],
        sources: Sequence[Layer],
        flow: Dataflow | None,
        trusts_order: bool = False,
    ) -> None:
        self._trusts_order = trusts_order
        self.open, self._free = dict.fromkeys(targets), set(sources)
        self.matches: dict[Layer, Match] = {}
        self.side_by_side: list[Layer] = []
        """Paired by numbering alone, because neither comes after the other."""
        self._flow, self._names = flow, NameScores(targets, sources)
        self._fits = Fits(sources)

    def pin(self, target: Layer, source: Layer, reason: str) -> None:
        if target in self.open and source in self._fits[target] and (found := fit(target, source)):
            self.matches[target] = Match(source, found, reason)
            del self.open[target]
            self._free.discard(source)

    def withdraw(self, layer: Layer) -> None:
        self._free.discard(layer)
        self.open.pop(layer, None)

    def candidates(self, target: Layer, exact: bool = False) -> list[Layer]:
        found = [
            s
            for s, is_exact in self._fits[target].items()
            if s in self._free and (is_exact or not exact)
        ]
        direction = target.direction
        return [source for source in found if direction and source.direction == direction] or found

    def sources_for(self, variable: str, target: Layer, source: Layer) -> tuple[str, ...]:
        """Returns the tensors of a candidate that would fill this variable."""
        found = fit(target, source)
        recipe = found.recipes.get(variable) if found else None
        return recipe.sources if recipe else ()

    def release(self, source: Layer) -> None:
        self._free.add(source)

    def run(self) -> None:
        self._share_cells()
        stages: list[Callable[[], None]] = [  # From the strongest evidence to the weakest.
            lambda: self._by_name(by_default_name=False, is_whole=True),
            lambda: self._by_name(by_default_name=False),
            lambda: self._by_elimination(exact=True),
            lambda: self._by_elimination(exact=False),
            self._by_siblings,
            self._by_neighbours,
            lambda: self._by_name(by_default_name=True, is_whole=True),
            lambda: self._by_name(by_default_name=True),
        ]
        while self.open and any(map(self._advances, stages)):
            pass

    def _advances(self, stage: Callable[[], None]) -> bool:
        before = len(self.open)
        stage()
        return len(self.open) < before

    def _share_cells(self) -> None:
        """Pairs one TF1 cell with both directions of a bidirectional layer, if it served both."""
        for source in [s for s in self._free if s.kind in RECURRENT and s.uses == 2]:
            takers = [target for target in self.open if source in self._fits[target]]
            rivals = {other for target in takers for other in self._fits[target]}
            if sorted(target.direction for target in takers) == ["bw", "fw"] and len(rivals) == 1:
                for target in takers:
                    self.pin(target, source, "shared cell")

    def _by_name(self, by_default_name: bool, is_whole: bool = False) -> None:
        """Pairs the layers that are each other's one best namesake. Equal names cost the least."""
        scores = {
            (target, source): score
            for alike, sources in self._alike()
            for allowed in [set(sources)]
            for target in alike
            for source in self._names.namesakes(target, by_default_name, is_whole)
            if source in allowed
            and (score := self._names.score(target, source, by_default_name))[0]
            >= (SAME_NAME if is_whole else 1)
        }
        best: dict[Layer, list[tuple[int, int]]] = {}
        for pair, score in scores.items():
            for layer in pair:
                best.setdefault(layer, []).append(score)
        tops = {layer: max(found) for layer, found in best.items() if found.count(max(found)) == 1}
        for (target, source), score in scores.items():
            if tops.get(target) == tops.get(source) == score:
                self.pin(target, source, "name")

    def _by_elimination(self, exact: bool) -> None:
        for targets, sources in list(self._groups(exact)):
            reason = "shape"
            if len(sources) > len(targets):
                sources, reason = self._narrowed(sources), "scope and shape"
            if len(sources) == len(targets) == 1:
                self.pin(targets[0], sources[0], reason)
            elif len(sources) == len(targets):
                self._by_order(targets, sources)

    def _by_siblings(self) -> None:
        """Pairs a block's last open layer with the one in the scope of the block's other layer."""
        blocks: dict[str, list[Layer]] = {}
        for target in (*self.matches, *self.open):
            blocks.setdefault(target.name.rpartition("/")[0], []).append(target)
        for name, layers in blocks.items():
            matched = [self.matches[layer].source for layer in layers if layer in self.matches]
            if name and len(layers) == 2 and len(matched) == 1:
                inside = f"{matched[0].name}/"
                found = [s for s in self.candidates(layers[1]) if s.name.startswith(inside)]
                if len(found) == 1:
                    self.pin(layers[1], found[0], "scope and shape")

    def _by_neighbours(self) -> None:
        """Pairs a lone layer between two matched ones with the one that the graph has
        between them.
        """
        ordered = sorted([*self.matches, *self.open], key=lambda layer: layer.order or 0)
        for before, target, after in zip(ordered, ordered[1:], ordered[2:], strict=False):
            if self._flow and target in self.open and {before, after} <= self.matches.keys():
                first, last = self.matches[before].source, self.matches[after].source
                between = [
                    source
                    for source in self.candidates(target)
                    if self._leads_to(first, source) and self._leads_to(source, last)
                ]
                if len(between) == 1:
                    self.pin(target, between[0], "neighbours")

    def _alike(self, exact: bool = False) -> list[Group]:
        """Returns the open layers of each form and direction, with their candidates."""
        alike: dict[tuple[Form, str], list[Layer]] = {}
        for target in self.open:
            alike.setdefault((form_of(target), target.direction), []).append(target)
        return [(targets, self.candidates(targets[0], exact)) for targets in alike.values()]

    def _groups(self, exact: bool) -> Iterator[Group]:
        groups: list[Group] = []
        for targets, sources in self._alike(exact):
            if sources:
                joined = [group for group in groups if not set(sources).isdisjoint(group[1])]
                groups = [group for group in groups if group not in joined]
                sources = list(dict.fromkeys([*(s for g in joined for s in g[1]), *sources]))
                groups.append(([*(t for group in joined for t in group[0]), *targets], sources))
        return iter(groups)

    def _narrowed(self, sources: list[Layer]) -> list[Layer]:
        """Keeps the sources in the scope of the matches so far, where there are several
        networks.
        """
        scopes = {match.source.name.partition("/")[0] for match in self.matches.values()}
        within = [source for source in sources if {source.name.partition("/")[0]} == scopes]
        if self._trusts_order and self.matches:  # An auxiliary head leads nowhere in the model.
            last = self.matches[max(self.matches, key=lambda layer: layer.order or 0)].source
            return [s for s in within or sources if self._leads_to(s, last)] or sources
        return within or sources

    def _by_order(self, targets: list[Layer], sources: list[Layer]) -> None:
        targets = sorted(targets, key=lambda layer: layer.order or 0)
        unsure: set[Layer] = set()
        if self._flow and all(source.order is not None for source in sources):
            sources, reason = sorted(sources, key=lambda layer: layer.order or 0), "graph order"
            pairs = list(zip(targets, sources, strict=True))
            for (one, earlier), (other, later) in itertools.pairwise(pairs):
                if not self._leads_to(earlier, later):
                    is_numbered = _is_series([one, other]) and _is_series([earlier, later])
                    unsure |= set() if is_numbered or self._trusts_order else {one, other}
                    self.side_by_side += [one, other] if is_numbered else []
        elif _is_series(sources):
            sources, reason = sorted(sources, key=lambda s: natural_key(s.name)), "numbering"
        elif self._trusts_order:
            sources, reason = sorted(sources, key=_alphabetical), "order of names"
        else:
            return
        pairs = list(zip(targets, sources, strict=True))
        if all(source in self._fits[target] for target, source in pairs):
            for target, source in pairs:
                if target not in unsure:
                    self.pin(target, source, reason)

    def _leads_to(self, earlier: Layer, later: Layer) -> bool:
        if self._flow is None or earlier.anchor is None or later.anchor is None:
            return False
        return later.anchor in self._flow.downstream([earlier.anchor])


def _alphabetical(layer: Layer) -> list[str]:
    return [word.zfill(9) if word.isdigit() else word for word in tokens(layer.name)]


def _is_series(layers: Sequence[Layer]) -> bool:
    """Returns whether their names differ in numbers only, so that they say nothing but the
    order.
    """
    names = [layer.name for layer in layers]
    return len(set(map(series_of, names))) == 1 and len(set(map(natural_key, names))) == len(names)
