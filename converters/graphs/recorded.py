"""What a script was fed, drew and got in the calls that its capture kept."""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping

from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import slice_of
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.captures import Capture, KeptCall
from lockstep_common.errors import InputError
from lockstep_common.formats.npz import NpzFile
from lockstep_common.formats.traces import ArrayFile
from lockstep_common.tensors import Array

KEY = re.compile(r"step(\d+)/(?:(fetched|foreign|drawn/\d+)/)?(.+)")
"""A key of `calls.npz`: the call, what the value is unless it is an input, and its tensor."""


@dataclasses.dataclass
class Recorded:
    """One call as it really went."""

    kept: KeptCall
    before: Mapping[str, Array] | None
    """The variables that it used, if the capture has them."""
    after: Mapping[str, Array] | None
    continues_run: bool
    """Whether the calls kept before it are all that had changed its variables since the start."""
    results: dict[str, Array] = dataclasses.field(default_factory=dict)
    foreign: dict[str, Array] = dataclasses.field(default_factory=dict)
    """The results of Python code and of tables."""
    draws: dict[str, list[Array]] = dataclasses.field(default_factory=dict)
    """By random op."""


def read_recorded(graph: SavedGraph, capture: Capture) -> list[Recorded]:
    """Returns each kept call. The variables' values stay in their files until they are read."""
    calls = list(_with_states(graph, capture))
    path = graph.checkpoint.prefix.parent / captures.CALLS
    with contextlib.closing(ArrayFile(path)) as file:
        for match in (m for m in map(KEY.fullmatch, file) if m and m[2]):
            if int(match[1]) >= len(calls):
                raise InputError(f"{path} is not from the run of {captures.DESCRIPTION}.")
            call, tensor = calls[int(match[1])], match[3]
            if match[2].startswith("drawn"):
                call.draws.setdefault(tensor.partition(":")[0], []).append(file[match[0]])
            else:
                (call.results if match[2] == "fetched" else call.foreign)[tensor] = file[match[0]]
    return calls


def _with_states(graph: SavedGraph, capture: Capture) -> Iterator[Recorded]:
    files = _StateFiles(graph)
    latest: dict[str, str] = collections.defaultdict(lambda: captures.BEFORE)
    for number, kept in enumerate(capture.calls):
        if kept.before is None or kept.after is None:
            if capture.format_version > 1 or number:
                yield Recorded(kept, None, None, continues_run=capture.format_version == 1)
                continue
            # Version 1 has the state before its first call, and after its last.
            last = dict.fromkeys(graph.storage, captures.AFTER)
            yield Recorded(kept, {}, None if capture.calls[1:] else _State(files, last), True)
            continue
        continues = not kept.is_setup and all(latest[v] == key for v, key in kept.before.items())
        latest |= kept.after if continues else {}
        yield Recorded(kept, _State(files, kept.before), _State(files, kept.after), continues)


class _StateFiles:
    def __init__(self, graph: SavedGraph) -> None:
        self._graph, self._folder = graph, graph.checkpoint.prefix.parent
        self._checkpoints = {captures.BEFORE: graph.checkpoint}

    def read(self, variable: str, key: str) -> Array:
        source: Mapping[str, Array]
        if key in (captures.BEFORE, captures.AFTER):
            if key not in self._checkpoints:
                from tf2.checkpoints.reading import open_checkpoint

                self._checkpoints[key] = open_checkpoint(self._folder / key)
            name, slice_spec = self._graph.storage.get(variable, (variable, ""))
            if name in (source := self._checkpoints[key]):
                return source[name][slice_of(slice_spec)]
        else:
            with contextlib.closing(NpzFile(self._folder / captures.STATES)) as source:
                if key in source:
                    return source[key]
        raise InputError(f"{self._folder} is damaged: it lacks {variable}. Record the run again.")


class _State(Mapping[str, Array]):
    def __init__(self, files: _StateFiles, keys: Mapping[str, str]) -> None:
        self._files, self._keys = files, keys

    def __getitem__(self, variable: str) -> Array:
        return self._files.read(variable, self._keys[variable])

    def __contains__(self, variable: object) -> bool:
        return variable in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
