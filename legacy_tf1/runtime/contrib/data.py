"""`tf.contrib.data`, also as TensorFlow 1.3 had it."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def accept_old_map() -> None:
    """Lets `Dataset.map` take 1.3's two keywords, which later versions refused."""
    plain = tf.data.Dataset.map

    def old_map(
        dataset: Any,
        *arguments: Any,
        num_threads: int | None = None,
        output_buffer_size: int | None = None,
        **options: Any,
    ) -> Any:
        options |= {"num_parallel_calls": num_threads} if num_threads else {}
        mapped = plain(dataset, *arguments, **options)
        return mapped.prefetch(output_buffer_size) if output_buffer_size else mapped

    tf.data.Dataset.map = old_map


def batch_and_drop_remainder(batch_size: Any) -> Callable[[Any], Any]:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Callable[[Any], Any]:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)
