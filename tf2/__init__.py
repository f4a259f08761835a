"""The programs rewritten with tf_keras, tf.function, GradientTape, tf.data and tf.distribute."""
