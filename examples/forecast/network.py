"""A TensorFlow 1 project, as input for `lockstep migrate`: forecasts the next point of a wave."""
import numpy as np
import tensorflow as tf

tf.flags.DEFINE_integer("hidden", 16, "Width of the recurrent state.")
tf.flags.DEFINE_float("rate", 0.02, "The learning rate.")
tf.flags.DEFINE_string("folder", "saved", "Where checkpoints go.")
FLAGS = tf.flags.FLAGS


def waves(random, count, length=12):
    """Returns stretches of waves, and the point that follows each."""
    times = random.uniform(0, 6, [count, 1]) + np.arange(length + 1) / 2
    return np.sin(times)[:, :-1, None], np.sin(times)[:, -1:]


class Forecaster(object):
    def __init__(self):
        self.past = tf.placeholder(tf.float32, [None, None, 1])
        self.future = tf.placeholder(tf.float32, [None, 1])
        _, state = tf.nn.dynamic_rnn(tf.contrib.rnn.GRUCell(FLAGS.hidden), self.past, dtype=tf.float32)
        self.guess = tf.layers.dense(state, 1)
        self.loss = tf.losses.mean_squared_error(self.future, self.guess)
        self.train_op = tf.train.AdamOptimizer(FLAGS.rate).minimize(self.loss)
