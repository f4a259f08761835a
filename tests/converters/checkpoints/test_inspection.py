"""The quirks of strangers' checkpoints, each in a small one of our own."""

import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.compat import tf as v1
from tests.support.checkpoints import save_tensors
from tests.support.own_models import lockstep, noise, save_graph

ONES = np.ones((2, 3), np.float32)


def inspect(tmp_path, tensors, name="model.ckpt"):
    return lockstep("inspect", save_tensors(tmp_path / name, tensors), "--json").json()


def roles(found):
    return {tensor["name"]: tensor["role"] for tensor in found["tensors"]}


def test_roles_from_names(tmp_path):
    expected = {
        "fc/w": (ONES, "weight"),
        "fc/w/Adam_5": (ONES, "optimizer slot"),
        "OptimizeLoss/fc/w/Momentum": (ONES, "optimizer slot"),
        "fc/w/my_solver_1": (ONES, "optimizer slot"),
        "fc/w/t_0/fc/w/part_0/RMSProp": (ONES, "optimizer slot"),
        "fc/w/ExponentialMovingAverage": (ONES, "averaged shadow"),
        "bn/pop_mean": (noise(3), "moving statistic"),
        "train/beta1_power_1": (np.float32(0), "Adam power"),
        "Variable_1": (np.int32(7), "counter"),
        "learning_rate": (np.float32(0.1), "other value"),
        "is_training": (True, "other value"),
        "vocabulary": ([b"a", b"b"], "other value"),
    }
    found = inspect(tmp_path, {name: value for name, (value, _) in expected.items()})
    assert roles(found) == {name: role for name, (_, role) in expected.items()}


def adam(steps):
    powers = {f"beta{n}_power": np.float32(b) ** (steps + 1) for n, b in ((1, 0.9), (2, 0.999))}
    return {"w/Adam": ONES, "w/Adam_1": ONES} | {k: np.float32(p) for k, p in powers.items()}


@pytest.mark.parametrize(
    ("tensors", "name", "step"),
    [
        ({"global_step": np.int64(12)}, "model.ckpt-3", 12),
        (adam(2000), "model.ckpt-3", 2000),
        (adam(200_000), "model.ckpt", None),
        ({"Variable": np.int32(40), "Variable_1": np.int32(2)}, "model.ckpt-40", 40),
        ({"Variable": np.int32(40)}, "model.ckpt", None),
        ({}, "model.ckpt-3", 3),
    ],
)
def test_the_step(tmp_path, tensors, name, step):
    assert inspect(tmp_path, {"w": ONES, **tensors}, name)["step"] == step


def test_warnings(tmp_path):
    tensors = {"w": ONES * np.nan, "w/Adam": ONES, "b/moving_mean": noise(3)}
    tensors |= {"a/moving_mean": ONES[0] * 0, "a/moving_variance": ONES[0]}
    not_finite, untouched, slot = inspect(tmp_path, tensors)["warnings"]
    assert not_finite == "NaN or infinity in w."
    assert "statistics of a are untouched" in untouched
    assert "missing for w" in slot


def test_the_graph_tells_what_names_do_not(tmp_path):
    def network(x):
        mean, variance, offset = (v1.Variable(tf.ones(3), trainable=n > 1) for n in range(3))
        return tf.nn.batch_normalization(x, mean, variance, offset, None, 1e-3)

    optimizer = v1.train.MomentumOptimizer(0.25, 0.5, name="solver")
    saved = save_graph(tmp_path, network, noise(2, 3), steps=1, optimizer=optimizer)
    found = lockstep("inspect", saved.prefix, "--json").json()
    assert roles(found) == {
        "Variable": "moving statistic",
        "Variable_1": "moving statistic",
        "Variable_2": "weight",
        "Variable_2/solver": "optimizer slot",
    }
    assert found["optimizer_details"] == [
        {"label": "Momentum", "variables": 1, "settings": {"learning_rate": 0.25, "momentum": 0.5}}
    ]


def test_a_broken_graph_is_only_a_warning(tmp_path):
    save_tensors(tmp_path / "model.ckpt", {"w": ONES})
    (tmp_path / "model.ckpt.meta").write_bytes(b"\x12\xff\xff")
    assert "without the graph" in lockstep("inspect", tmp_path).check().err
