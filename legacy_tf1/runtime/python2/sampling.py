"""Python 2's `random`. Its stream of floats is today's, but it made choices from them otherwise."""

import math
import random
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any

from legacy_tf1.runtime.python2.ordering import has_old_order, in_old_order, old_hash

_WIDEST_FROM_A_FLOAT = 2**53


class Random(random.Random):
    def seed(self, a: Any = None, version: int = 1) -> None:
        is_own = a is None or isinstance(a, int)
        self._reseed(a if is_own else int(a) if hasattr(a, "__index__") else old_hash(a))

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> int:
        limits = (start,) if stop is None else (start, stop, step)
        if any(limit != int(limit) for limit in limits):
            raise ValueError("non-integer arg for randrange()")
        values = range(*map(int, limits))
        count = -((values.start - values.stop) // values.step)
        if count <= 0:
            raise ValueError("empty range for randrange()")
        if count >= _WIDEST_FROM_A_FLOAT:
            bits = int(1.00001 + math.log(count - 1, 2.0))
            return values[next(n for n in iter(lambda: self.getrandbits(bits), None) if n < count)]
        return values[int(self.random() * count)]

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    def choice(self, seq: Any) -> Any:
        return seq[int(self.random() * len(seq))]

    def shuffle(self, x: MutableSequence[Any], random: Callable[[], float] | None = None) -> None:
        for last in range(len(x) - 1, 0, -1):
            other = int((random or self.random)() * (last + 1))
            x[last], x[other] = x[other], x[last]

    def sample(self, population: Any, k: int) -> list[Any]:  # type: ignore[override]
        count = len(population)
        if not 0 <= k <= count:
            raise ValueError("sample larger than population")
        items: Sequence[Any] = in_old_order(population) if has_old_order(population) else population
        items = items if hasattr(items, "__getitem__") else list(items)
        few = 21 + (4 ** math.ceil(math.log(3 * k, 4)) if k > 5 else 0)
        if count <= few or isinstance(population, dict):  # Each one chosen leaves the pool.
            pool, chosen = list(items), []
            for left in range(count, count - k, -1):
                chosen.append(pool[place := int(self.random() * left)])
                pool[place] = pool[left - 1]
            return chosen
        places: dict[int, None] = {}
        while len(places) < k:
            places[int(self.random() * count)] = None
        return [items[place] for place in places]

    def _reseed(self, number: int | None) -> None:
        super().seed(number)


class _Shared(Random):
    """Works on the state that `random.random` and every library use."""

    def __init__(self) -> None:
        vars(self).update(random=random.random, getrandbits=random.getrandbits, _reseed=random.seed)


shared = _Shared()
