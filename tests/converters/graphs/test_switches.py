"""A boolean is a mode switch by what it turns on, whatever it is called."""

import pytest
import tensorflow as tf

from converters.graphs.saved import open_graph
from converters.implementations import open_checkpoint
from tests.support.random_graphs import saving, v1


def dropped(x):
    return tf.nn.dropout(x, 0.5)


def normed(x, training, is_fused):
    x, scale = tf.reshape(x, [-1, 1, 1, 4]), v1.get_variable("scale", [4])
    kept = [v1.get_variable(name, [4], trainable=False) for name in ("a", "b")]

    def norm(*statistics):
        if is_fused:
            return v1.nn.fused_batch_norm(x, scale, scale, *statistics, is_training=not statistics)[
                0
            ]
        return tf.nn.batch_normalization(x, *(statistics or tf.nn.moments(x, [0])), 0, scale, 1e-3)

    return tf.cond(training, norm, lambda: norm(*kept))


@pytest.mark.parametrize(
    ("name", "build", "trains_at"),
    [
        ("is_test", lambda x, on: tf.cond(on, lambda: x, lambda: dropped(x)), False),
        ("is_test", lambda x, on: tf.cond(on, lambda: dropped(x), lambda: x), True),
        ("is_training", lambda x, on: tf.cond(~on, lambda: dropped(x), lambda: x), False),
        ("phase", lambda x, on: normed(x, on, is_fused=True), True),
        ("phase", lambda x, on: normed(x, ~on, is_fused=False), False),
        ("is_training", lambda x, on: tf.cond(on, lambda: x * 2, lambda: x), None),
    ],
)
def test_the_branches_tell_what_a_boolean_means(tmp_path, name, build, trains_at):
    with saving(tmp_path):
        x = v1.placeholder(tf.float32, [None, 4]) * v1.get_variable("w", [4])
        build(x, v1.placeholder(tf.bool, [], name))
    expected = {} if trains_at is None else {f"{name}:0": trains_at}
    assert open_graph(open_checkpoint(tmp_path)).mode_switches == expected
