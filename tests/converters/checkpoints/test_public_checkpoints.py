"""Thirteen checkpoints as strangers committed them, against what TensorFlow 1.15.5 read."""

import hashlib

import h5py
import numpy as np
import pytest

from tests.support.checkpoints import load_tensors
from tests.support.own_models import lockstep, public_checkpoint

# The step, the optimizers, and how many tensors are weights.
FACTS = {
    "ffn-conv3d": (27465036, ["GradientDescent"], 50),
    "guesslang-contrib-learn": (40198, ["RMSProp"], 10),
    "har-lstm": (2100, ["Adam"], 8),
    "lenet-adam": (2040, ["Adam"], 10),
    "mtcnn-stale-state": (3000000, ["Adam"], 15),
    "pensieve-rmsprop": (None, ["RMSProp"], 35),
    "phasenet-bn": (340512, ["Adam"], 57),
    "pnas-object-based": (21480, ["Adam"], 7),
    "serving-v1-sharded": (None, [], 2),
    "srcnn-v1": (2550000, ["GradientDescent"], 6),
    "tflearn-windows-path": (2500, ["Adam"], 6),
    "tfx-taxi-estimator": (10000, ["Adagrad", "Ftrl"], 20),
    "thai-gru-savedmodel": (35100, ["Adam"], 7),
}
NAME_BASED = [name for name in FACTS if name != "pnas-object-based"]


def described(tensors):
    return {
        name: {
            "shape": list(value.shape),
            "dtype": value.dtype.name,
            "sha256": hashlib.sha256(value.tobytes()).hexdigest(),
        }
        for name, value in tensors.items()
    }


@pytest.mark.parametrize("name", FACTS)
def test_inspect_lists_every_tensor_and_finds_the_step(shared, name):
    folder, expected = public_checkpoint(shared, name)
    found = lockstep("inspect", folder, "--json").json()
    assert {t["name"]: (t["shape"], t["dtype"]) for t in found["tensors"]} == {
        name: (t["shape"], t["dtype"]) for name, t in expected["tensors"].items()
    }
    weights = sum(tensor["role"] == "weight" for tensor in found["tensors"])
    assert (found["step"], found["optimizers"], weights) == FACTS[name]
    assert [text[:3] for text in found["warnings"]] == (["NaN"] if name == "har-lstm" else [])


@pytest.mark.parametrize("name", NAME_BASED)
def test_to_tf2_and_back_keeps_every_hash(shared, name, tmp_path):
    folder, expected = public_checkpoint(shared, name)
    lockstep("convert", folder, tmp_path / "tf2").check()
    assert "_CHECKPOINTABLE_OBJECT_GRAPH" in load_tensors(tmp_path / "tf2")
    lockstep("convert", tmp_path / "tf2", tmp_path / "tf1", "--to=tf1").check()
    assert described(load_tensors(tmp_path / "tf1")) == expected["tensors"]


@pytest.mark.parametrize("name", ["guesslang-contrib-learn", "pensieve-rmsprop", "srcnn-v1"])
def test_archives_keep_every_hash(shared, name, tmp_path):
    folder, expected = public_checkpoint(shared, name)
    lockstep("convert", folder, tmp_path / "all.npz").check()
    assert described(np.load(tmp_path / "all.npz")) == expected["tensors"]
    lockstep("convert", folder, tmp_path / "all.h5").check()
    with h5py.File(tmp_path / "all.h5") as file:
        paths = []
        file.visit(paths.append)
        datasets = [file[path] for path in paths if isinstance(file[path], h5py.Dataset)]
        assert described({d.attrs["name"]: d[...] for d in datasets}) == expected["tensors"]
