"""Turns this process's TensorFlow into TF1, when the user's code first imports it."""

import functools
import logging
import os
import random
import warnings
from collections.abc import Callable

from lockstep_common.startup import expect_any_graph, quiet_startup

VERSION = "1.15.5"
"""What `tf.__version__` says, so that a script takes its branches for TF1."""

after_start: list[Callable[[], None]] = []


@functools.cache
def start_tf1() -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    warnings.filterwarnings("ignore", r"`(tf\.|layer\.|Model\.)")  # Advice to leave TF1.
    expect_any_graph()
    drawn = random.getstate()  # Today's TensorFlow draws from it as it is imported.
    with quiet_startup():
        from legacy_tf1.runtime import internals, numerics
        from legacy_tf1.runtime.old_keras.shared import restore_keras
    logging.getLogger("tensorflow").setLevel(logging.NOTSET)  # The script's own warnings show.
    logging.getLogger("tensorflow").addFilter(lambda record: "deprecated" not in str(record.msg))

    internals.behave_as_tf1()
    numerics.restore_numerics()
    restore_keras()
    random.setstate(drawn)
    os.environ.pop("TF2_BEHAVIOR", None)  # It would turn a child process's real TF1 eager.
    for callback in after_start:
        callback()


@functools.cache
def start_separate_keras() -> None:
    start_tf1()
    from legacy_tf1.runtime.old_keras.separate import become_separate

    become_separate()
