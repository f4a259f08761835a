"""The three networks: a backbone and a head."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from legacy_tf1.compat import tf
from legacy_tf1.reid.resnet import backbone, conv2d
from lockstep_common.reid.settings import BASELINE, FEATURES, KEEP_PROBABILITY, RESNET, Settings

EndPoints = dict[str, Any]
NetworkFn = Callable[[Any], tuple[Any, EndPoints]]


def get_network_fn(
    settings: Settings, is_training: bool, noise: Mapping[str, tf.Tensor] | None = None
) -> NetworkFn:
    """A function from images to logits and end points. Without `noise`, training draws its own."""

    def network_fn(images: tf.Tensor) -> tuple[tf.Tensor, EndPoints]:
        end_points: EndPoints = {}
        drawn = (noise or _draw_noise(tf.shape(images)[0], settings)) if is_training else {}
        with tf.variable_scope(RESNET, reuse=tf.AUTO_REUSE):
            net = backbone(images, settings.weight_decay, is_training, end_points)
            _head(net, settings, drawn, end_points)
        return end_points["logits"], end_points

    return network_fn


def pooled_features(images: tf.Tensor) -> tf.Tensor:
    """What evaluation compares: the backbone's mean output, at unit length."""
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
