"""The two input pipelines, against TensorFlow 1.15.5 and against each other."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.arcface.train import RecordIterator
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.records import write_faces
from lockstep_common.arcface.settings import Settings
from lockstep_common.errors import InputError
from lockstep_common.runs.program import diagnosing
from tests.support.arcface import BAD_RECORDS, encoded, face_records
from tests.support.reference import FOLDER
from tf2.arcface.trainer import face_batches


def tf1_batches(settings, seed, skip=0):
    batches = []
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.set_random_seed(settings.seed)
        records = RecordIterator(settings)
        session.run(records.initializer, {records.seed: seed, records.batches_to_skip: skip})
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                batches.append(session.run(records.next_batch))
    return batches


def tf2_batches(settings, seed, skip=0):
    tf.random.set_seed(settings.seed)
    return list(face_batches(settings, seed, skip).as_numpy_iterator())


both_paths = pytest.mark.parametrize("batches", [tf1_batches, tf2_batches])


@both_paths
def test_images_match_tensorflow_1_15_or_its_mirror(batches, tmp_path):
    with np.load(FOLDER / "preprocessing.npz") as recorded:
        jpeg, expected = recorded["arcface_jpeg"].tobytes(), recorded["arcface_expected"]
    write_faces(tmp_path / "a.tfrecords", [(jpeg, 0)] * 16)
    (batch,) = batches(Settings(tfrecords=tmp_path), seed=1)
    plain, mirrored = (
        np.abs(batch["images"] - image).max(axis=(1, 2, 3)) <= 1e-4
        for image in (expected, expected[:, ::-1])
    )
    assert (plain ^ mirrored).all()
    assert plain.any() and mirrored.any()


def test_both_paths_feed_the_same_batches_from_any_position(tmp_path):
    settings = Settings(tfrecords=face_records(tmp_path / "a.tfrecords", 11, 11), batch_size=4)
    whole = tf1_batches(settings, seed=7)
    assert [len(batch["labels"]) for batch in whole] == [4, 4, 3]
    np.testing.assert_equal(tf2_batches(settings, seed=7), whole)
    for batches in (tf1_batches, tf2_batches):
        np.testing.assert_equal(batches(settings, seed=7, skip=2), whole[2:])
        assert batches(settings, seed=8)[0]["labels"].tolist() != whole[0]["labels"].tolist()


@both_paths
@pytest.mark.parametrize("cause", BAD_RECORDS)
def test_a_bad_record_stops_the_pipeline_and_is_named(batches, cause, tmp_path):
    write_faces(tmp_path / "a.tfrecords", [(encoded(0), 0), BAD_RECORDS[cause]])
    settings = Settings(tfrecords=tmp_path, num_classes=5)
    with (
        pytest.raises(InputError, match=rf"a\.tfrecords, record 2: .*{cause}"),
        diagnosing(tf.errors.OpError, lambda: PROGRAM.find_bad_data(settings)),
    ):
        batches(settings, seed=1)
