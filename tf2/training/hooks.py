"""What a trainer's hooks get from the training loop."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.runs.program import Start
from lockstep_common.runs.run import Run

Batch = Mapping[str, tf.Tensor]
"""The entries of the program's `feed_layout`. Noise is among them, so a trace can replace it."""
Step = Callable[[Batch], Mapping[str, tf.Tensor]]


class Loop(Protocol):
    start: Start[Any]
    run: Run

    @property
    def position(self) -> Position: ...

    def compile(self, step: Step) -> Step: ...

    def summaries(self, folder: Path) -> AbstractContextManager[None]: ...

    def write_scalars(
        self, folder: Path, scalars: Mapping[str, float], step: int | None = None
    ) -> None: ...
