"""The diagonal Gaussians of `tf.contrib.distributions`."""

from typing import Any

import tensorflow.compat.v1 as tf


class MultivariateNormalDiag:
    """Independent normals along the last axis."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        like = tf.convert_to_tensor(scale_diag if loc is None else loc)
        scale = tf.ones_like(like) if scale_diag is None else scale_diag
        if scale_identity_multiplier is not None:
            extra = tf.cast(scale_identity_multiplier, like.dtype)[..., None]
            scale = scale * extra if scale_diag is None else scale + extra
        self.loc, self.name, self.dtype = (
            tf.zeros_like(like) if loc is None else like,
            name,
            like.dtype,
        )
        self._scale = tf.abs(tf.cast(scale, like.dtype))
        self._normal = normal = tf.distributions.Normal(self.loc, self._scale, validate_args)
        self.sample, self.mean, self.mode = normal.sample, normal.mean, normal.mode
        self.batch_shape, self.event_shape = normal.batch_shape[:-1], normal.batch_shape[-1:]

    def stddev(self, name: str = "stddev") -> Any:
        """It has the scale's shape, whatever that of the means."""
        return tf.identity(self._scale, name)

    def variance(self, name: str = "variance") -> Any:
        return tf.square(self._scale, name)

    def log_prob(self, value: Any, name: str = "log_prob") -> Any:
        return tf.reduce_sum(self._normal.log_prob(value), -1, name=name)

    def prob(self, value: Any, name: str = "prob") -> Any:
        return tf.exp(self.log_prob(value), name)

    def entropy(self, name: str = "entropy") -> Any:
        return tf.reduce_sum(self._normal.entropy(), -1, name=name)

    def covariance(self, name: str = "covariance") -> Any:
        return tf.matrix_diag(self.variance(), name)

    def kl_divergence(self, other: "MultivariateNormalDiag", name: str | None = None) -> Any:
        return tf.reduce_sum(self._normal.kl_divergence(other._normal), -1, name=name)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    def __init__(self, loc: Any, scale_diag: Any, *more: Any, **options: Any) -> None:
        super().__init__(loc, tf.nn.softplus(scale_diag), None, *more, **options)


tf.distributions.RegisterKL(MultivariateNormalDiag, MultivariateNormalDiag)(
    MultivariateNormalDiag.kl_divergence
)
