"""The old program. It runs on TensorFlow 1.15 and on today's. Usage: train_tf1.py FOLDER"""

import os
import sys

import numpy as np
import shapes
import tensorflow.compat.v1 as tf

SAVED_AT, LAST_STEP = 60, 65


def weight(*shape):
    return tf.Variable(tf.truncated_normal(shape, stddev=0.1))


def network(images):
    x = tf.nn.conv2d(images, weight(3, 3, 1, 8), [1, 1, 1, 1], "SAME") + weight(8)
    x = tf.nn.max_pool(tf.nn.leaky_relu(x), [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    x = tf.tanh(tf.nn.conv2d(x, weight(3, 3, 8, 8), [1, 2, 2, 1], "SAME") + weight(8))
    x = tf.matmul(tf.reshape(x, [-1, 72]), weight(72, shapes.CLASSES))
    return tf.add(x, weight(shapes.CLASSES), name="logits")


def main(folder):
    tf.set_random_seed(0)
    images = tf.placeholder(tf.float32, [None, shapes.SIZE, shapes.SIZE, 1], "images")
    labels = tf.placeholder(tf.int32, [None], "labels")
    logits = network(images)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train = tf.train.AdamOptimizer(0.01).minimize(loss)

    def feed(step):
        pictures, answers = shapes.batch(step)
        return {images: pictures, labels: answers}

    os.makedirs(folder, exist_ok=True)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(SAVED_AT):
            session.run(train, feed(step))
        tf.train.Saver().save(session, os.path.join(folder, "model.ckpt"), SAVED_AT)
        pictures, answers = shapes.batch(0)
        np.savez(os.path.join(folder, "feed.npz"), images=pictures)
        np.savez(os.path.join(folder, "batch.npz"), images=pictures, labels=answers)

        trace = {}
        for index, step in enumerate(range(SAVED_AT, LAST_STEP)):
            values = session.run({"loss": loss, "logits": logits}, feed(step))
            session.run(train, feed(step))
            trace.update({f"step{index}/{name}": value for name, value in values.items()})
        np.savez(os.path.join(folder, "trace.npz"), **trace)


if __name__ == "__main__":
    with tf.Graph().as_default():
        main(sys.argv[1])
