"""What every input pipeline ends with."""

import tensorflow as tf


def without_autotuner(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns off tf.data's tuning thread. `AUTOTUNE` then stands for a fixed number of threads.

    That thread can sleep through its iterator's end, and the program then waits for seconds.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
