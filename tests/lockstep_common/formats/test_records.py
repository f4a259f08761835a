import pytest
import tensorflow as tf

from lockstep_common.errors import InputError
from lockstep_common.formats.records import read_records, write_records


def test_tensorflow_reads_what_we_write(tmp_path):
    path = tmp_path / "a.tfrecord"
    assert write_records(path, [{"image": b"\0\xff", "label": [3, -1], "width": 2**40}]) == 1
    (record,) = tf.data.TFRecordDataset(str(path))
    features = tf.train.Example.FromString(record.numpy()).features.feature
    assert features["image"].bytes_list.value == [b"\0\xff"]
    assert features["label"].int64_list.value == [3, -1]
    assert features["width"].int64_list.value == [2**40]


def test_we_read_what_tensorflow_writes(tmp_path):
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([0.5, 2])
    example.features.feature["name"].bytes_list.value.append(b"n")
    with tf.io.TFRecordWriter(str(tmp_path / "a")) as writer:
        writer.write(example.SerializeToString())
    assert list(read_records(tmp_path / "a")) == [{"x": [0.5, 2.0], "name": [b"n"]}]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], "record 2: the file is cut off"),
        (lambda data: data[:-6] + b"?" + data[-5:], "record 2: the checksum"),
        (lambda data: b"\xff" * 40, "record 1: damaged"),
    ],
)
def test_damage_is_placed(tmp_path, damage, message):
    path = tmp_path / "a.tfrecord"
    write_records(path, [{"x": b"abc"}] * 2)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        list(read_records(path))
