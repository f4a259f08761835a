"""Stops at a bad row, record or image, or leaves it out with `--skip_bad`."""

import contextlib
from collections.abc import Iterator

from lockstep_common import console
from lockstep_common.errors import InputError


class BadItems:
    """Stops at the first bad item or, with `skip`, names and counts each.

    None is for a command without `--skip_bad`, whose messages must not offer it.
    """

    def __init__(self, skip: bool | None = None) -> None:
        self.count = 0
        self.skip = skip

    def found(self, message: str) -> None:
        if not self.skip:
            offer = "" if self.skip is None else " --skip_bad leaves such items out."
            raise InputError(message + offer)
        self.count += 1
        console.notice(f"Skipped {message}")

    @contextlib.contextmanager
    def guard(self, place: str = "") -> Iterator[None]:
        """Wraps the handling of one item, which `place` locates."""
        try:
            yield
        except InputError as error:
            self.found(f"{place}: {error}" if place else str(error))

    def conclude(self, kept: int, origin: object) -> None:
        """States the count, and refuses an input of which nothing is left."""
        if self.count and not kept:
            raise InputError(f"Nothing in {origin} is usable. Fix the faults named above.")
        if self.count:
            console.warn(f"Bad items left out: {self.count}. The result covers the other {kept}.")
