"""The three networks: slim's ResNet-50 v1 backbone under slim's names, and a head."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from legacy_tf1.compat import tf
from lockstep_common.reid.settings import BASELINE, FEATURES, KEEP_PROBABILITY, RESNET, Settings

# Bottleneck depth, units, and the stride of the block's last unit.
_BLOCKS = ((64, 3, 2), (128, 4, 2), (256, 6, 2), (512, 3, 1))
# slim.variance_scaling_initializer() truncated a normal of variance 2.6 / fan_in, uncorrected.
_INITIALIZER_SCALE = 2.6 * 0.87962566**2


def conv2d(
    inputs: tf.Tensor,
    depth: int,
    size: tuple[int, int],
    weight_decay: float,
    stride: int = 1,
    padding: str = "VALID",
) -> tf.Tensor:
    weights = tf.get_variable(
        "weights",
        [*size, inputs.shape[-1], depth],
        initializer=tf.variance_scaling_initializer(_INITIALIZER_SCALE),
        regularizer=lambda kernel: weight_decay * tf.nn.l2_loss(kernel),
    )
    return tf.nn.conv2d(inputs, weights, [1, stride, stride, 1], padding)


def backbone(
    images: tf.Tensor, weight_decay: float, is_training: bool, end_points: dict[str, tf.Tensor]
) -> tf.Tensor:
    """Returns the last feature map. Adds each unit's output to `end_points` under its scope."""

    def keep(name: str, net: tf.Tensor) -> tf.Tensor:
        end_points[f"{tf.get_variable_scope().name}/{name}"] = net
        return net

    def conv_norm(net: tf.Tensor, scope: str, depth: int, size: int, stride: int = 1) -> tf.Tensor:
        if stride > 1:  # SAME would pad by the input's size; slim pads by the kernel's.
            margin = [(size - 1) // 2] * 2
            net = tf.pad(net, [[0, 0], margin, margin, [0, 0]])
        with tf.variable_scope(scope):
            padding = "VALID" if stride > 1 else "SAME"
            net = conv2d(net, depth, (size, size), weight_decay, stride, padding)
            # The original asked for 1e-5, which TensorFlow 1.15's fused op raised to this.
            return tf.layers.batch_normalization(
                net, momentum=0.997, epsilon=1.001e-5, training=is_training, name="BatchNorm"
            )

    def bottleneck(net: tf.Tensor, depth: int, stride: int) -> tf.Tensor:
        if net.shape[-1] != 4 * depth:
            shortcut = conv_norm(net, "shortcut", 4 * depth, 1, stride)
        else:
            shortcut = net if stride == 1 else tf.nn.max_pool(net, 1, stride, "SAME")
        residual = tf.nn.relu(conv_norm(net, "conv1", depth, 1))
        residual = tf.nn.relu(conv_norm(residual, "conv2", depth, 3, stride))
        return tf.nn.relu(shortcut + conv_norm(residual, "conv3", 4 * depth, 1))

    net = keep("conv1", tf.nn.relu(conv_norm(images, "conv1", 64, 7, stride=2)))
    net = keep("pool1", tf.nn.max_pool(net, 3, 2, "SAME"))
    for block, (depth, units, last_stride) in enumerate(_BLOCKS, start=1):
        for unit in range(1, units + 1):
            scope = f"block{block}/unit_{unit}"
            with tf.variable_scope(f"{scope}/bottleneck_v1"):
                net = bottleneck(net, depth, last_stride if unit == units else 1)
            keep(scope, net)
    return net


EndPoints = dict[str, Any]
NetworkFn = Callable[[Any], tuple[Any, EndPoints]]


def get_network_fn(
    settings: Settings, is_training: bool, noise: Mapping[str, tf.Tensor] | None = None
) -> NetworkFn:
    """Returns a function from images to logits and end points.

    Without `noise`, it draws its own.
    """

    def network_fn(images: tf.Tensor) -> tuple[tf.Tensor, EndPoints]:
        end_points: EndPoints = {}
        drawn = (noise or _draw_noise(tf.shape(images)[0], settings)) if is_training else {}
        with tf.variable_scope(RESNET, reuse=tf.AUTO_REUSE):
            net = backbone(images, settings.weight_decay, is_training, end_points)
            _head(net, settings, drawn, end_points)
        return end_points["logits"], end_points

    return network_fn


def pooled_features(images: tf.Tensor) -> tf.Tensor:
    """Returns what evaluation compares: the backbone's mean output, at unit length."""
    with tf.variable_scope(RESNET):
        net = backbone(images, weight_decay=0.0, is_training=False, end_points={})
    return tf.nn.l2_normalize(tf.reduce_mean(net, [1, 2]), axis=1)


def _draw_noise(batch_size: tf.Tensor, settings: Settings) -> dict[str, tf.Tensor]:
    if not settings.has_sig:
        return {}
    shape = [batch_size, FEATURES]
    mask = tf.floor(KEEP_PROBABILITY + tf.random_uniform(shape))
    draws = {f"sample/{i}": tf.random_normal(shape) for i in range(settings.draws)}
    return {"dropout": mask, **draws}


def _head(
    net: tf.Tensor, settings: Settings, noise: Mapping[str, tf.Tensor], end_points: EndPoints
) -> None:
    def dense(inputs: tf.Tensor, scope: str, depth: int) -> tf.Tensor:
        """A convolution over the whole map, as a row per image."""
        with tf.variable_scope(scope):
            outputs = conv2d(inputs, depth, tuple(inputs.shape[1:3]), settings.weight_decay)
            biases = tf.get_variable("biases", [depth], initializer=tf.zeros_initializer())
            return tf.squeeze(tf.nn.bias_add(outputs, biases), [1, 2])

    def classify(features: tf.Tensor) -> tf.Tensor:
        as_map = tf.reshape(features, [-1, 1, 1, FEATURES])
        return dense(as_map, "logits", settings.known("num_classes"))

    mu = tf.reduce_mean(net, [1, 2])
    if not settings.has_sig:
        end_points.update(PreLogits=mu, logits=classify(mu))
        return

    if noise:
        mu = mu / KEEP_PROBABILITY * noise["dropout"]
    sig = dense(net, "Distributions/sig", FEATURES)
    if settings.model_name == BASELINE:
        both = mu + sig
        end_points.update(PreLogits_mean=mu, PreLogits_sig=sig, PreLogits=both)
        end_points["logits"] = classify(both)
        return

    sig += 1e-10
    end_points.update(PreLogits_mean=mu, PreLogits_sig=sig, logits=classify(mu))
    for i in range(settings.draws if noise else 0):
        end_points[f"sample_logits_{i}"] = classify(mu + tf.nn.softplus(sig) * noise[f"sample/{i}"])
