"""A TensorFlow 1 script, as input for `lockstep migrate`: tells bars, posts and crosses apart."""
import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim

tf.app.flags.DEFINE_integer("steps", 100, "Steps to train.")
tf.app.flags.DEFINE_float("rate", 0.01, "The learning rate.")
FLAGS = tf.app.flags.FLAGS


def batches(size=32):
    random = np.random.RandomState(0)
    while True:
        images, labels = random.normal(0, 0.3, [size, 12, 12, 1]), random.randint(3, size=size)
        for image, label in zip(images, labels):
            image[random.randint(12), :] += label != 1
            image[:, random.randint(12)] += label != 0
        yield {"images": images, "labels": labels}


def network(images, is_training):
    with slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm,
                        normalizer_params={"is_training": is_training, "decay": 0.9}):
        x = slim.conv2d(images, 8, 3, scope="conv1")
        x = slim.conv2d(x, 16, 3, stride=2, scope="conv2")
    x = slim.dropout(tf.reduce_mean(x, [1, 2]), 0.8, is_training=is_training)
    return slim.fully_connected(x, 3, activation_fn=None, scope="logits")


def main(_):
    images = tf.placeholder(tf.float32, [None, 12, 12, 1], name="images")
    labels = tf.placeholder(tf.int32, [None], name="labels")
    is_training = tf.placeholder(tf.bool, [], name="is_training")
    logits = network(images, is_training)
    tf.nn.softmax(logits, name="probabilities")
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train = slim.learning.create_train_op(loss, tf.train.AdamOptimizer(FLAGS.rate))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for step, batch in zip(range(FLAGS.steps), batches()):
            feed = {images: batch["images"], labels: batch["labels"], is_training: True}
            print("step %d loss %.4f" % (step, sess.run(train, feed)))


if __name__ == "__main__":
    tf.app.run()
