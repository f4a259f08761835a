"""The tensors that a partitioned variable left in pieces, which TensorFlow's reader hides."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from tf2.internals import slices_in

Slice = list[tuple[int, int]]
"""The start and the length on each axis."""

_FOOTER_BYTES = 48


def stored_slices(prefix: str | Path) -> dict[str, list[Slice]]:
    """Returns the slices of each partitioned tensor. The V1 format has no index, and gives none."""
    index = Path(f"{prefix}.index")
    if not index.is_file():
        return {}
    # The header's key is empty, and those of the slices' own data start with a zero byte.
    named = ((key, entry) for key, entry in _table(index.read_bytes()) if key[:1] > b"\0")
    return {key.decode(): slices for key, entry in named if (slices := slices_in(entry))}


def scattered(slices: dict[str, list[Slice]]) -> dict[str, list[str]]:
    """Returns, for each name that holds one slice of a tensor, the names that hold all of them.

    An optimizer that was made inside a partitioner's scope stored each slice of a slot under a name
    of its own, such as `kernel/t_0/Adam` and `kernel/t_1/Adam`.
    """
    groups: dict[str, list[str]] = {}
    for name in (name for name, pieces in slices.items() if len(pieces) == 1):
        groups.setdefault(re.sub(r"\d+(?=/[^/]*$)", "", name), []).append(name)
    return {
        name: names
        for names in groups.values()
        if len({str(slices[other]) for other in names}) == len(names) > 1
        for name in names
    }


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields the keys and values of an uncompressed LevelDB table."""
    footer = io.BytesIO(content[-_FOOTER_BYTES:])
    _number(footer), _number(footer)  # Where the unused block of metadata lies.
    for _, place in _block(content, footer):
        yield from _block(content, io.BytesIO(place))


def _block(content: bytes, place: io.BytesIO) -> Iterator[tuple[bytes, bytes]]:
    start = _number(place)
    block = content[start : start + _number(place)]
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    entries, key = io.BytesIO(block), b""
    while entries.tell() < end:
        shared, fresh, size = _number(entries), _number(entries), _number(entries)
        key = key[:shared] + entries.read(fresh)
        yield key, entries.read(size)


def _number(stream: io.BytesIO) -> int:
    """Reads a varint."""
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else (byte & 0x7F) | _number(stream) << 7
