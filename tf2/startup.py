"""Imports TensorFlow late and quietly, so that `--help` and flag errors answer at once."""

from lockstep_common.startup import quiet_startup


def load_tensorflow() -> None:
    with quiet_startup():
        import tensorflow  # noqa: F401
        import tf_keras  # noqa: F401
