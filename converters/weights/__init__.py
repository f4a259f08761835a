"""Loads anyone's TF1 checkpoint into their own Keras model or `tf.Module`."""
