"""The embedding network."""

from __future__ import annotations

from legacy_tf1.compat import tf
from lockstep_common.arcface.settings import EMBEDDING_SIZE

_STAGES = ((2, "abc", 64), (3, "abcd", 128), (4, "abcdef", 256), (5, "abc", 512))


def resnet50(
    images: tf.Tensor,
    is_training: bool | tf.Tensor,
    end_points: dict[str, tf.Tensor] | None = None,
    zero_init_residual: bool = False,
) -> tf.Tensor:
    """Embeds `[batch, 112, 112, 3]` images as `[batch, 512]`. Fills `end_points` by batch norm."""

    def batch_norm(net: tf.Tensor, name: str) -> tf.Tensor:
        gamma = 0.0 if zero_init_residual and name.endswith("_increase") else 1.0
        net = tf.layers.batch_normalization(
            net,
            momentum=0.99,
            epsilon=1e-3,
            gamma_initializer=tf.constant_initializer(gamma),
            training=is_training,
            name=name,
        )
        if end_points is not None:
            end_points[name] = net
        return net

    def conv_bn(net: tf.Tensor, name: str, filters: int, size: int, stride: int = 1) -> tf.Tensor:
        net = tf.layers.conv2d(
            net, filters, size, stride, padding="same", use_bias=False, name=f"conv{name}"
        )
        return batch_norm(net, f"bn{name}")

    net = tf.nn.relu(conv_bn(images, "1_1/3x3_s1", 64, 7))
    for stage, units, width in _STAGES:
        for unit in units:
            name, stride = f"{stage}_{stage - 1}{unit}", 2 if unit == "a" else 1
            branch = tf.nn.relu(conv_bn(net, f"{name}_1x1_reduce", width, 1, stride))
            branch = tf.nn.relu(conv_bn(branch, f"{name}_3x3", width, 3))
            branch = conv_bn(branch, f"{name}_1x1_increase", 4 * width, 1)
            if unit == "a":
                net = conv_bn(net, f"{name}_1x1_shortcut", 4 * width, 1, stride)
            net = tf.nn.relu(branch + net)
    return batch_norm(tf.layers.dense(tf.layers.flatten(net), EMBEDDING_SIZE, name="fc1"), "fbn")
