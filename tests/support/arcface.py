"""Small face files for the tests of `arcface`, and a RecordIO writer."""

import contextlib
import io
import struct
from unittest import mock

import numpy as np
from PIL import Image

from lockstep_common.arcface.records import write_faces

MAGIC = bytes.fromhex("0a23d7ce")


@contextlib.contextmanager
def shallow_network():
    """Five narrow units instead of sixteen in both paths, for tests of what surrounds them."""
    stages = ((2, "a", 4), (3, "a", 8), (4, "a", 16), (5, "ab", 64))
    units = {stage: (len(letters), width) for stage, letters, width in stages}
    with (
        mock.patch("legacy_tf1.arcface.model._STAGES", stages),
        mock.patch("tf2.arcface.model._UNITS_AND_WIDTHS", units),
    ):
        yield


def picture(seed, size=(112, 112)):
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def encoded(seed, size=(112, 112), format="JPEG"):
    file = io.BytesIO()
    picture(seed, size).save(file, format)
    return file.getvalue()


def face_records(path, count, classes):
    write_faces(path, [(encoded(number), number % classes) for number in range(count)])
    return path


BAD_RECORDS = {
    "label 5 is outside the 5 classes": (encoded(0), 5),
    "label -1 is outside": (encoded(0), -1),
    "is not a JPEG": (encoded(0, format="PNG"), 0),
    "is 224×56, not 112×112": (encoded(0, (224, 56)), 0),
    "is a damaged JPEG": (encoded(0)[:900], 0),
}
"""By what the message must say, given five classes."""


def write_rec(path, records):
    """`records` maps each key to its labels and data, in write order."""
    content, index = b"", ""
    for key, (labels, data) in records.items():
        header = (0, labels[0]) if len(labels) == 1 else (len(labels), 0)
        more = struct.pack(f"<{header[0]}f", *labels[: header[0]])
        index += f"{key}\t{len(content)}\n"
        content += _framed(struct.pack("<IfQQ", *header, key, 0) + more + data)
    path.write_bytes(content)
    path.with_suffix(".idx").write_text(index)
    return path


def _framed(payload):
    parts = [b""]
    for offset in range(0, len(payload), 4):
        word = payload[offset : offset + 4]
        if word == MAGIC:
            parts.append(b"")
        else:
            parts[-1] += word
    kinds = [0] if len(parts) == 1 else [1, *[2] * (len(parts) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )
