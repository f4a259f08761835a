"""Saves weights with `tf.train.Checkpoint`, and restores them from that or from TF1's `Saver`."""

import functools
import logging
import os
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from tf2.faithful.program import groups, internals
from tf2.faithful.program.context import is_retracing, not_ported, store
from tf2.faithful.program.weights import name_of, stored_name

observers: list[Callable[[str, dict[str, tf.Variable]], bool]] = []
"""Each is asked before a restore, and returns whether it has set the weights itself."""
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

# Each save would otherwise log a line that TF1 did not.
logging.getLogger("absl").addFilter(lambda record: "Sharding callback" not in str(record.msg))


class Checkpoints:
    """Saves and restores the weights that exist now, a list of them, or a dict by stored name."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: Any = None,
        write_version: Any = None,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        allow_empty: bool = False,
        defer_build: bool = False,
    ) -> None:
        """With `defer_build`, it takes the weights that exist when it is first used."""
        self._chosen = var_list
        if not defer_build:
            self.weights = self._by_stored_name()
        self.last_checkpoints: list[str] = []
        self._store, self._reshapes, self._most = store(), reshape, max_to_keep
        self._pads, self._is_relative = pad_step_number, save_relative_paths
        self._seconds = keep_checkpoint_every_n_hours * 3600
        self._next_kept = time.time() + self._seconds

    @functools.cached_property
    def weights(self) -> dict[str, Any]:
        return self._by_stored_name()

    def _by_stored_name(self) -> dict[str, Any]:
        found = groups.global_variables() if self._chosen is None else self._chosen
        return dict(found) if isinstance(found, Mapping) else {stored_name(w): w for w in found}

    def save(
        self,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:
        path = os.fspath(save_path)
        if global_step is not None:
            path += f"-{int(global_step):0{8 if self._pads else 1}d}"
        tf.train.Checkpoint(tf1=dict(self.weights)).write(path)
        if write_state:
            self.last_checkpoints = [*(p for p in self.last_checkpoints if p != path), path]
            outdated = self._most and len(self.last_checkpoints) > self._most
            oldest = self.last_checkpoints.pop(0) if outdated else None
            self._write_state(os.path.dirname(path), latest_filename or "checkpoint")
            if oldest:
                self._remove(oldest)
        return path

    def restore(self, save_path: Any) -> None:
        """Checks every name and shape before it changes a weight."""
        if save_path is None:
            raise ValueError("There is no checkpoint to restore: its path is None.")
        path = os.fspath(save_path)
        if any(observer(path, self.weights) for observer in observers):
            return
        if not checkpoint_exists(path):
            raise ValueError(f"There is no checkpoint {path}.")
        load(path, self.weights, self._reshapes)
        self._store.unused.difference_update(map(name_of, self.weights.values()))

    def recover_last_checkpoints(self, checkpoint_paths: Any) -> None:
        self.last_checkpoints = list(filter(checkpoint_exists, checkpoint_paths))

    def _write_state(self, folder: str, name: str) -> None:
        paths = [
            path
            if os.path.isabs(path) and not self._is_relative
            else os.path.relpath(path, folder or ".")
            for path in self.last_checkpoints
        ]
        state = internals.CheckpointState(
            model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths
        )
        file = os.path.join(folder, name)
        with tf.io.gfile.GFile(f"{file}.tmp", "w") as partial:
            partial.write(text_format.MessageToString(state))
        tf.io.gfile.rename(f"{file}.tmp", file, overwrite=True)

    def _remove(self, path: str) -> None:
        files = [f"{path}.index", f"{path}.data-00000-of-00001", f"{path}.meta"]
        files = list(filter(tf.io.gfile.exists, files))
        if files and tf.io.gfile.stat(files[0]).mtime_nsec / 1e9 > self._next_kept:
            self._next_kept += self._seconds
            return
        for file in files:
            tf.io.gfile.remove(file)


class Reader:
    """Reads a checkpoint of either kind by TF1's names."""

    def __init__(self, ckpt_dir_or_file: Any) -> None:
        path = os.fspath(ckpt_dir_or_file)
        is_a_prefix = tf.io.gfile.exists(f"{path}.index")  # Even if it is a folder's path.
        self._reader = (internals.reader_of if is_a_prefix else tf.train.load_checkpoint)(path)
        keys = sorted(self._reader.get_variable_to_shape_map().keys() - {_OBJECT_GRAPH})
        self._keys = {_name_in(key): key for key in keys}

    def has_tensor(self, name: str) -> bool:
        return name in self._keys

    def get_tensor(self, name: str) -> Any:
        return self._reader.get_tensor(self._keys.get(name, name))

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        shapes = self._reader.get_variable_to_shape_map()
        return {name: shapes[key] for name, key in self._keys.items()}


