"""Small TF1 training graphs, drawn from a seed."""

import contextlib
import random

import numpy as np
import tensorflow as tf
import tf_keras  # noqa: F401

from tests.support.own_models import plain_session

v1 = tf.compat.v1
ACTIVATIONS = [tf.nn.relu, tf.tanh, tf.sigmoid, tf.nn.elu, tf.nn.softplus, tf.nn.leaky_relu, tf.sin]
OPTIMIZERS = [
    v1.train.GradientDescentOptimizer,
    lambda rate: v1.train.MomentumOptimizer(rate, 0.8, use_nesterov=True),
    lambda rate: v1.train.AdamOptimizer(rate, 0.5, epsilon=1e-3),
    lambda rate: v1.train.RMSPropOptimizer(rate, momentum=0.3, centered=True),
    lambda rate: v1.train.AdagradOptimizer(rate, 0.3),
    lambda rate: v1.train.AdadeltaOptimizer(rate, epsilon=1e-2),
    lambda rate: v1.train.FtrlOptimizer(rate, l2_regularization_strength=0.1),
    lambda rate: v1.train.ProximalAdagradOptimizer(rate, l1_regularization_strength=0.01),
]


@contextlib.contextmanager
def saving(folder, has_functional_flow=False):
    """Saves the graph that the block builds, with its variables' first values."""
    was_on = v1.control_flow_v2_enabled()
    (v1.enable_control_flow_v2 if has_functional_flow else v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default():
            v1.set_random_seed(0)
            yield
            with plain_session() as session:
                session.run(v1.global_variables_initializer())
                v1.train.Saver().save(session, str(folder / "model.ckpt"))
    finally:
        (v1.enable_control_flow_v2 if was_on else v1.disable_control_flow_v2)()


class Builder:
    """Each `block_` method takes rows of six numbers to rows of six numbers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice([tf.float32] * 5 + [tf.float64])
        self.is_resource = self.random.random() < 0.4 or v1.control_flow_v2_enabled()
        self.training = v1.placeholder_with_default(False, [], name="is_training")

    def weight(self, name, *shape, initializer=None, trainable=True):
        initializer = initializer or v1.truncated_normal_initializer(0.05, 0.4)
        return v1.get_variable(
            name, shape, self.dtype, initializer, trainable=trainable, use_resource=self.is_resource
        )

    def block_dense(self, x):
        y = tf.matmul(x, self.weight("w", 6, 6)) + self.weight("b", 6)
        return self.random.choice(ACTIVATIONS)(y)

    def block_residual(self, x):
        with v1.variable_scope("inner"):
            return x - 0.5 * self.block_dense(x) * self.weight("gate", 1, 6)

    def block_difference(self, x):
        return tf.sin(self.weight("above", 6) - x) * (x - self.weight("below", 6))

    def block_shared(self, x):
        with v1.variable_scope("twice", reuse=v1.AUTO_REUSE):
            return self.block_dense(self.block_dense(x))

    def block_slices(self, x):
        first, second, third = tf.split(x, [1, 2, 3], 1)
        return tf.concat([third[:, ::-1], -(first**2), second[..., :1], x[:, 4, None]], 1)

    def block_convolution(self, x):
        image = tf.reshape(x, [-1, 2, 3, 1])
        y = tf.nn.bias_add(
            tf.nn.conv2d(image, self.weight("k", 2, 2, 1, 3), 1, "SAME"), self.weight("b", 3)
        )
        pool = self.random.choice(
            [tf.nn.max_pool2d] + [tf.nn.avg_pool2d] * (self.dtype == tf.float32)
        )
        return tf.reshape(pool(y, [1, 3], [1, 3], "VALID"), [tf.shape(x)[0], 6])

    def block_norm(self, x):
        moving = [
            self.weight(f"moving_{name}", 6, initializer=v1.ones_initializer(), trainable=False)
            for name in ("mean", "variance")
        ]
        batch = tf.nn.moments(x, [0])
        for variable, value in zip(moving, batch, strict=True):
            update = v1.assign_sub(variable, (variable - value) * 0.1)
            v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
        used = tf.cond(self.training, lambda: list(batch), lambda: [*map(tf.identity, moving)])
        return tf.nn.batch_normalization(
            x, *used, self.weight("beta", 6), self.weight("gamma", 6), 0.01
        )

    def block_dropout(self, x):
        if v1.control_flow_v2_enabled():  # A draw inside a function is refused.
            return v1.nn.dropout(x, rate=0.25)
        return tf.cond(self.training, lambda: v1.nn.dropout(x, rate=0.25), lambda: x)

    def block_noise(self, x):
        return x + tf.random.normal(tf.shape(x), 0.1, 0.3, self.dtype)

    def block_rows(self, x):
        return v1.where(x[:, 0] > x[:, 1], x, tf.stop_gradient(x) * x)

    def block_branch(self, x):
        w = self.weight("w", 6)
        return tf.cond(tf.reduce_mean(x) > 0.1, lambda: x * w, lambda: tf.tanh(x + w))

    def block_loop(self, x):
        w = self.weight("w", 6, 6)

        def turn(index, state):
            is_noisy = not v1.control_flow_v2_enabled() and self.random.random() < 0.5
            state = tf.tanh(state @ w + x)
            return index + 1, v1.nn.dropout(state, rate=0.25) if is_noisy else state

        return tf.add_n([tf.while_loop(lambda i, _: i < 3, turn, [0, s])[1] for s in (x, -x)])

    def block_scan(self, x):
        w = self.weight("w")
        return tf.transpose(tf.scan(lambda total, row: tf.tanh(total * w + row), tf.transpose(x)))

    def block_unrolled(self, x):
        w, state, outputs = self.weight("w", 4, 2), x[:, :2], []
        for step in tf.split(x, 3, 1):
            state = tf.tanh(tf.concat([step, state], 1) @ w)
            outputs.append(v1.nn.dropout(state, rate=0.25))
        return tf.concat(outputs, 1) + tf.reduce_sum(state)

    def block_lookup(self, x):
        ids = v1.placeholder(tf.int32, [None], name="ids")
        return x + tf.nn.embedding_lookup(self.weight("table", 5, 6), ids)

    def block_attention(self, x):
        cube = tf.reshape(x, [-1, 3, 2])
        keys = tf.tensordot(cube, self.weight("keys", 2, 2), 1)
        scores = tf.nn.softmax(tf.matmul(cube, keys, transpose_b=True))
        return tf.nn.l2_normalize(tf.reshape(tf.einsum("bij,bjk->bik", scores, cube), [-1, 6]), 1)

    def build(self):
        draw = self.random
        x = inputs = v1.placeholder(self.dtype, [draw.choice([None, 4]), 6], name="x")
        names = draw.choices(
            [name for name in dir(self) if name.startswith("block_")], k=draw.randint(1, 4)
        )
        for number, name in enumerate([*names, "block_dense"]):
            with v1.variable_scope(f"layer_{number}"):
                x = getattr(self, name)(x)
        loss = self.loss(tf.identity(x, name="outputs"))
        is_smooth = {*names} <= {"block_dense", "block_shared", "block_residual", "block_attention"}
        if is_smooth and draw.random() < 0.7:
            loss += tf.reduce_mean(tf.square(tf.gradients(x, inputs)[0]))
        if draw.random() < 0.4:
            loss += 0.01 * tf.add_n([tf.nn.l2_loss(w) for w in v1.trainable_variables()])
        tf.group(self.update(loss), name="train")

    def loss(self, x):
        if self.random.random() < 0.5:
            labels = v1.placeholder(tf.int64, [None], name="labels")
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x))
        return tf.reduce_mean(tf.square(x - v1.placeholder(self.dtype, [None, 6], name="y")))

    def update(self, loss):
        draw, step = self.random, v1.train.get_or_create_global_step()
        rate = draw.choice(
            [
                lambda: 0.1,
                lambda: v1.placeholder(tf.float32, [], name="rate"),
                lambda: v1.train.exponential_decay(0.1, step, 2, 0.5, staircase=True),
                lambda: v1.train.polynomial_decay(0.1, step, 10),
                lambda: v1.train.piecewise_constant(step, [np.int64(1)], [0.1, 0.03]),
            ]
        )()
        weights = v1.trainable_variables()
        gradients = tf.gradients(loss, weights)
        gradients = draw.choice(
            [
                lambda: gradients,
                lambda: tf.clip_by_global_norm(gradients, 0.2)[0],
                lambda: [tf.clip_by_norm(g, 0.1) for g in gradients],
                lambda: [tf.clip_by_value(tf.convert_to_tensor(g), -0.05, 0.05) for g in gradients],
            ]
        )()
        pairs = list(zip(gradients, weights, strict=True))
        statistics = v1.get_collection(v1.GraphKeys.UPDATE_OPS) * (draw.random() < 0.8)
        with tf.control_dependencies(statistics):
            if draw.random() < 0.15:
                moves = ((w, tf.cast(rate, self.dtype) * tf.convert_to_tensor(g)) for g, w in pairs)
                update = tf.group(*(v1.assign_sub(w, move) for w, move in moves))
            else:
                optimizers = OPTIMIZERS if self.dtype == tf.float32 else OPTIMIZERS[:-1]
                update = draw.choice(optimizers)(rate).apply_gradients(pairs, step)
        if draw.random() < 0.25:
            with tf.control_dependencies([update]):
                return v1.train.ExponentialMovingAverage(0.7, draw.choice([None, step])).apply(
                    weights
                )
        return update


def save_random_graph(seed, folder):
    with saving(folder, has_functional_flow=seed % 5 == 4):
        Builder(seed).build()
    return folder
