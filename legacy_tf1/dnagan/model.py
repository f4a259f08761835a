"""The encoder, the decoder and the critic. Every call shares its network's variables."""

from __future__ import annotations

from legacy_tf1.compat import tf
from lockstep_common.dnagan.settings import CODE_CHANNELS, Settings

EndPoints = dict[str, "tf.Tensor"]
_WIDTHS = (128, 256, 512)


class Model:
    """The networks in one mode. Each takes `end_points` to fill with its layers' outputs."""

    def __init__(self, settings: Settings, is_train: bool) -> None:
        self.n_feat, self.piece_channels = len(settings.attributes), settings.piece_channels
        self.is_train = is_train
        self._statistics: list[tuple[tf.Variable, tf.Tensor]] = []

    def encoder(self, image: tf.Tensor, end_points: EndPoints | None = None) -> list[tf.Tensor]:
        """Encodes images into one piece of the code for each attribute, and then the rest."""
        with tf.variable_scope("encoder", reuse=tf.AUTO_REUSE):
            net = self._convolutions(image / 127.5 - 1, (*_WIDTHS[:2], CODE_CHANNELS), end_points)
        sizes = [self.piece_channels] * self.n_feat
        return tf.split(net, [*sizes, CODE_CHANNELS - sum(sizes)], axis=3)

    def decoder(self, pieces: list[tf.Tensor], end_points: EndPoints | None = None) -> tf.Tensor:
        net = tf.concat(pieces, axis=3)
        with tf.variable_scope("decoder", reuse=tf.AUTO_REUSE):
            for number, filters in enumerate((_WIDTHS[2], _WIDTHS[1], 3), start=1):
                with tf.variable_scope(f"deconv{number}"):
                    _, height, width, channels = net.shape.as_list()
                    shape = [tf.shape(net)[0], 2 * height, 2 * width, filters]
                    kernel = _kernel([4, 4, filters, channels])
                    net = tf.nn.conv2d_transpose(net, kernel, shape, [1, 2, 2, 1], "SAME")
                    if number < 3:
                        net = tf.nn.relu(self._batch_norm(net))
                    _keep(net, end_points)
            bias = tf.get_variable("b", [1, 1, 1, 3], initializer=tf.zeros_initializer())
        return (tf.tanh(net + bias) + 1) * 127.5

    def discriminator(
        self, image: tf.Tensor, labels: tf.Tensor, feat_id: int, end_points: EndPoints | None = None
    ) -> tf.Tensor:
        _, height, width, _ = image.shape.as_list()
        planes = tf.tile(tf.reshape(labels, [-1, 1, 1, self.n_feat]), [1, height, width, 1])
        with tf.variable_scope("D", reuse=tf.AUTO_REUSE):
            net = tf.concat([image / 127.5 - 1, planes], axis=3)
            net = self._convolutions(net, (*_WIDTHS, 512), end_points)
            with tf.variable_scope("fct"):
                features = net.shape[1:].num_elements()
                kernel = _kernel([features, self.n_feat])
                bias = tf.get_variable("b", [self.n_feat], initializer=tf.zeros_initializer())
                net = tf.matmul(tf.reshape(net, [-1, features]), kernel) + bias
                _keep(net, end_points)
        return net[:, feat_id]

    def generate(
        self, Ax: tf.Tensor, Be: tf.Tensor, feat_id: int, end_points: EndPoints | None = None
    ) -> dict[str, tf.Tensor]:
        """Returns the six kinds of image of one attribute, and Ax's `code`."""
        enc_Ax, enc_Be = self.encoder(Ax, end_points), self.encoder(Be)
        x = enc_Ax[feat_id]
        e = tf.zeros_like(x)
        return {
            "Ax": Ax,
            "Be": Be,
            "code": tf.concat(enc_Ax, axis=3),
            "Ax2": self.decoder(enc_Ax),
            "Be2": self.decoder(with_piece(enc_Be, feat_id, e)),
            "Ae": self.decoder(with_piece(enc_Ax, feat_id, e)),
            "Bx": self.decoder(with_piece(enc_Be, feat_id, x), end_points),
        }

    def update_moving_averages(self) -> tf.Operation:
        """Returns an op that makes one update for each batch norm call so far, in order."""
        latest: dict[str, list[tf.Operation]] = {}
        for moving, batch in self._statistics:
            with tf.control_dependencies(latest.get(moving.name, [])):
                change = (moving.read_value() - batch) * (1 - 0.99)
                latest[moving.name] = [moving.assign_sub(change, read_value=False)]
        return tf.group(*latest.values())

    def _convolutions(
        self, net: tf.Tensor, widths: tuple[int, ...], end_points: EndPoints | None
    ) -> tf.Tensor:
        for number, filters in enumerate(widths, start=1):
            with tf.variable_scope(f"conv{number}"):
                kernel = _kernel([4, 4, net.shape[-1], filters])
                net = tf.nn.conv2d(net, kernel, [1, 2, 2, 1], "SAME")
                net = tf.nn.leaky_relu(self._batch_norm(net) if number > 1 else net, 0.2)
                _keep(net, end_points)
        return net

    def _batch_norm(self, net: tf.Tensor) -> tf.Tensor:
        """Applies batch norm by hand, because the `UPDATE_OPS` of `tf.layers` have no order."""
        shape, ones, zeros = [net.shape[-1]], tf.ones_initializer(), tf.zeros_initializer()
        with tf.variable_scope("batch_normalization"):
            gamma = tf.get_variable("gamma", shape, initializer=ones)
            beta = tf.get_variable("beta", shape, initializer=zeros)
            moving = [
                tf.get_variable("moving_mean", shape, initializer=zeros, trainable=False),
                tf.get_variable("moving_variance", shape, initializer=ones, trainable=False),
            ]
        if not self.is_train:
            return tf.nn.fused_batch_norm(net, gamma, beta, *moving, 1e-3, is_training=False)[0]
        net, *batch = tf.nn.fused_batch_norm(net, gamma, beta, epsilon=1e-3)
        self._statistics += zip(moving, batch, strict=True)
        return net


def with_piece(pieces: list[tf.Tensor], index: int, piece: tf.Tensor) -> list[tf.Tensor]:
    return [*pieces[:index], piece, *pieces[index + 1 :]]


def _kernel(shape: list[int]) -> tf.Variable:
    return tf.get_variable("W", shape, initializer=tf.random_normal_initializer(stddev=0.02))


def _keep(net: tf.Tensor, end_points: EndPoints | None) -> None:
    if end_points is not None:
        end_points[tf.get_variable_scope().name] = net
