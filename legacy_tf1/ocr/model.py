"""The network and its loss."""

from __future__ import annotations

from legacy_tf1.compat import tf

_WIDTHS = (32, 64, 128, 256, 512)


def fcn(
    images: tf.Tensor,
    num_labels: int,
    recurrent: bool,
    weight_decay: float,
    is_training: bool,
    end_points: dict[str, tf.Tensor] | None = None,
) -> tf.Tensor:
    """Returns logits `[batch, frames, num_labels]`, the blank included.

    Fills `end_points` by layer.
    """

    def keep(name: str, net: tf.Tensor) -> tf.Tensor:
        if end_points is not None:
            end_points[f"{tf.get_variable_scope().name}/{name}"] = net
        return net

    def conv(
        net: tf.Tensor,
        name: str,
        filters: int,
        size: tuple[int, int] = (3, 3),
        strides: tuple[int, int] = (1, 1),
        activate: bool = True,
        again: bool = False,
    ) -> tf.Tensor:
        is_first_use = not (again or tf.get_variable_scope().reuse)
        net = tf.layers.conv2d(
            net,
            filters,
            size,
            strides,
            padding="same",
            kernel_initializer=tf.glorot_normal_initializer(),
            kernel_regularizer=(lambda w: weight_decay * tf.nn.l2_loss(w))
            if is_first_use
            else None,
            name=name,
            reuse=again or None,
        )
        net = tf.nn.leaky_relu(net, 0.1) if activate else net
        return keep(f"{name}_again" if again else name, net)

    def pool(net: tf.Tensor, strides: tuple[int, int]) -> tf.Tensor:
        return keep("pool", tf.layers.max_pooling2d(net, 2, strides, padding="same"))

    with tf.variable_scope("block1"):
        net = pool(conv(conv(images, "conv1_1", _WIDTHS[0]), "conv1_2", _WIDTHS[0]), (2, 2))

    for block, filters, strides in zip(
        (2, 3, 4), _WIDTHS[1:4], ((2, 2), (2, 1), (2, 1)), strict=True
    ):
        with tf.variable_scope(f"block{block}"):
            net = conv(net, f"conv{block}_1", filters)
            net = tf.layers.batch_normalization(
                net, momentum=0.9, epsilon=1e-3, training=is_training, name="batch_normalization"
            )
            net = keep("batch_normalization", net)
            net = conv(net, f"conv{block}_2", filters, activate=block != 4)
            if recurrent:
                net = conv(net, f"conv{block}_2", filters, again=True)
            net = pool(net, strides)

    with tf.variable_scope("block5"):
        net = conv(net, "conv5_1", _WIDTHS[4], (2, 3), strides=(2, 1))
        net = conv(net, "conv5_2", _WIDTHS[4], (1, 5))
        net = conv(net, "conv5_3", num_labels, (1, 7), activate=False)
    return tf.squeeze(net, axis=1)


def ctc_losses(labels: tf.SparseTensor, logits: tf.Tensor, sequence_length: tf.Tensor) -> tf.Tensor:
    return tf.nn.ctc_loss(
        labels, logits, sequence_length, ignore_longer_outputs_than_inputs=True, time_major=False
    )


def build_total_loss(
    labels: tf.SparseTensor,
    logits: tf.Tensor,
    sequence_length: tf.Tensor,
    parts: dict[str, tf.Tensor] | None = None,
) -> tf.Tensor:
    """Returns the mean CTC loss plus the graph's weight penalties.

    Fills `parts` with what to log.
    """
    per_word = ctc_losses(labels, logits, sequence_length)
    ctc_loss, penalty = tf.reduce_mean(per_word), tf.losses.get_regularization_loss()
    if parts is not None:
        parts["ctc_loss"], parts["regularization_loss"] = ctc_loss, penalty
        parts["infeasible_share"] = tf.reduce_mean(tf.cast(tf.is_inf(per_word), tf.float32))
    return tf.add(ctc_loss, penalty, name="total_loss")
