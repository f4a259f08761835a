"""The environment in which either path imports TensorFlow for a command."""

import contextlib
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator

from lockstep_common import processor


def expect_any_graph() -> None:
    """Chooses the kernels that TF1 had. On any processor, oneDNN is very slow for some shapes."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault(processor.ONEDNN, "0")


@contextlib.contextmanager
def quiet_startup() -> Iterator[None]:
    """Wraps the first `import tensorflow`. Variables that the user has set always win."""
    if "tensorflow" in sys.modules:  # The importing program has made its choices.
        yield
        return
    os.environ.setdefault(processor.ONEDNN, processor.onednn_setting())
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    is_verbose = logging.getLogger("absl").isEnabledFor(logging.INFO)  # As after --verbosity=0.
    if is_verbose or os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        yield
        return
    # Native libraries write their banners before any log level applies.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with _without_collection():
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message="`tf.layers")


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Spares the garbage collector the many objects of an import, few of which are garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()
