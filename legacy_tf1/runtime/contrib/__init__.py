"""The parts of `tf.contrib` that no library still has, with 1.15's variable names and numbers."""
