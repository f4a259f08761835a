import numpy as np
import tensorflow as tf

from network import FLAGS, Forecaster, waves


def main(_):
    model = Forecaster()
    past, future = waves(np.random.RandomState(1), 3)
    with tf.Session() as sess:
        tf.train.Saver().restore(sess, tf.train.latest_checkpoint(FLAGS.folder))
        for guess, truth in zip(sess.run(model.guess, {model.past: past}), future):
            print("%.3f, where the wave has %.3f" % (guess[0], truth[0]))


if __name__ == "__main__":
    tf.app.run()
