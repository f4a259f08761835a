"""Scores how well the name of a model's layer matches that of a checkpoint's."""

import functools
from collections.abc import Collection, Iterator, Sequence

from converters.weights.layers import Layer, tokens

Words = tuple[str, ...]
SAME_NAME = 3
"""The first number of a score for two whole names that are equal."""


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
        self._named: dict[Words, list[Layer]] = {}
        self._containing: dict[Words, list[Layer]] = {}
        for source in sources:
            for words in self._spellings[source]:
                self._named.setdefault(words, []).append(source)
                for stretch in _stretches(words):
                    self._containing.setdefault(stretch, []).append(source)

    def namesakes(self, target: Layer, by_default_name: bool, is_whole: bool) -> list[Layer]:
        """Returns the sources that may score: those of its name, or else of a part of either."""
        own = (self._spellings if by_default_name else self._chosen_spellings)[target]
        found = [self._named.get(words, []) for words in own]
        if not is_whole:
            found += [self._containing.get(words, []) for words in own]
            found += [self._named.get(part, []) for words in own for part in _stretches(words)]
        return list(dict.fromkeys(source for sources in found for source in sources))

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
        return SAME_NAME if target == source else 2 if ends[-1] == len(long) else 1, len(short)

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


def _stretches(words: Words) -> Iterator[Words]:
    return (words[start:end] for end in range(len(words) + 1) for start in range(end))
