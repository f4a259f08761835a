"""The training set as batches with their noise."""

import tensorflow as tf

from lockstep_common.reid.batches import stored_batches
from lockstep_common.reid.settings import Settings
from tf2.reid.preprocessing import for_training


def training_batches(settings: Settings, first_step: int) -> tf.data.Dataset:
    """Endless, from this step on."""
    example = next(stored_batches(settings, first_step))
    stored = tf.data.Dataset.from_generator(
        lambda: stored_batches(settings, first_step),
        output_signature={name: tf.TensorSpec(v.shape, v.dtype) for name, v in example.items()},
    )
    return stored.map(_preprocessed).prefetch(2)


def _preprocessed(stored: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    batch = dict(stored)
    images = for_training(batch.pop("pixels"), batch.pop("mirror"), batch.pop("erasure", None))
    return {"images": images, **batch}
