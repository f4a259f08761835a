"""Makes Python names from a graph's names. Nothing else of a name ever becomes code."""

import builtins
import functools
import keyword
import re
from collections.abc import Container

_TAKEN = {"self", "tf", "np", "keras", "faithful", "tape", "training", "name", "l"}
_FROM_LIBRARIES = """truediv floordiv mod stack unstack concat value transpose zeros ones x y mean
    variance flatten tensordot xentropy dropout random_uniform random_normal truncated_normal read
    to_float to_double to_int32 to_int64 control_dependency with_dependency embedding_lookup shape
    convolution conv2d_transpose depthwise conv1d separable_conv2d logistic_loss l2_normalize einsum
    clip_by_value packed axis size begin stack delta limit start output input cond while
    sufficient_statistics labels_stop_gradient l2_regularizer l1_regularizer or and not
    broadcast_weights num_present channels_last total_regularization_loss div_no_nan
    num_updates pred_id group_deps"""


def identifier(text: str, fallback: str = "value") -> str:
    """Returns the text in snake case, as a name that hides nothing."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", text)
    name = "_".join(re.findall(r"[a-z0-9]+", spaced.lower())) or fallback
    name = f"{fallback}_{name}" if name[0].isdigit() else name
    is_taken = name in _TAKEN or keyword.iskeyword(name) or hasattr(builtins, name)
    return f"{name}_" if is_taken else name


def class_name(text: str) -> str:
    name = "".join(word.capitalize() for word in identifier(text, "block").split("_"))
    return f"{name}Block" if keyword.iskeyword(name) or name in ("Model", "Any") else name


def unused(name: str, taken: Container[str]) -> str:
    count, candidate = 1, name
    while candidate in taken:
        count += 1
        candidate = f"{name.rstrip('_')}_{count}"
    return candidate


def stem_of(name: str) -> str:
    """Returns a name without the numbers that tell it from its siblings."""
    return re.sub(r"(_?\d+[a-z]?)+$", "", name) or name


def hint_of(op_name: str) -> str:
    """Returns the name that the author gave an op, or nothing if TensorFlow made it up."""
    leaf = re.sub(r"(_\d+)+$", "", op_name.rpartition("/")[2])
    plain = leaf.replace("_", "").lower()
    return "" if not plain or plain in _made_up() or leaf[0].isupper() else identifier(leaf)


@functools.cache
def attributes_of_layers() -> frozenset[str]:
    """Returns the names that a layer or a model of either Keras needs for itself."""
    import keras
    import tensorflow as tf
    import tf_keras

    found = {name for api in (keras, tf_keras) for name in dir(api.Model())}
    return frozenset(
        found | set(dir(tf.Module)) | {"inputs", "outputs", "optimizer", "loss", "history", "call"}
    )


@functools.cache
def _made_up() -> frozenset[str]:
    import tensorflow as tf

    names = [*dir(tf.raw_ops), *dir(tf.nn), *dir(tf.math), *_FROM_LIBRARIES.split()]
    return frozenset(name.replace("_", "").lower() for name in names)
