"""The cases recorded on TensorFlow 1.15.5. tests/regression/reference/README.md has the format."""

import contextlib
import json
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

from lockstep_common.formats.npz import NpzFile
from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command

FOLDER = Path(__file__).resolve().parents[1] / "regression" / "reference"
_CHUNK = 2**15


class ReferenceCase:
    def __init__(self, name, folder):
        """Writes the case's checkpoint and feed into the folder."""
        self.name, self.folder = name, folder
        self.spec = json.loads((FOLDER / f"{name}.json").read_text())
        self.program = self.spec["pipeline"]
        self.flags = [f"--{flag}={value}" for flag, value in self.spec["flags"].items()]
        self.start = self.tensors("checkpoint")
        self.checkpoint = save_tensors(folder / "start.ckpt", self.start)
        self.feed = folder / "feed.npz"
        np.savez(self.feed, **self.tensors("feed"))

    def tensors(self, part):
        return {name: self.value(part, name) for name in self.spec[part]}

    def value(self, part, name):
        entry = self.spec[part][name]
        if "values" in entry:
            return np.array(entry["values"], entry["dtype"])
        seed = (zlib.crc32(name.encode()) + self.spec["seed"]) & 0xFFFFFFFF
        draws = np.random.RandomState(seed).uniform(-1, 1, entry["shape"])
        draws *= entry["spread"]
        draws += entry["center"]
        return np.array(np.floor(draws) if "int" in entry["dtype"] else draws, entry["dtype"])

    def trace(self, impl):
        output = self.folder / f"{impl}.npz"
        files = [f"--checkpoint={self.checkpoint}", f"--feed={self.feed}", f"--output={output}"]
        arguments = [self.program, f"--impl={impl}", *files, *self.flags]
        run_command("lockstep", "trace", *arguments).check()
        return output

    def trace_in_memory(self, impl):
        """The same tensors without their file, which takes gigabytes."""
        tensors = {}
        keeping = contextlib.nullcontext(tensors.__setitem__)
        with mock.patch("converters.compare.trace_program.writing_trace", return_value=keeping):
            self.trace(impl)
        return tensors

    @staticmethod
    def mapped(path):
        """A trace's tensors where they lie in its file, which spares copying them."""
        with contextlib.closing(NpzFile(path)) as file:
            places = {key: (file.header(key), file.plain_offset(key)) for key in file}
        content = np.memmap(path, np.uint8, "r")
        return {key: np.ndarray(h.shape, h.dtype, content, at) for key, (h, at) in places.items()}

    def mismatches(self, trace):
        """The relative L2 error of each tensor that is past its recorded tolerance."""
        found = {}
        with np.load(FOLDER / f"{self.name}.npz") as recorded:
            for key, tolerance in self.spec["tolerance"].items():
                value = trace[key].reshape(-1)
                start = self.start[key.removeprefix("final/")] if key.startswith("final/") else 0
                start = np.broadcast_to(np.ravel(start), value.shape)
                gap = np.linalg.norm(_digest(value, start) - recorded[key])
                error = gap / max(np.linalg.norm(recorded[key]), 1e-30)
                if not error <= tolerance:
                    found[key] = error
        return found


def _digest(flat, start):
    def moved(part):
        return np.subtract(flat[part], start[part], dtype=np.float64)

    count = min(flat.size, 64)
    places = np.linspace(0, flat.size - 1, count).astype(int)
    parts = (moved(slice(first, first + _CHUNK)) for first in range(0, flat.size, _CHUNK))
    squares = sum(np.einsum("i,i", part, part) for part in parts)
    return np.array([*moved(places), np.sqrt(count * squares / flat.size)])
