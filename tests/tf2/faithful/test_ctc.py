import numpy as np
import pytest
import tensorflow as tf

from tf2 import faithful


def test_loss_of_feasible_too_long_and_infeasible_labels():
    labels = tf.constant([[1, -1, -1, -1], [0, 1, 2, 3], [1, 1, 2, -1]])
    logits, lengths = tf.Variable(tf.zeros([3, 3, 5])), tf.constant([3, 3, 3])
    with tf.GradientTape() as tape:
        losses = faithful.ctc_loss(labels, logits, lengths)
    # Six of the 125 equally likely paths spell one given letter.
    np.testing.assert_allclose(losses, [np.log(125 / 6), 0, np.inf], rtol=1e-6)
    gradient = tape.gradient(losses, logits).numpy()
    assert not gradient[1].any()
    np.testing.assert_allclose(gradient[2], 0.2, rtol=1e-6)
    assert faithful.ctc_infeasible(labels, lengths).numpy().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("search", "options", "reading"),
    [
        (faithful.ctc_beam_search, {}, [0, 1, 2, 2, 3]),
        (faithful.ctc_beam_search, {"merge_repeated": True}, [0, 1, 2, 3]),
        (faithful.ctc_greedy_search, {}, [0, 1, 2, 2, 3]),
    ],
)
def test_doubled_letters(search, options, reading):
    logits = 30 * tf.one_hot([[0, 0, 1, 2, 4, 2, 3]], 5)
    found, log_probability = search(logits, tf.constant([7]), **options)
    assert found.numpy().tolist() == [reading]
    assert float(log_probability[0]) == pytest.approx(0, abs=1e-4)
