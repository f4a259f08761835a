"""Slim's ResNet-50 v1 backbone, under slim's variable names."""

from __future__ import annotations

from legacy_tf1.compat import tf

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
    """The last feature map. Adds each unit's output to `end_points` under its scope."""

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
