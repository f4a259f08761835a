"""`tf`: TensorFlow 1's API on today's TensorFlow, imported on first use.

The late import lets a script keep the original's module-level functions and still answer
`--help` at once. Eager execution stays on for the rest of the process.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from lockstep_common.startup import quiet_startup

_KERAS_SWITCH = "TF_USE_LEGACY_KERAS"


@functools.cache
def _v1() -> Any:
    with quiet_startup():
        import tensorflow
        import tf_keras  # noqa: F401

    # `v1.layers` binds to tf_keras on first use if this is set. Setting it only for that moment
    # leaves the importing program's `tf.keras` as it was.
    before = os.environ.get(_KERAS_SWITCH)
    os.environ[_KERAS_SWITCH] = "1"
    _ = tensorflow.compat.v1.layers.conv2d
    del os.environ[_KERAS_SWITCH]
    os.environ.update({} if before is None else {_KERAS_SWITCH: before})
    return tensorflow.compat.v1


class _LazyV1:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(_v1(), name)


tf: Any = _LazyV1()


def without_autotuner(dataset: Any) -> Any:
    """Turns off tf.data's tuning thread, which can hold up an epoch's end for seconds."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@contextlib.contextmanager
def building(graph: Any) -> Iterator[None]:
    """Enters `graph.as_default()` for code that calls `tf.layers`.

    Making a layer in a graph gives its Keras class TF1's base class, which breaks the TF2 models
    that the process already has. Making one outside changes it back.
    """
    try:
        with graph.as_default():
            yield
    finally:
        from tf_keras import layers

        for kind in vars(layers).values():
            if any(base.__module__.endswith("_v1") for base in getattr(kind, "__mro__", ())[1:]):
                kind.__new__(kind)
