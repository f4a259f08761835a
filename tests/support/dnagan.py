"""Tiny `dnagan` data, and flags that keep its real networks quick."""

import numpy as np

from lockstep_common.dnagan import annotations, records
from lockstep_common.formats.records import write_records

NAMES = ("Smiling", "Bald", "Bangs")
ATTRIBUTES = ("Bangs", "Smiling")
SIZE = 16
QUICK = {
    "attributes": ",".join(ATTRIBUTES),
    "height": SIZE,
    "width": SIZE,
    "batch_size": 4,
    "burst_steps": 2,
    "num_threads": 2,
    "buffer_size": 5,
}


def flags(**values):
    return [f"--{name}={value}" for name, value in (QUICK | values).items()]


def labels_of(number):
    """Nobody is bald."""
    return {"Smiling": 1 if number % 2 else -1, "Bald": -1, "Bangs": -1 if number % 3 else 1}


def pixels_of(number):
    """Noise, whose first value is the record's number and survives resizing."""
    pixels = np.random.default_rng(number).integers(0, 256, (24, 20, 3), np.uint8)
    pixels[0, 0, 0] = number
    return pixels


def numbers_of(images):
    return np.asarray(images)[:, 0, 0, 0].astype(int).tolist()


def write_data(folder, count=15, change=lambda number, record: record):
    """Two record files and their attribute list."""
    (folder / records.RECORD_FOLDER).mkdir(parents=True)
    faces = [
        change(n, records.face_record(f"{n}.jpg", pixels_of(n), labels_of(n))) for n in range(count)
    ]
    write_records(folder / records.RECORD_FOLDER / "b.tfrecords", faces[count // 2 :])
    write_records(folder / records.RECORD_FOLDER / "a.tfrecords", faces[: count // 2])
    labels = {f"{n}.jpg": np.array(list(labels_of(n).values())) for n in range(count)}
    annotations.write_attributes(
        folder / records.ATTRIBUTE_FILE, annotations.AttributeList(NAMES, labels)
    )
    return folder
