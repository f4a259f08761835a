"""Times each step with and without XLA, and marks those that gain."""

import collections
import os
import statistics
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

Line = tuple[str, int]
"""A step's file, and the line of its decorator."""
_TURN, _LEAST_GAIN = 4, 1.1
_clock = time.perf_counter


class Timing:
    """The two forms take turns on a run's own calls, so that they meet the same machine."""

    def __init__(self, steps: Any, root: Path) -> None:
        self._root = root
        self._seconds: dict[Line, tuple[list[float], list[float]]] = {}
        self._counts: collections.Counter[Any] = collections.Counter()
        self._inner = steps.interceptors[-1]
        steps.interceptors.append(self._step)

    def _step(self, step: Any, given: Any, run: Callable[[], Any]) -> Any:
        code = step.function.__code__
        line = os.path.relpath(code.co_filename, self._root), code.co_firstlineno
        if line[0].startswith(("..", "ported/")):
            return self._inner(step, given, run)
        turn, place = divmod(self._counts[step], _TURN)
        self._counts[step] += 1
        step.is_compiled = turn % 2 == 1

        def timed() -> Any:
            start = _clock()
            results = run()
            if place:  # A turn's first call traces, compiles or warms the caches.
                own = self._seconds.setdefault(line, ([], []))
                own[step.is_compiled].append(_clock() - start)
            return results

        return self._inner(step, given, timed)

    def gains(self) -> dict[Line, float]:
        """Returns how many times as fast XLA made each step that it helped."""
        found = {
            line: statistics.median(plain) / statistics.median(compiled)
            for line, (plain, compiled) in self._seconds.items()
            if len(compiled) >= _TURN - 1
        }
        return {line: gain for line, gain in found.items() if gain >= _LEAST_GAIN}


def with_marks(files: dict[str, str], lines: Collection[Line]) -> dict[str, str]:
    """Returns the files with `@faithful.jit_compile` above these steps."""
    marked = dict(files)
    for name, number in sorted(lines, reverse=True):
        text = marked[name].split("\n")
        indent = text[number - 1].partition("@")[0]
        text.insert(number - 1, f"{indent}@faithful.jit_compile")
        marked[name] = "\n".join(text)
    return marked
