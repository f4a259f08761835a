"""Descriptions of named tensors that need no TensorFlow."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lockstep_common.errors import InputError

Array = npt.NDArray[Any]
Feed = Mapping[str, Array]


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """A shape, in which None stands for any size, and a NumPy type name."""

    shape: tuple[int | None, ...]
    dtype: str = "float32"

    @property
    def size(self) -> int:
        return math.prod(size or 0 for size in self.shape)

    def admits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and all(
            own in (None, other) for own, other in zip(self.shape, shape, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"


Layout = Mapping[str, TensorInfo]


class Computed(NamedTuple):
    """What one pass through a network computed, as tensors or arrays by name."""

    outputs: dict[str, Any]
    """Losses, rates and predictions."""
    layers: dict[str, Any]
    """Each layer's output, from first to last."""
    gradients: dict[str, Any]
    """By TF1 variable name, from the first layer to the last. Empty in inference."""


def conform_feed(feed: Feed, layout: Layout, origin: str) -> dict[str, Array]:
    """Returns the entries that a step needs, checked and cast to its types."""
    conformed = {}
    for name, info in layout.items():
        if name not in feed:
            raise InputError(f"{origin} has no {name}. A step needs {', '.join(layout)}.")
        value = np.asarray(feed[name])
        if not info.admits(value.shape) or not np.can_cast(value.dtype, info.dtype, "same_kind"):
            found = TensorInfo(value.shape, value.dtype.name)
            raise InputError(f"{origin}: {name} is {found}, but a step needs {info}.")
        conformed[name] = value.astype(info.dtype, copy=False)
    sizes = {name: len(value) for name, value in conformed.items()}
    if len(set(sizes.values())) > 1 or 0 in sizes.values():
        raise InputError(f"{origin}: all entries need one batch size above 0, but have {sizes}.")
    return conformed


def digest_of(value: Array) -> str:
    """Returns a short text that only arrays of the same type, shape and content share."""
    digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
    if value.dtype == object:
        digest.update(repr(value.tolist()).encode())
    else:
        digest.update(np.ravel(value).view(np.uint8).data)
    return digest.hexdigest()[:20]
