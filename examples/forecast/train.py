import os

import numpy as np
import tensorflow as tf

from network import FLAGS, Forecaster, waves

tf.flags.DEFINE_integer("epochs", 3, "Rounds of twenty batches.")


def main(_):
    random, model = np.random.RandomState(0), Forecaster()
    held_past, held_future = waves(random, 100)
    saver = tf.train.Saver()
    os.makedirs(FLAGS.folder, exist_ok=True)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for epoch in range(FLAGS.epochs):
            for _ in range(20):
                past, future = waves(random, 32)
                sess.run(model.train_op, {model.past: past, model.future: future})
            loss = sess.run(model.loss, {model.past: held_past, model.future: held_future})
            print("epoch %d validation loss %.5f" % (epoch, loss))
        saver.save(sess, os.path.join(FLAGS.folder, "model"))


if __name__ == "__main__":
    tf.app.run()
