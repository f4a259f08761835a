"""The programs as graphs, Sessions and Savers under tf.compat.v1, written anew to match."""

import lockstep_common  # noqa: F401  It keeps the module paths of earlier releases importable.
