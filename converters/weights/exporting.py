"""Writes a filled model as a Keras file or a SavedModel."""

import math
from pathlib import Path

import tensorflow as tf

from converters.checkpoints.archives import H5_OVERHEAD
from converters.internals import is_keras
from converters.weights.user_model import UserModel, blaming
from lockstep_common.errors import InputError
from lockstep_common.formats.outputs import (
    reporting_write_errors,
    require_room,
    staged_file,
    staged_folder,
)
from lockstep_common.tensors import Array
from tf2.faithful.variables import tf_variable


def require_keras_model(user: UserModel, path: Path) -> None:
    if not hasattr(user.model, "save_weights") or not is_keras(user.model):
        raise InputError(f"{user.origin} is no Keras model, so it has no {path}. Name a folder.")


def write_keras_file(user: UserModel, path: Path) -> None:
    """Writes a whole `.keras` model, or only its weights."""
    with staged_file(path, suffix=".keras") as staged:
        sizes = (math.prod(v.shape) * tf_variable(v).dtype.size for v in user.model.weights)
        require_room(staged.parent, sum(size + H5_OVERHEAD for size in sizes))
        with blaming(user.origin):
            (user.model.save if path.suffix == ".keras" else user.model.save_weights)(str(staged))


def write_saved_model(user: UserModel, inputs: list[Array], path: Path, force: bool) -> None:
    """Writes the model in inference mode, for any batch size. `inputs` show what it takes."""
    specs = [tf.TensorSpec([None, *s.shape[1:]], s.dtype) for s in user.input_specs() or inputs]
    if not specs:
        raise InputError(
            f"Neither {user.origin} nor a graph shows the model's inputs. "
            "Start the model with a keras.Input."
        )
    root = tf.Module()
    root.weights = [tf_variable(variable) for variable in user.model.variables]
    root.serve = tf.function(lambda *tensors: user.call(tensors), specs)
    root.__call__ = root.serve
    with (
        staged_folder(path, force=force, outdates=["variables/variables.*"]) as staged,
        reporting_write_errors(tf.errors.OpError, path),
    ):
        tf.saved_model.save(root, str(staged), root.serve)
