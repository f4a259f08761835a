"""Calls that TensorFlow 1.0 reordered. Each old form was an error in 1.15, so both can be taken."""

import numbers
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf


def concat(*arguments: Any, **keywords: Any) -> Any:
    """Also takes `concat(axis, values)`."""
    if "concat_dim" in keywords:
        keywords["axis"] = keywords.pop("concat_dim")
    if arguments and isinstance(arguments[0], numbers.Integral):
        values, *rest = arguments[1:] or [keywords.pop("values")]
        arguments = (values, arguments[0], *rest)
    return tf.concat(*arguments, **keywords)


def split(*arguments: Any, **keywords: Any) -> Any:
    """Also takes `split(axis, count, value)`."""
    for old, new in (("split_dim", "axis"), ("num_split", "num_or_size_splits")):
        if old in keywords:
            keywords[new] = keywords.pop(old)
    if len(arguments) == 3 and isinstance(arguments[0], numbers.Integral):
        arguments = arguments[::-1]
    return tf.split(*arguments, **keywords)


def batch_matmul(x: Any, y: Any, adj_x: bool = False, adj_y: bool = False, name: Any = None) -> Any:
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y, name=name)


def image_summary(tag: str, tensor: Any, max_images: int = 3, collections: Any = None) -> Any:
    return tf.summary.image(tag, tensor, max_images, collections)


def _logits_first(loss: Callable[..., Any]) -> Callable[..., Any]:
    """Also takes `(logits, labels)` by position, which TF1 refused."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if "targets" in keywords:
            keywords["labels"] = keywords.pop("targets")
        if arguments and arguments[0] is None:  # TF1's first parameter was a guard.
            return loss(**dict(zip(("labels", "logits"), arguments[1:], strict=False)), **keywords)
        return loss(**dict(zip(("logits", "labels"), arguments, strict=False)), **keywords)

    return call


softmax_cross_entropy_with_logits = _logits_first(tf.nn.softmax_cross_entropy_with_logits)
sigmoid_cross_entropy_with_logits = _logits_first(tf.nn.sigmoid_cross_entropy_with_logits)
sparse_softmax_cross_entropy_with_logits = _logits_first(
    tf.nn.sparse_softmax_cross_entropy_with_logits
)
