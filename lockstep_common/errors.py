"""The one exception for wrong input, and helpers for wording its message."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's input is wrong. Commands print the message and exit with status 2."""


def suggestion(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns a sentence that offers the nearest candidate, with a leading space, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""


def listing(names: Iterable[str], limit: int = 5) -> str:
    """Returns the first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
