"""Writes and examines TFRecord files of `tf.train.Example`s.

They are read here record by record, since TensorFlow's reader tells neither which one is at fault
nor where one lies, and cannot go on after a bad one.
"""

import functools
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
from google.protobuf import message

from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.startup import quiet_startup

Features = Mapping[str, Sequence[Any]]
"""Each feature's list of bytes, integers or floats."""
Fault = Callable[[Features], str | None]
"""Says what is wrong with a record, if anything."""

_RECORDIO_MAGIC = bytes.fromhex("0a23d7ce")


class Stored(NamedTuple):
    offset: int
    """Of `data` in its file."""
    data: bytes
    features: Features


def write_records(path: Path, records: Iterable[Mapping[str, bytes | int | Sequence[int]]]) -> int:
    """Writes one example per mapping, and returns how many."""
    return _write(path, map(_serialized, records))


def read_records(path: Path) -> Iterator[Features]:
    """Yields each record's features, and raises for a damaged record."""
    return (record.features for record in sound_records(path, lambda _: None, BadItems()))


def check_records(paths: Iterable[Path], fault: Fault, skip_bad: bool | None = None) -> None:
    """Raises for the first record that is damaged or in which `fault` finds something."""
    for path in paths:
        for _ in sound_records(path, fault, BadItems(skip_bad)):
            pass


def copy_sound_records(paths: Sequence[Path], fault: Fault, destination: Path) -> None:
    """Copies the valid records, and names and counts the invalid ones."""
    bad = BadItems(skip=True)
    sound = (record.data for path in paths for record in sound_records(path, fault, bad))
    bad.conclude(_write(destination, sound), paths[0].parent)


def sound_records(path: Path, fault: Fault, bad: BadItems) -> Iterator[Stored]:
    """Yields the valid records, and reports invalid ones to `bad`."""
    again = "Copy or prepare the file again."
    with open(path, "rb") as file:
        size, number = os.fstat(file.fileno()).st_size, 0
        while file.tell() < size:
            number += 1
            place = f"{path}, record {number}"
            try:
                data, checksum = _next_payload(file, size)
            except ValueError as error:  # Without its length, the next record cannot be found.
                bad.found(f"{place}{' and all after it' if bad.skip else ''}: {error}. {again}")
                return
            if _checksum(data) != checksum:
                bad.found(f"{place}: the checksum is wrong. {again}")
            elif (features := _features(data)) is None:
                bad.found(f"{place}: not a tf.train.Example. {again}")
            elif found := fault(features):
                bad.found(f"{place}: {found}")
            else:
                yield Stored(file.tell() - len(checksum) - len(data), data, features)


def _write(path: Path, payloads: Iterable[bytes]) -> int:
    tf, count = _tensorflow(), 0
    with reporting_write_errors(tf.errors.OpError, path), tf.io.TFRecordWriter(str(path)) as writer:
        for payload in payloads:
            writer.write(payload)
            count += 1
    return count


def _serialized(record: Mapping[str, bytes | int | Sequence[int]]) -> bytes:
    example = _tensorflow().train.Example()
    for key, value in record.items():
        feature = example.features.feature[key]
        if isinstance(value, bytes):
            feature.bytes_list.value.append(value)
        else:
            feature.int64_list.value.extend([value] if isinstance(value, int) else value)
    return bytes(example.SerializeToString(deterministic=True))


def _features(data: bytes) -> Features | None:
    try:
        features = _tensorflow().train.Example.FromString(data).features.feature
    except (ValueError, message.DecodeError):
        return None
    return {
        key: [*feature.bytes_list.value, *feature.int64_list.value, *feature.float_list.value]
        for key, feature in features.items()
    }


def _next_payload(file: BinaryIO, size: int) -> tuple[bytes, bytes]:
    header = file.read(12)
    if len(header) < 12:
        raise ValueError("the file is cut off")
    if header.startswith(_RECORDIO_MAGIC):
        raise ValueError("MXNet's RecordIO, which `lockstep prepare arcface --rec=FILE` converts")
    if _checksum(header[:8]) != header[8:]:
        raise ValueError("damaged, compressed or not a TFRecord file")
    (length,) = struct.unpack("<Q", header[:8])
    if file.tell() + length + 4 > size:
        raise ValueError("the file is cut off")
    return file.read(length), file.read(4)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.cache
def _tensorflow() -> Any:
    """Imports it only now, so that `--help` and flag errors stay quick."""
    with quiet_startup():
        import tensorflow

    return tensorflow
