"""Presents an HDF5 file of Keras 2 as a checkpoint, whose optimizer's state has TF1's names."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from converters.graphs.assembled import Assembled
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array

_SLOTS = {
    "Adam": ("Adam", "Adam_1"),
    "SGD": ("Momentum",),
    "RMSprop": ("RMSProp",),
    "Adagrad": ("Adagrad",),
    "Adadelta": ("Adadelta", "Adadelta_1"),
}


def read_keras_file(path: Path) -> Assembled:
    """Reads a model's file or a file of weights, and runs none of its code."""
    note_inputs(path)
    try:
        with h5py.File(path) as file:
            layers = file.get("model_weights", file)
            if not _listed(layers, "layer_names"):
                raise InputError(f"{path} is an HDF5 file, but none that Keras 2 wrote.")
            weights: dict[str, Array] = {}
            for layer in _listed(layers, "layer_names"):
                for name, value in _arrays_in(layers[layer]):
                    weights[f"{layer}/{name}" if name in weights else name] = value
            state = (
                dict(_arrays_in(file["optimizer_weights"])) if "optimizer_weights" in file else {}
            )
            optimizer = json.loads(file.attrs.get("training_config", "{}")).get("optimizer_config")
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged or cut off. Copy it again.") from error
    return Assembled(
        path, weights | (_in_tf1s_terms(state, optimizer, weights) if state else {}), None
    )


def _listed(group: Any, key: str) -> list[str]:
    """A long list is stored in numbered parts."""
    keys = [key] if key in group.attrs else (f"{key}{n}" for n in range(len(group.attrs)))
    names = (name for own in keys for name in group.attrs.get(own, ()))
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _arrays_in(group: Any) -> Iterator[tuple[str, Array]]:
    for name in _listed(group, "weight_names"):
        yield name.partition(":")[0], np.asarray(group[name])


def _in_tf1s_terms(
    state: dict[str, Array], optimizer: dict[str, Any], weights: dict[str, Array]
) -> dict[str, Array]:
    """The slots are stored kind by kind, each kind in the order of the trained weights."""
    kind, settings = optimizer["class_name"], optimizer["config"]
    slots = [(name, own) for name, own in state.items() if own.ndim]
    if kind not in _SLOTS or any(settings.get(name) for name in ("amsgrad", "centered")):
        return state
    if kind == "RMSprop" and settings.get("momentum"):
        return state
    trained = [name for name in weights if "moving_" not in name]
    if named := [name for name in trained if any(f"/{name}/" in slot for slot, _ in slots)]:
        trained = named
    owners = [f"{name}/{slot}" for slot in _SLOTS[kind] for name in trained] if slots else []
    found = dict(zip(owners, (own for _, own in slots), strict=False))
    shapes = [weights[name.rpartition("/")[0]].shape for name in owners]
    if shapes != [own.shape for own in found.values()]:  # Some layers were frozen, but which?
        return state
    if kind == "SGD":  # Keras stores the step itself.
        rate = settings.get("learning_rate", settings.get("lr"))
        found = {name: (own / -rate).astype(own.dtype) for name, own in found.items()}
    if kind == "RMSprop":
        found |= {f"{name}_1": np.zeros_like(own) for name, own in found.items()}
    for count in [int(own) for own in state.values() if not own.ndim][:1]:
        found["global_step"] = np.asarray(count, np.int64)
        for n in (1, 2) if kind == "Adam" else ():
            found[f"beta{n}_power"] = np.asarray(settings[f"beta_{n}"] ** (count + 1), np.float32)
    return found
