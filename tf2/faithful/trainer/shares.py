"""Deals the rows of a step's arguments out to several devices."""

import enum
import inspect
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np


class Pool(enum.Enum):
    """How a loss over a batch is made of the losses over its parts."""

    MEAN = "mean"
    SUM = "sum"


class Shares:
    """A step's arguments in order. Those with rows have a free first size, or that of all devices.

    A batch whose rows cannot be dealt out fairly goes whole to each device, and the first counts.
    """

    def __init__(self, method: Any, arguments: Mapping[str, Any], count: int) -> None:
        bound = inspect.signature(method).bind(**arguments)
        bound.apply_defaults()
        specs, self._count = method.input_signature, count
        pairs = zip(bound.args, specs, strict=True)
        self.whole = [np.asarray(value, spec.dtype.as_numpy_dtype) for value, spec in pairs]
        fixed = [spec.shape[0] if spec.shape.rank else None for spec in specs]
        self._rows = {
            place: len(value)
            for place, value in enumerate(self.whole)
            if value.ndim and fixed[place] in (None, len(value) / count)
        }
        if not self._rows and any(fixed):
            sys.exit(
                f"{method.__name__} takes a fixed number of rows, so {count} devices need "
                f"{count} times that many in a batch."
            )
        self.has_fixed_rows = any(fixed[place] for place in self._rows)
        sizes = set(self._rows.values())
        is_fair = len(sizes) == 1 or not any(size % count for size in sizes)
        self.are_dealt = is_fair and min(sizes, default=0) >= count

    def of_devices(self) -> list[list[Any]]:
        shares = [list(self.whole) for _ in range(self._count)]
        for place in self._rows if self.are_dealt else ():
            parts = np.array_split(self.whole[place], self._count)
            for share, part in zip(shares, parts, strict=True):
                share[place] = part
        return shares

    def doubled(self) -> list[Any]:
        """Returns the whole batch with each row twice."""
        return [np.concatenate([v, v]) if n in self._rows else v for n, v in enumerate(self.whole)]

    def weights(self, pool: Pool) -> Any:
        """Returns by how much each device's gradients count."""
        if not self.are_dealt:
            return np.eye(self._count, dtype=np.float32)[0]
        rows = range(next(iter(self._rows.values())))
        sizes = np.array([len(part) for part in np.array_split(rows, self._count)], np.float32)
        return sizes / sizes.sum() if pool is Pool.MEAN else np.ones_like(sizes)
