"""Looks words up in a fixed vocabulary."""

import tensorflow as tf


def look_up(
    queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, default: tf.Tensor
) -> tf.Tensor:
    """Returns the value of each query's key. The table is built once, as the method is traced."""
    keys, values, default = map(tf.get_static_value, (keys, values, default))
    with tf.init_scope():
        content = tf.lookup.KeyValueTensorInitializer(keys, values)
        table = tf.lookup.StaticHashTable(content, default, experimental_is_anonymous=True)
    return table.lookup(queries)
