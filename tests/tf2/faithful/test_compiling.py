"""A step that XLA compiles gives what the plain one gives, and keeps its errors and its seeds."""

import numpy as np
import pytest
import tensorflow as tf

from tf2.faithful.program import compiling, context, parts, rnn, steps, summary, training, weights

ROWS = tf.TensorSpec([None, 3])
X = np.sin(np.arange(12, dtype="f")).reshape(4, 3)


@pytest.fixture(autouse=True)
def afresh():
    context.start_afresh()
    yield
    context.start_afresh()


def is_compiled(step):
    call = step.latest.call
    return [stage is call._compiled for stage in call._known.values()]


def losses_of(compile_it):
    context.start_afresh()

    @parts.compact
    def train(x):
        table = weights.weight("table", initializer=X)
        words = tf.nn.embedding_lookup(table, [[0, 1, 1], [2, 0, 1]]) + tf.reduce_mean(x)
        cell = rnn.LSTMCell(2, initializer=lambda shape, **_: tf.fill(shape, 0.3))
        loss = tf.reduce_sum(rnn.dynamic_rnn(cell, words, dtype=tf.float32)[0] ** 2)
        training.Adam(0.1).minimize(loss)
        return loss, summary.scalar("loss", loss)

    parts.build(train, ROWS)
    weights.initialize()
    step = steps.step(ROWS)(lambda x: train(x))
    step.is_compiled = compile_it
    return step, [step(X) for _ in range(3)]


def test_a_loop_with_a_lookup_and_a_summary_trains_alike():
    (_, plain), (step, compiled) = losses_of(False), losses_of(True)
    assert is_compiled(step) == [True]
    np.testing.assert_allclose([own[0] for own in compiled], [own[0] for own in plain], 1e-5)
    assert plain[0][0] > plain[2][0] and b"loss" in compiled[0][1]


def test_shapes_that_vary_are_compiled_only_once_they_are_common():
    step = steps.jit_compile(steps.step(ROWS)(lambda x: tf.reduce_sum(x * x)))
    for rows in range(1, 30):
        assert step(np.ones([rows, 3])) == 3 * rows
    assert is_compiled(step) == [True]
    for _ in range(compiling._CALLS_BEFORE_COMPILING):
        step(X)
    assert is_compiled(step) == [True, True]


def test_dropout_differs_from_call_to_call_and_keeps_its_seed():
    def draws():
        tf.random.set_seed(1)
        step = steps.step(ROWS)(lambda x: tf.nn.dropout(tf.exp(x), 0.5, seed=2))
        found = [steps.jit_compile(step)(np.zeros([200, 3])) for _ in range(2)]
        assert is_compiled(step) == [True]
        return found

    (first, second), (again, _) = draws(), draws()
    tf.random.set_seed(None)
    assert np.array_equal(first, again) and not np.array_equal(first, second)
    assert set(first.ravel()) == {0, 2} and 0.8 < first.mean() < 1.2


@pytest.mark.parametrize("number", [-1, 9])
def test_a_failed_assertion_and_an_index_out_of_range_still_raise(number):
    table = tf.Variable(X)

    @steps.jit_compile
    @steps.step(tf.TensorSpec([1], tf.int32))
    def look_up(ids):
        tf.debugging.Assert(tf.reduce_all(ids >= 0), [ids])
        return tf.reduce_sum(tf.gather(table, tf.abs(ids)))

    assert look_up([1]) == pytest.approx(X[1].sum())
    with pytest.raises(tf.errors.InvalidArgumentError):
        look_up([number])


def test_a_schedule_ends_where_the_plain_steps_does():
    counter, lasts = tf.Variable(0, dtype=tf.int64), (7, 41, 60, 100, 3000)

    def rates(x):
        left = [1 - tf.cast(counter, tf.float32) / last for last in lasts]
        return [x[0, 1] * share**0.9 for share in left]

    plain, compiled = steps.step(ROWS)(rates), steps.jit_compile(steps.step(ROWS)(rates))
    for place, last in enumerate(lasts):
        counter.assign(last)
        assert compiled(X)[place] == pytest.approx(plain(X)[place], rel=1e-5, abs=0)
    assert is_compiled(compiled) == [True]


def test_a_seed_gives_the_plain_steps_draws():
    def noisy(x):
        return x * tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=tf.float32, seed=1, seed2=2)

    plain, compiled = steps.step(ROWS)(noisy), steps.jit_compile(steps.step(ROWS)(noisy))
    tf.random.set_seed(None)  # It restarts the ops' streams.
    expected = [plain(X), plain(X)]
    tf.random.set_seed(None)
    np.testing.assert_allclose([compiled(X), compiled(X)], expected, 1e-6)
