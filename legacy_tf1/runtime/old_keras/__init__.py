"""Keras as TensorFlow 1.15 had it, and the separate Keras 2.2 that `import keras` gave."""
