"""The tables of what `lockstep run` supplies. One more name is one line here, and one test."""

import functools

from legacy_tf1.runtime.names import contrib, keras, libraries, python2, tensorflow
from legacy_tf1.runtime.views import Supply


@functools.cache
def supply_for(is_python_2: bool) -> Supply:
    tables = [tensorflow, contrib, keras, libraries, *([python2] if is_python_2 else [])]

    def joined(kind: str) -> dict[str, str]:
        return {key: value for table in tables for key, value in getattr(table, kind, {}).items()}

    return Supply(*map(joined, ("NAMES", "MODULES", "ALIASES", "ADVICE", "ON_FIRST_USE")))
