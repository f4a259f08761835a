"""The programs as graphs, Sessions and Savers under tf.compat.v1, written anew to match."""
