"""Running a layer once on several batches."""

from collections.abc import Callable, Sequence

import tensorflow as tf


def joined(
    layer: Callable[[tf.Tensor], tf.Tensor], batches: Sequence[tf.Tensor], lanes: int | None
) -> list[tf.Tensor]:
    """`[layer(batch) for batch in batches]`, for batches of one size and a per-example layer.

    The batches are dealt out to `lanes` calls, or with None each gets its own. A call reads its
    kernel and writes that kernel's gradient once, which is most of the cost of a small batch.
    """
    if lanes is None or lanes >= len(batches):
        return [layer(batch) for batch in batches]
    results = list(batches)
    for lane in range(lanes):
        members = results[lane::lanes]
        results[lane::lanes] = tf.split(layer(tf.concat(members, axis=0)), len(members))
    return results
