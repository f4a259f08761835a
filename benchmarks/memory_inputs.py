"""Raw files of any size for the memory benchmark. Each function fills the working folder."""

import io
import os
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from lockstep_common.formats.npz import add_blocks


def ocr(count: int) -> None:
    _images([f"{n}.jpg" for n in range(count)], (100, 32))
    Path("labels.csv").write_text("".join(f"{n}.jpg,w{n}\n" for n in range(count)))


def arcface(count: int) -> None:
    _images([f"{n // 50}/{n}.jpg" for n in range(count)], (112, 112))
    face = _jpeg((112, 112))
    faces = [bytes(bytearray(face)) for _ in range(count)]  # Copies, or a pickle stores one.
    Path("pairs.bin").write_bytes(pickle.dumps((faces, [True, False] * (count // 4)), 4))


def motivation(count: int) -> None:
    random, width = np.random.default_rng(0), 4800
    centres = random.random((10, width), np.float32)
    sizes = [len(rows) for rows in np.array_split(range(count), count // 1000 + 1)]
    with zipfile.ZipFile("vectors.npz", "w") as archive:
        for key in "asm":
            blocks = (
                centres[np.arange(n) % 10] + random.random((n, width), np.float32) for n in sizes
            )
            add_blocks(archive, key, (count, width), blocks)
    Path("table.csv").write_text("".join(f"{n}.jpg,run,park,to win\n" for n in range(count)))


def reid(count: int) -> None:
    query = [f"query/{n % 100 + 2}_c1_{n}.jpg" for n in range(count // 5)]
    gallery = [f"bounding_box_test/{n % 100 + 2}_c2_{n}.jpg" for n in range(count - len(query))]
    _images(query + gallery, (64, 128))


def dnagan(count: int) -> None:
    _images([f"{n}.jpg" for n in range(count)], (178, 218))
    labels = np.random.default_rng(0).choice(["1", "-1"], (count, 40))
    rows = (f"{n}.jpg {' '.join(row)}\n" for n, row in enumerate(labels))
    Path("labels.txt").write_text(" ".join(f"A{n}" for n in range(40)) + "\n" + "".join(rows))


def _jpeg(size: tuple[int, int]) -> bytes:
    file = io.BytesIO()
    Image.effect_noise(size, 20).convert("RGB").save(file, "JPEG", quality=95)
    return file.getvalue()


def _images(names: Sequence[str], size: tuple[int, int]) -> None:
    """Links to one picture under `raw`."""
    Path("picture").write_bytes(_jpeg(size))
    for name in names:
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(Path("picture").resolve(), Path("raw", name))
