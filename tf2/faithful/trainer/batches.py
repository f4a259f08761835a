"""Reads the batches that a generated `train.py` trains on."""

import itertools
import re
import runpy
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Batch = Mapping[str, Any]
METHOD = "step method"
"""The key under which a batch may name the one step that it is for."""
ORDER = "step order"
"""The key under which a file of numbered batches may list their numbers, with repeats."""


def read_arrays(file: str | Path) -> dict[str, Any]:
    """Reads an `.npz` file. A key under `lengths/` gives strings their last zero bytes back."""
    with np.load(file) as archive:
        arrays = dict(archive)
    for key in [key for key in arrays if f"lengths/{key}" in arrays]:
        if arrays[key].dtype.kind == "S":
            pairs = zip(arrays[key].flat, arrays.pop(f"lengths/{key}").flat, strict=True)
            texts = [text.ljust(length, b"\0") for text, length in pairs]
            arrays[key] = np.array(texts, object).reshape(arrays[key].shape)
    return arrays


def read_batches(file: str | Path, size: int | None = None) -> list[Batch]:
    """Reads one batch for each prefix such as `step0/`, or else cuts the arrays into batches."""
    arrays = read_arrays(file)
    numbered: dict[int, dict[str, Any]] = {}
    for match in filter(None, (re.fullmatch(r"step(\d+)/(.+)", key) for key in [*arrays])):
        numbered.setdefault(int(match[1]), {})[match[2]] = arrays.pop(match.string)
    if numbered or not size:
        order = arrays.pop(ORDER, sorted(numbered))
        return [arrays | numbered[number] for number in order] or [arrays]
    lengths = {len(array) for array in arrays.values() if array.ndim}
    if len(lengths) != 1 or min(lengths) < size:
        sys.exit(f"--batch_size={size} does not fit {file}, whose arrays have {lengths} rows.")
    return [
        {key: array[start : start + size] if array.ndim else array for key, array in arrays.items()}
        for start in range(0, min(lengths) - size + 1, size)
    ]


def batches_from(source: str, size: int | None, count: int | None) -> Iterator[Batch]:
    """Yields `count` batches of an `.npz` file or of FILE.py:FUNCTION, or else each once."""
    is_archive = source.lower().endswith(".npz")
    file, _, name = (source, "", "") if is_archive else source.rpartition(":")
    if not Path(file).is_file():
        sys.exit(f"--data={source} is neither an .npz file nor FILE.py:FUNCTION.")
    if is_archive:
        batches = read_batches(file, size)
        return itertools.islice(itertools.cycle(batches), count or len(batches))
    sys.path.append(str(Path(file).resolve().parent))
    if not callable(function := runpy.run_path(file).get(name)):
        sys.exit(f"{file} has no function {name}.")
    return itertools.islice(function(), count)
