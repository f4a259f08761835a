import numpy as np
import tf_keras

from legacy_tf1.compat import building, tf


def test_a_tf2_model_still_runs_after_a_graph_was_built():
    layers = tf_keras.layers
    steps = [layers.Conv2D(2, 1), layers.BatchNormalization(), layers.MaxPooling2D()]
    steps += [layers.AveragePooling2D(1), layers.Dropout(0.5)]
    model = tf_keras.Sequential([*steps, layers.Flatten(), layers.Dense(3)])
    images = np.ones((2, 4, 4, 1), np.float32)
    expected = model(images)
    with building(tf.Graph()):
        net = tf.layers.batch_normalization(tf.layers.conv2d(tf.constant(images), 2, 1))
        net = tf.layers.dropout(tf.layers.average_pooling2d(net, 1, 1))
        tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(net, 2, 2)), 3)
    np.testing.assert_array_equal(model(images), expected)
