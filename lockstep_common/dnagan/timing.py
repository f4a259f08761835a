"""What either path's `dataset` module does when it is run as a script."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from lockstep_common import cli, console
from lockstep_common.dnagan.settings import Settings

BATCHES = 100


def settings_to_time(arguments: Sequence[str], usage: str) -> Settings:
    line = cli.parse(arguments, usage, Settings)
    line.expect()
    settings = line.options(Settings)
    return settings if settings.attributes else settings.updated(attributes=("Bangs", "Smiling"))


def time_batches(read: Callable[[], tuple[Sequence[Any], Sequence[Any]]]) -> None:
    """`read` returns the next image batches and label batches."""
    began = time.perf_counter()
    for _ in console.progress(range(BATCHES), unit="batch"):
        images, labels = read()
    console.say(f"{BATCHES} batches in {time.perf_counter() - began:.2f} s")
    for name, batches in (("images", images), ("labels", labels)):
        console.say(f"{name}: {' '.join(str(tuple(batch.shape)) for batch in batches)}")
