"""A trained network as a function of pixels, for evaluate, predict and export."""

from pathlib import Path

import tensorflow as tf

from lockstep_common.reid.naming import shadow_name
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import DISTRIBUTION_NET, FEATURES, Settings
from tf2.checkpoints.reading import open_checkpoint, restore
from tf2.images import decode_rgb, never_alone
from tf2.reid.model import WholeMapConvolution, head_names
from tf2.reid.resnet import ResNet50
from tf2.reid.utils import for_inference


class Describer(tf.Module):
    """Gives each image's unit-length `feature` and, for DistributionNet, its `uncertainty`.

    With `--moving_average_decay` it takes the averaged weights. Leaving the uncertainty out saves
    loading the `sig` kernel, which is most of the checkpoint.
    """

    def __init__(self, path: str | Path, chosen: Settings, with_uncertainty: bool = True) -> None:
        super().__init__()
        checkpoint = open_checkpoint(path)
        self.prefix = checkpoint.prefix
        self.settings = settings = PROGRAM.settings_for(chosen, checkpoint)
        self.backbone, self.sig = ResNet50(), None
        variables = self.backbone.name_map()
        if with_uncertainty and settings.model_name == DISTRIBUTION_NET:
            self.sig = WholeMapConvolution(settings.last_map_size, FEATURES)
            variables |= head_names("Distributions/sig", self.sig)
        if chosen.moving_average_decay:
            variables = {shadow_name(name): variable for name, variable in variables.items()}
        restore(checkpoint, variables)

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3])], autograph=False)
    def __call__(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """Takes RGB from 0 to 255, at any size."""
        return never_alone(self._describe, for_inference(pixels, self.settings.image_size))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def from_encoded(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Takes the bytes of JPEG, PNG, BMP or GIF files, which may differ in size."""
        size = self.settings.image_size

        def decode(encoded: tf.Tensor) -> tf.Tensor:
            return for_inference(decode_rgb(encoded), size)

        decoded = tf.map_fn(decode, images, fn_output_signature=tf.TensorSpec([*size, 3]))
        return never_alone(self._describe, decoded)

    def _describe(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        feature_map = self.backbone.feature_map(self.backbone(images, training=False))
        found = {"feature": tf.nn.l2_normalize(tf.reduce_mean(feature_map, axis=(1, 2)), axis=1)}
        if self.sig is not None:
            found["uncertainty"] = tf.reduce_mean(tf.nn.softplus(self.sig(feature_map)), axis=1)
        return found
