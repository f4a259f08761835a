"""Training batches with their dropout masks, drawn ahead of the step that takes them."""

from collections.abc import Mapping

import tensorflow as tf

from lockstep_common.motivation.batches import training_batch
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.settings import Settings
from lockstep_common.tensors import Array


def training_batches(
    settings: Settings, first_step: int, spec: Mapping[str, tf.TensorSpec]
) -> tf.data.Dataset:
    """Without end, since each batch is a fresh sample. The vectors stay outside the graph."""
    _, examples = open_split(settings, "train")

    def draw(step: Array) -> list[Array]:
        batch = training_batch(examples, settings, int(step))
        return [batch[name] for name in spec]

    def batch_at(step: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.numpy_function(draw, [step], [s.dtype for s in spec.values()], stateful=False)
        return {n: tf.ensure_shape(v, spec[n].shape) for n, v in zip(spec, values, strict=True)}

    return tf.data.Dataset.counter(first_step).map(batch_at).prefetch(2)
