"""`port` writes a recurrent loop once, and frees a batch size only where examples stay apart."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.migrations import new_code, port_steps

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_folder")]
FIXED = """
words, lengths = tf.placeholder(tf.float32, [4, 5, 3], "words"), tf.placeholder(tf.int32, [4], "n")
cells = tf.nn.rnn_cell
def given(): return {words: random.randn(4, 5, 3), lengths: [1, 2, 4, 3]}
"""
TRAINING = """
out = tf.layers.dense(hidden, 2, name="out")
wanted = tf.placeholder(tf.float32, [4, 2], "wanted")
loss = tf.losses.huber_loss(wanted, out, delta=.5) + tf.losses.hinge_loss(wanted, out)
loss += tf.losses.log_loss(wanted, tf.sigmoid(out))
loss += tf.reduce_mean(tf.nn.weighted_cross_entropy_with_logits(wanted, out, 3.))
train, s = tf.train.AdamOptimizer().minimize(loss), start()
for i in range(2): s.run(train, {**given(), wanted: np.eye(2)[[0, 1, 1, 0]]})
s.run(out, given())
"""


def predicted(rows):
    words = np.random.RandomState(0).randn(6, 5, 3).astype("f")
    with new_code() as train:
        (found,) = train.load().predict(words[rows], np.int32([2, 5, 1, 3, 3, 2])[rows]).values()
    return found.numpy()


@pytest.mark.parametrize("keras", [2, 3])
def test_stacked_cells_are_one_step_for_any_number_of_examples(keras):
    network = """
        stack = cells.MultiRNNCell([cells.GRUCell(6), cells.LSTMCell(3)])
        outputs, last = tf.nn.dynamic_rnn(stack, words, lengths, dtype=tf.float32)
        hidden = tf.concat([tf.reshape(outputs, [4, -1]), last[0]], 1)
    """
    done = port_steps(FIXED, network, TRAINING, flags=[f"--keras={keras}"]).check()
    model = Path("out/model.py").read_text()
    assert (
        "with layers and tapes" in done.out and "faithful.huber" in Path("out/train.py").read_text()
    )
    assert model.count("faithful.over_time") == 1 and "while_loop" not in model
    np.testing.assert_allclose(predicted(slice(6))[1:5], predicted(slice(1, 5)), atol=1e-6)


def test_steps_that_take_outputs_and_steps_that_take_states_share_a_method():
    network = """
        outputs, last = tf.nn.dynamic_rnn(cells.GRUCell(6), words, lengths, dtype=tf.float32)
        hidden = tf.reduce_mean(outputs, 1)
    """
    port_steps(FIXED, network, TRAINING, "s.run(last, given())\n").check()
    assert Path("out/model.py").read_text().count("faithful.over_time") == 1


@pytest.mark.parametrize(
    "mixing",
    [
        "tf.reduce_mean(flat, 0)",
        "np.float32(random.randn(4, 15))",
        "tf.reshape(tf.transpose(flat), [4, 15])",
    ],
)
def test_a_batch_whose_examples_meet_stays_fixed(mixing):
    network = f"""
        flat = tf.reshape(words, [4, 15]) * tf.expand_dims(tf.to_float(lengths), 1)
        hidden = flat - {mixing}
    """
    port_steps(FIXED, network, TRAINING).check()
    assert predicted(slice(4)).shape == (4, 2)
    with pytest.raises(TypeError):
        predicted(slice(6))


def test_a_batch_whose_examples_stay_apart_is_free():
    network = "hidden = tf.reshape(words, [4, 15]) * tf.expand_dims(tf.to_float(lengths), 1)\n"
    port_steps(FIXED, network, TRAINING).check()
    np.testing.assert_allclose(predicted(slice(6))[:1], predicted(slice(1)), atol=1e-6)