def _name_in(key: str) -> str:
    """An object's key spells a slash as `.S`, and a dot as two."""
    found = re.fullmatch(r"tf1/([^/]+)/\.ATTRIBUTES/VARIABLE_VALUE", key)
    return re.sub(r"\.(.)", lambda m: m[1].replace("S", "/"), found[1]) if found else key


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted(Reader(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return Reader(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def load(path: str, weights: Mapping[str, tf.Variable], reshapes: bool = False) -> None:
    reader = Reader(path)
    shapes = reader.get_variable_to_shape_map()
    for name, each in weights.items():
        if name not in shapes:
            raise tf.errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {path}.")
        if not reshapes and each.shape != shapes[name]:
            message = f"{name} has the shape {shapes[name]} in {path}, and {each.shape} here."
            raise tf.errors.InvalidArgumentError(None, None, message)
    with tf.init_scope():
        for name, each in weights.items():
            each.assign(tf.reshape(reader.get_tensor(name), each.shape))


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    prefix = os.fspath(checkpoint_prefix)
    return tf.io.gfile.exists(f"{prefix}.index") or (os.path.isfile(prefix))


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Gives weights, or all under a scope such as `"old/": "new/"`, stored first values."""
    if is_retracing():
        return
    known, chosen = store().weights, {}
    for stored, target in assignment_map.items():
        if not isinstance(target, str) or target in known:
            chosen[stored] = known[target] if isinstance(target, str) else target
            continue
        prefix = target.rpartition("/")[0]
        for name, each in known.items():
            if not prefix or name.startswith(f"{prefix}/"):
                rest = re.sub(f"^{re.escape(prefix)}/?", "", name)
                chosen[(stored if stored != "/" else "") + rest] = each
    with tf.init_scope():
        if any(observer(str(ckpt_dir_or_file), chosen) for observer in observers):
            return
    load(os.fspath(ckpt_dir_or_file), chosen)
    for stored, each in chosen.items():
        each.redraw = lambda stored=stored: load_variable(ckpt_dir_or_file, stored)


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Any = None,
    var_name_to_prev_var_name: Any = None,
) -> None:
    """Gives stored first values to the trainable weights of a pattern, or to those of a list."""
    if var_name_to_vocab_info:
        not_ported("A warm start with another vocabulary is not ported.")
    chosen = [] if vars_to_warm_start is None else vars_to_warm_start
    if isinstance(chosen, str):
        chosen = groups.trainable_variables(chosen)
    weights = (
        each
        for own in chosen
        for each in (groups.global_variables(own) if isinstance(own, str) else [own])
    )
    former = var_name_to_prev_var_name or {}
    names = {former.get(stored_name(each), stored_name(each)): each for each in weights}
    init_from_checkpoint(ckpt_to_initialize_from, names)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[..., None]:
    """Returns a function that restores these weights."""
    saver = Checkpoints(var_list, reshape_variables)
    if ignore_missing_vars:
        reader = Reader(model_path)
        saver.weights = {n: each for n, each in saver.weights.items() if reader.has_tensor(n)}
    return lambda *_: saver.restore(model_path)
