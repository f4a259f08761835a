import numpy as np
import pytest

from legacy_tf1.compat import tf
from legacy_tf1.ocr import DataLoader, build_dictionary, build_total_loss, fcn
from tests.support.ocr import train


def test_dictionary():
    char2id, id2char, num_chars = build_dictionary()
    assert (char2id["A"], char2id["a"], char2id["0"], id2char[61], num_chars) == (
        0,
        26,
        52,
        "9",
        62,
    )


def test_loader_gives_each_device_a_batch_and_pads_with_black(ocr_words):
    with tf.Graph().as_default(), tf.Session() as session:
        loader = DataLoader(str(ocr_words), 4, False, 2)
        first, second = loader.inputs()
        session.run(loader.reset_op())
        labels, shapes, images, width = session.run(first)
        assert labels.values.tolist() == [0, 1, 31, 2, 32, 61, 3]
        assert width.tolist() == shapes[:, 1].tolist() == [20, 24, 28, 20]
        assert images.shape == (4, 32, 28, 3)
        assert np.all(images[0, :, 20:] == -0.5)
        assert [len(session.run(second[3])) for _ in range(2)] == [4, 2]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(first)


def test_a_script_in_the_originals_style_restores_our_checkpoint(ocr_words, ocr_run):
    with tf.Graph().as_default(), tf.Session() as session:
        loader = DataLoader(str(ocr_words), 4, True, 1)
        labels, _, images, width = loader.inputs()[0]
        loss = build_total_loss(labels, fcn(images, 63, True, 1e-5, True), width // 4)
        assert len(tf.losses.get_regularization_losses()) == 11
        tf.train.AdamOptimizer().minimize(loss)
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(str(ocr_run)))
        assert len(tf.global_variables()) == len(tf.train.list_variables(str(ocr_run))) == 92
        session.run(loader.reset_op())
        assert np.isfinite(session.run(loss))


def test_fixes_belong_to_tf2(ocr_words, tmp_path):
    train("legacy_tf1", ocr_words, tmp_path, "--fix=all").refused("tf2.ocr.train")
