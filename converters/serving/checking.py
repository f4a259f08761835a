"""A script that loads an export where nothing else is, and exits with what is wrong in it."""

import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

MODEL, EXPECTED = "model", "expected"


def faults_of(model: Any, name: str, expected: dict[str, Any]) -> str:
    import tensorflow as tf

    def served(example: dict[str, Any]) -> dict[str, Any]:
        found = model.signatures[name](**{n: tf.constant(own) for n, own in example.items()})
        return {key: np.asarray(own.numpy()) for key, own in found.items()}

    found = served(expected["example"])
    for key, wanted in expected["results"].items():
        if expected["is_random"]:
            is_right = found[key].ndim == wanted.ndim
        elif wanted.dtype.kind == "f" and found[key].shape == wanted.shape:
            size = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=0)
            is_right = np.allclose(found[key], wanted, 0, 1e-4 * size, equal_nan=True)
        else:
            is_right = found[key].tolist() == wanted.tolist()
        if not is_right:
            return f"{name} gives another {key} than the program"
    if expected["is_free"]:
        more = {n: np.concatenate([own, own[:1]]) for n, own in expected["example"].items()}
        longer = served(more)
        if any(len(longer[key]) != len(found[key]) + 1 for key in expected["per_example"]):
            return f"{name} does not take another number of examples"
    return ""


def main(folder: Path) -> None:
    import tensorflow as tf

    model = tf.saved_model.load(str(folder / MODEL))
    for name, expected in pickle.loads((folder / EXPECTED).read_bytes()).items():
        if fault := faults_of(model, name, expected):
            sys.exit(fault)


if __name__ == "__main__":
    del sys.path[0]  # This file's folder.
    main(Path(sys.argv[1]))
