"""Controlling how often a pass through a network counts in its moving statistics."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from tf2.faithful import BatchNorm


@contextlib.contextmanager
def counted_twice(network: tf.Module, calls: int) -> Iterator[None]:
    """Leaves the statistics as if the block, which calls the network `calls` times, ran twice."""
    before = [
        (moving, tf.identity(moving), norm.momentum**calls)
        for norm in _norms(network)
        for moving in (norm.moving_mean, norm.moving_variance)
    ]
    yield
    # The block maps m to kept·m + c, so a second run would move m by `kept` times as much.
    for moving, old, kept in before:
        moving.assign_add(kept * (moving - old))


@contextlib.contextmanager
def not_counted(network: tf.Module) -> Iterator[None]:
    """Training mode uses batch statistics within the block, but does not record them."""
    updating = [norm for norm in _norms(network) if norm.update_statistics]
    try:
        for norm in updating:
            norm.update_statistics = False
        yield
    finally:
        for norm in updating:
            norm.update_statistics = True


def _norms(network: tf.Module) -> list[BatchNorm]:
    return [module for module in network.submodules if isinstance(module, BatchNorm)]
