"""Decides which fast paths a step takes when it is traced."""

import os

import tensorflow as tf

from lockstep_common.errors import InputError

FAST_PATHS = ("winograd", "flat_maps", "thin_products", "joined_batches")
VARIABLE = "LOCKSTEP_FAST_PATHS_OFF"


def is_on(path: str) -> bool:
    """Returns whether to take a fast path. A GPU takes none: its libraries choose their own."""
    off = set(os.environ.get(VARIABLE, "").split(",")) - {""}
    if unknown := off - {*FAST_PATHS, "all"}:
        raise InputError(
            f"{VARIABLE} names {min(unknown)}. Choose among all, {', '.join(FAST_PATHS)}."
        )
    return off.isdisjoint({path, "all"}) and not tf.config.get_visible_devices("GPU")
