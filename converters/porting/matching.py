"""Pairs a model's layers with a checkpoint's: by name, then by kind, shape and order."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

from converters.graphs.dataflow import Dataflow
from converters.porting.layers import RECURRENT, Layer, natural_key, series_of, tokens
from converters.porting.recipes import Fit, fit

Words = tuple[str, ...]


class NameScores:
    """Scores by the words that two names share, unless their numbering differs."""

    def __init__(self, targets: Sequence[Layer], sources: Sequence[Layer]) -> None:
        self._spellings = {
            layer: [words for name in (layer.name, *layer.aliases) if (words := _words(name))]
            for layer in (*targets, *sources)
        }
        self._chosen_spellings = {
            layer: [w for n in (layer.name, *layer.aliases) if (w := _words(n, layer.made_up))]
            for layer in targets
        }
        self._sides = (targets, sources)
        self._numbers = functools.cache(self._numbers_of_series)

    def score(self, target: Layer, source: Layer, by_default_name: bool) -> tuple[int, int]:
        """Scores how well two layers' names match. Higher is better, and (0, 0) is no match."""
        empty = set() if by_default_name else set(_words(target.default_name))
        own = (self._spellings if by_default_name else self._chosen_spellings)[target]
        pairs = ((t, s) for t in own for s in self._spellings[source])
        telling = (pair for pair in pairs if not empty.issuperset(sorted(pair, key=len)[0]))
        return max((self._score(*pair) for pair in telling), default=(0, 0))

    def _score(self, target: Words, source: Words) -> tuple[int, int]:
        short, long = sorted((target, source), key=len)
        starts = [i for i in range(len(long) - len(short) + 1) if long[i : i + len(short)] == short]
        # `dense` is not `dense_1`, but `lstm` may be `lstm/cell`.
        ends = [i + len(short) for i in starts]
        ends = [end for end in ends if end == len(long) or not long[end].isdigit()]
        series = tuple(word for word in short if not word.isdigit())
        if not ends or not (series or target == source) or self._is_renumbered(series):
            return 0, 0
        return 3 if target == source else 2 if ends[-1] == len(long) else 1, len(short)

    def _is_renumbered(self, series: Words) -> bool:
        """Returns whether the two sides number a series differently.

        `conv1` to `conv3` against `Conv` to `Conv_2`: equal names would be off by one.
        """
        own, stored = self._numbers(0, series), self._numbers(1, series)
        if not own or not stored or own == stored:
            return False
        return len(own) == len(stored) or len(set(stored)) < len(stored)

    def _numbers_of_series(self, side: int, series: Words) -> list[Words]:
        found = []
        for layer in self._sides[side]:
            for words in self._spellings[layer]:
                places = [i for i, word in enumerate(words) if not word.isdigit()][-len(series) :]
                if series and tuple(words[i] for i in places) == series:
                    found.append(tuple(word for word in words[places[0] :] if word.isdigit()))
                    break
        return sorted(found)


def _words(name: str, left_out: Collection[str] = ()) -> Words:
    name = "/".join(step for step in name.split("/") if step not in left_out)
    return tuple(str(int(word)) if word.isdigit() else word for word in tokens(name))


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
        self.open, self._free = list(targets), set(sources)
        self.matches: dict[Layer, Match] = {}
        self.side_by_side: list[Layer] = []
        """Paired by numbering alone, because neither comes after the other."""
        self._flow, self._names = flow, NameScores(targets, sources)
        self._fits = {
            target: {source: found for source in sources if (found := fit(target, source))}
            for target in targets
        }

    def pin(self, target: Layer, source: Layer, reason: str) -> None:
        if target in self.open and source in self._fits[target]:
            self.matches[target] = Match(source, self._fits[target][source], reason)
            self.open.remove(target)
            self._free.discard(source)

    def withdraw(self, layer: Layer) -> None:
        self._free.discard(layer)
        if layer in self.open:
            self.open.remove(layer)

    def candidates(self, target: Layer, exact: bool = False) -> list[Layer]:
        found = [
            s
            for s, f in self._fits[target].items()
            if s in self._free and (f.is_exact or not exact)
        ]
        directed = [source for source in found if source.direction == target.direction]
        return directed if target.direction and directed else found

    def sources_for(self, variable: str, target: Layer, source: Layer) -> tuple[str, ...]:
        """Returns the tensors of a candidate that would fill this variable."""
        recipe = self._fits[target][source].recipes.get(variable)
        return recipe.sources if recipe else ()

    def release(self, source: Layer) -> None:
        self._free.add(source)

    def run(self) -> None:
        self._share_cells()
        stages: list[Callable[[], None]] = [  # From the strongest evidence to the weakest.
            lambda: self._by_name(by_default_name=False),
            lambda: self._by_elimination(exact=True),
            lambda: self._by_elimination(exact=False),
            self._by_siblings,
            self._by_neighbours,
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

    def _by_name(self, by_default_name: bool) -> None:
        scores = {
            (target, source): score
            for target in self.open
            for source in self.candidates(target)
            if any(score := self._names.score(target, source, by_default_name))
        }
        best: dict[Layer, list[tuple[int, int]]] = {}
        for pair, score in scores.items():
            for layer in pair:
                best.setdefault(layer, []).append(score)
        clear = [
            pair
            for pair, score in scores.items()
            if all(max(best[layer]) == score and best[layer].count(score) == 1 for layer in pair)
        ]
        for target, source in clear:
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

    def _groups(self, exact: bool) -> Iterator[Group]:
        groups: list[Group] = []
        for target in self.open:
            if sources := self.candidates(target, exact):
                joined = [group for group in groups if not set(sources).isdisjoint(group[1])]
                groups = [group for group in groups if group not in joined]
                sources = list(dict.fromkeys([*(s for g in joined for s in g[1]), *sources]))
                groups.append(([*(t for group in joined for t in group[0]), target], sources))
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
