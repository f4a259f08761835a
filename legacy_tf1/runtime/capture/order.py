"""Keeps the order of a run's calls in bounded space, by folding what repeats."""

from lockstep_common.checkpoints.captures import OrderEntry

_LONGEST_PERIOD = 16
_MOST_ENTRIES = 500


class FoldedOrder:
    def __init__(self) -> None:
        self.entries: list[OrderEntry] = []
        self.is_whole = True

    def add(self, call: OrderEntry) -> None:
        self.is_whole &= len(self.entries) < _MOST_ENTRIES
        if self.is_whole:
            self.entries.append(call)
            while any(map(self._fold, range(1, min(len(self.entries), _LONGEST_PERIOD + 1)))):
                pass

    def _fold(self, period: int) -> bool:
        """Joins the last entries with those before them, and returns whether they were alike."""
        tail, earlier = tuple(self.entries[-period:]), self.entries[-period - 1]
        if earlier.calls == tail:
            self.entries[-period - 1 :] = [OrderEntry(repeat=earlier.repeat + 1, calls=tail)]
        elif tuple(self.entries[-2 * period : -period]) == tail:
            self.entries[-2 * period :] = [OrderEntry(repeat=2, calls=tail)]
        else:
            return False
        return True
