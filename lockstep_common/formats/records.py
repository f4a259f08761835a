"""TFRecord files of `tf.train.Example`s, written and examined without TensorFlow.

Training reads them through `tf.data`, whose errors do not say which record is at fault.
"""

import functools
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from lockstep_common.formats.bad_items import BadItems

Features = Mapping[str, Sequence[Any]]
"""Each feature's list of bytes, integers or floats."""
Fault = Callable[[Features], str | None]
"""Says what is wrong with a record, if anything."""

_RECORDIO_MAGIC = bytes.fromhex("0a23d7ce")

_EXAMPLE_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED
                                     type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED
                                      type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: LABEL_REPEATED
                                        type: TYPE_INT64 } }
message_type { name: "Feature" field { name: "bytes" number: 1 type_name: ".Bytes" }
                               field { name: "floats" number: 2 type_name: ".Floats" }
                               field { name: "integers" number: 3 type_name: ".Integers" } }
message_type { name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
                             field { name: "value" number: 2 type_name: ".Feature" } }
message_type { name: "Features" field { name: "entries" number: 1 label: LABEL_REPEATED
                                        type_name: ".Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: ".Features" } }
"""


class Stored(NamedTuple):
    offset: int
    """Of `data` in its file."""
    data: bytes
    features: Features


def write_records(path: Path, records: Iterable[Mapping[str, bytes | int | Sequence[int]]]) -> int:
    """Writes one example per mapping, and returns how many."""
    count = 0
    with open(path, "wb") as file:
        for record in records:
            example = _example_class()()
            for key, value in record.items():
                feature = example.features.entries.add(key=key).value
                if isinstance(value, bytes):
                    feature.bytes.value.append(value)
                else:
                    feature.integers.value.extend([value] if isinstance(value, int) else value)
            file.write(_framed(example.SerializeToString()))
            count += 1
    return count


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
    bad, kept = BadItems(skip=True), 0
    with open(destination, "wb") as file:
        for path in paths:
            for record in sound_records(path, fault, bad):
                file.write(_framed(record.data))
                kept += 1
    bad.conclude(kept, paths[0].parent)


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


def _features(data: bytes) -> Features | None:
    try:
        entries = _example_class().FromString(data).features.entries
    except (ValueError, message.DecodeError):
        return None
    return {
        entry.key: [
            *entry.value.bytes.value,
            *entry.value.integers.value,
            *entry.value.floats.value,
        ]
        for entry in entries
    }


def _framed(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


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
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_EXAMPLE_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
