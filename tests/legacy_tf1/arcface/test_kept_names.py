import numpy as np
import pytest

from legacy_tf1.arcface import arcface_loss, resnet50, train
from legacy_tf1.compat import tf
from tests.support.arcface import face_records


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.mark.slow
def test_resnet50_takes_a_tensor_for_is_training():
    images = tf.placeholder(tf.float32, [None, 112, 112, 3])
    embedding = resnet50(images, is_training=tf.placeholder(tf.bool, []))
    assert embedding.shape.as_list() == [None, 512]
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == 2 * 54


def test_arcface_loss_keeps_its_arguments_and_its_nan_gradient(session):
    embedding, axes = tf.constant([[3.0, 0.0]]), tf.constant_initializer(np.eye(2))
    logits = arcface_loss(embedding=embedding, labels=[0], out_num=2, w_init=axes, s=10.0, m=0.3)
    session.run(tf.global_variables_initializer())
    np.testing.assert_allclose(session.run(logits), [[10 * np.cos(0.3), 0]], atol=1e-6)
    assert np.isnan(session.run(tf.gradients(logits, embedding))).any()


def test_parse_function_mirrors_at_random(session, tmp_path):
    tf.set_random_seed(1)
    records = tf.data.TFRecordDataset(str(face_records(tmp_path / "one.tfrecords", 1, 1)))
    batches = records.repeat(16).map(train.parse_function).batch(16)
    images, labels = session.run(tf.data.make_one_shot_iterator(batches).get_next())
    one, other = np.unique(images, axis=0)
    np.testing.assert_array_equal(one, other[:, ::-1])
    assert labels.tolist() == [0] * 16
