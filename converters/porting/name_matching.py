"""How well the name of a model's layer matches that of a checkpoint's."""

import functools
from collections.abc import Sequence

from converters.porting.layers import Layer, tokens

Words = tuple[str, ...]


class NameScores:
    """Scores by the words that two names share, unless their numbering differs."""

    def __init__(self, targets: Sequence[Layer], sources: Sequence[Layer]) -> None:
        self._spellings = {
            layer: [words for name in (layer.name, *layer.aliases) if (words := _words(name))]
            for layer in (*targets, *sources)
        }
        self._sides = (targets, sources)
        self._numbers = functools.cache(self._numbers_of_series)

    def score(self, target: Layer, source: Layer, by_default_name: bool) -> tuple[int, int]:
        """Higher is better, and (0, 0) is no match."""
        empty = set() if by_default_name else set(_words(target.default_name))
        pairs = ((t, s) for t in self._spellings[target] for s in self._spellings[source])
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
        """`conv1` to `conv3` against `Conv` to `Conv_2`: equal names would be off by one."""
        mine, theirs = self._numbers(0, series), self._numbers(1, series)
        if not mine or not theirs or mine == theirs:
            return False
        return len(mine) == len(theirs) or len(set(theirs)) < len(theirs)

    def _numbers_of_series(self, side: int, series: Words) -> list[Words]:
        found = []
        for layer in self._sides[side]:
            for words in self._spellings[layer]:
                places = [i for i, word in enumerate(words) if not word.isdigit()][-len(series) :]
                if series and tuple(words[i] for i in places) == series:
                    found.append(tuple(word for word in words[places[0] :] if word.isdigit()))
                    break
        return sorted(found)


def _words(name: str) -> Words:
    return tuple(str(int(word)) if word.isdigit() else word for word in tokens(name))
