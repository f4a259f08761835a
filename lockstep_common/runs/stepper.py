"""The view of an implementation through which traces and comparisons drive either path."""

from collections.abc import Iterator
from typing import Protocol

from lockstep_common.checkpoints.record import Position
from lockstep_common.tensors import Array, Computed, Feed, TensorInfo


class Stepper(Protocol):
    """All state goes by TF1 checkpoint names, and all values are NumPy arrays."""

    def trace_inference(self, feed: Feed) -> Computed:
        """Runs the network once, and changes no state."""

    def layout(self) -> dict[str, TensorInfo]: ...

    def read(self, name: str) -> Array: ...

    def write(self, name: str, value: Array) -> None: ...

    def feeds(self, position: Position) -> Iterator[Feed]:
        """Yields what training would be fed from this position to the end of its epoch."""

    def trace_step(self, feed: Feed) -> Computed:
        """Runs the step that training runs, update included."""

    def close(self) -> None: ...
