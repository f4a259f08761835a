"""From their first step on, against `tf.compat.v1.train`'s own in a Session."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework import kernels

from legacy_tf1.compat import tf as v1
from tests.support.own_models import assert_close, noise
from tests.support.zoo import both_keras, stack
from tf2 import faithful

CASES = [
    ("Adam", {}),
    ("Momentum", {"momentum": 0.9}),
    ("Momentum", {"momentum": 0.9, "use_nesterov": True}),
    ("RMSProp", {}),
    ("RMSProp", {"decay": 0.8, "momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
]
ROWS = [[0, 2, 2], [1], [0, 3], [2], [3, 3], [1, 0]]
RATES = [0.1, 0.1, 0.1, 0.01, 0.01, 0.01]


def loss_of(table, bias, rows):
    """Small, so that epsilon counts. The table's gradient is sparse, with repeated rows."""
    return 1e-4 * tf.reduce_sum(tf.square(tf.gather(table, rows) + bias))


def tf1_state(kind, settings):
    with v1.Graph().as_default(), v1.Session() as session:
        table, bias = v1.Variable(noise(4, 2), name="table"), v1.Variable(noise(2), name="bias")
        rows, rate = v1.placeholder(tf.int32, [None]), v1.placeholder(tf.float32, [])
        optimizer = getattr(v1.train, f"{kind}Optimizer")(rate, **settings)
        train = optimizer.minimize(loss_of(table, bias, rows))
        session.run(v1.global_variables_initializer())
        for values in zip(ROWS, RATES, strict=True):
            session.run(train, dict(zip((rows, rate), values, strict=True)))
        return session.run({variable.op.name: variable for variable in v1.global_variables()})


@pytest.mark.parametrize(("kind", "settings"), CASES, ids=str)
def test_weights_and_state_follow_tf1_through_a_drop_of_the_rate(kind, settings):
    schedule = tf_keras.optimizers.schedules.PiecewiseConstantDecay([2], [0.1, 0.01])
    optimizer = getattr(faithful, kind)(schedule, **settings)
    weights = {"table": tf.Variable(noise(4, 2)), "bias": tf.Variable(noise(2))}
    for rows in ROWS:
        optimizer.minimize(lambda r=rows: loss_of(*weights.values(), r), [*weights.values()])
    state, expected = weights | optimizer.name_map(weights), tf1_state(kind, settings)
    assert state.keys() == expected.keys()
    for name, value in expected.items():
        assert_close(state[name].numpy(), value, 1e-6)


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build lists no GPU kernels")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *CASES,
        *((kind, {}) for kind in ("Adadelta", "Ftrl", "GradientDescent", "LazyAdam", "Nadam")),
        ("Ftrl", {"l2_shrinkage_regularization_strength": 0.1}),
    ],
    ids=str,
)
def test_every_op_of_a_dense_and_a_sparse_update_has_a_gpu_kernel(kind, settings):
    optimizer, weights = getattr(faithful, kind)(0.1, **settings), [noise(4, 2), noise(2)]
    weights = [*map(tf.Variable, weights)]

    @tf.function(autograph=False)
    def step():
        optimizer.minimize(lambda: loss_of(*weights, [0, 2]), weights)

    for op in {op.type for op in step.get_concrete_function().graph.get_operations()}:
        devices = {found.device_type for found in kernels.get_registered_kernels_for_op(op).kernel}
        assert devices & {"GPU", "DEFAULT"}, op


@pytest.mark.parametrize(("kind", "settings"), CASES, ids=str)
def test_keras_serialises_them(kind, settings):
    optimizer = getattr(faithful, kind)(0.25, **settings)
    again = tf_keras.optimizers.deserialize(tf_keras.optimizers.serialize(optimizer))
    assert type(again) is type(optimizer)
    assert again.get_config().items() >= (settings | {"learning_rate": 0.25}).items()


def test_the_decay_of_rmsprop_does_not_shrink_the_rate():
    """Keras has a `decay` of its own, which would."""
    optimizer, weight = faithful.RMSProp(0.1, decay=0.5), tf.Variable(0.0)
    for _ in range(3):  # The mean square starts at 1, and these gradients keep it there.
        optimizer.apply_gradients([(tf.constant(1.0), weight)])
    np.testing.assert_allclose(weight.numpy(), -0.3, rtol=1e-6)


@both_keras
def test_constraints_and_schedules_of_either_keras(k):
    layer = k.layers.Dense(2, kernel_initializer="zeros", kernel_constraint=k.constraints.NonNeg())
    layer.build((1, 1))
    optimizer = faithful.GradientDescent(k.optimizers.schedules.ExponentialDecay(1.0, 1, 0.5))
    for _ in range(2):
        optimizer.apply_gradients([(tf.constant([[1.0, -1.0]]), layer.kernel)])
    assert layer.kernel.numpy().tolist() == [[0, 1.5]]
    again = faithful.GradientDescent.from_config(optimizer.get_config())
    assert float(again.learning_rate(2)) == 0.25


def test_tf1s_and_keras_2s_keywords():
    assert faithful.Adam(lr=0.5, use_locking=False).get_config()["learning_rate"] == 0.5


def test_two_fresh_optimizers_in_one_traced_step():
    @tf.function
    def step(optimizer, variable):
        optimizer.apply_gradients([(tf.ones(2), variable)])

    for rate in (0.1, 0.2):
        step(faithful.Adam(rate), weight := tf.Variable(tf.zeros(2)))
        np.testing.assert_allclose(weight, -rate, rtol=1e-4)


def test_the_decay_can_spare_variables():
    decayed, spared = tf.Variable(1.0), tf.Variable(1.0)
    pairs = [(tf.constant(0.0), decayed), (tf.constant(0.0), spared)]
    faithful.AdamW(0.25).apply_gradients(pairs, decay_var_list=[decayed])
    assert (float(decayed), float(spared)) == (0.75, 1.0)


def test_a_loaded_model_that_lost_the_state_says_so(tmp_path):
    model, x = stack(tf_keras, [2], tf_keras.layers.Dense(2)), noise(4, 2)
    model.compile(faithful.Adam(), "mse")
    model.train_on_batch(x, x)
    model.save(path := str(tmp_path / "m.keras"))
    with pytest.warns(UserWarning, match="without its state"):
        tf_keras.models.load_model(path).train_on_batch(x, x)


def test_averages_and_decay_under_a_strategy():
    # Collective ops would clash with those of the strategy that other tests of this process use.
    strategy = tf.distribute.MirroredStrategy(
        ["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        weight, optimizer = tf.Variable(1.0), faithful.MomentumW(0.5, 0.125, 0.0)
        (averages := faithful.ExponentialMovingAverage(0.5)).build([weight])

    def step():
        optimizer.apply_gradients([(tf.constant(1.0), weight)], decay_var_list=[weight])
        averages.apply([weight])

    tf.function(lambda: strategy.run(step))()
    assert (weight.numpy(), averages.average(weight).numpy()) == (0.25, 0.625)
