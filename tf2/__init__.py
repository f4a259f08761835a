"""The programs rewritten with tf_keras, tf.function, GradientTape, tf.data and tf.distribute."""

import lockstep_common  # noqa: F401  It keeps the module paths of earlier releases importable.
