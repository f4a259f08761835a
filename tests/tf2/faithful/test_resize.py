import tensorflow as tf

from tf2.faithful import resize_bilinear


def test_samples_at_pixel_corners():
    row = tf.constant([[[0], [10]]], tf.uint8)
    assert resize_bilinear(row, (1, 4)).numpy().ravel().tolist() == [0, 5, 10, 10]
