"""Embedding faces with a trained network. Evaluate, predict and the SavedModel go through it."""

from collections.abc import Sequence

import tensorflow as tf

from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import IMAGE_SIZE, Settings
from lockstep_common.tensors import Array
from tf2.arcface.model import ResNet50
from tf2.arcface.trainer import decode_face
from tf2.checkpoints.reading import open_checkpoint, restore


class Embedder(tf.Module):
    """The network of the checkpoint that the settings name, without a head."""

    def __init__(self, settings: Settings, batch_statistics: bool = False) -> None:
        super().__init__(name="embedder")
        checkpoint = PROGRAM.open_network(settings, open_checkpoint)
        model = ResNet50()
        restore(checkpoint, model.name_map())
        # Holding the variables and not the model spares an export from tracing every layer.
        self.weights = list(model.name_map().values())
        self._network = tf.function(
            lambda images: model(images, training=batch_statistics),
            input_signature=[tf.TensorSpec([None, IMAGE_SIZE, IMAGE_SIZE, 3])],
        )

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="images")])
    def __call__(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the unit-length `embedding` of each encoded 112×112 face together with its
        mirror.
        """
        faces = tf.map_fn(decode_face, images, fn_output_signature=tf.float32)
        total = self._network(faces) + self._network(tf.reverse(faces, axis=[2]))
        return {"embedding": tf.math.l2_normalize(total, axis=1)}

    def embed(self, faces: Sequence[bytes]) -> Array:
        return self(tf.constant(faces))["embedding"].numpy()
