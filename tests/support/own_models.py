"""Saving small TF1 graphs as a user's program would, and handing a port of one to a command."""

import dataclasses
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest

from legacy_tf1.compat import tf as v1
from tests.support.commands import run_command

_numbers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Saved:
    prefix: Path
    feed: Path
    inputs: list
    output: np.ndarray
    """What the Session computed from the inputs."""
    fetch: str


def unoptimised(config=None):
    """A Session's config with the graph optimiser off."""
    config = config or v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def plain_session():
    """A Session for making a test's input, where optimising the graph would take longest."""
    return v1.Session(config=unoptimised())


def save_graph(folder, network, *inputs, with_graph=True, steps=0, optimizer=None):
    """Builds `network` on placeholders, gives every variable a random value, trains and saves."""
    folder.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(0)
    with v1.Graph().as_default(), plain_session() as session:
        feed = {
            v1.placeholder(value.dtype, (None, *value.shape[1:]), f"x{index}"): value
            for index, value in enumerate(inputs)
        }
        output = network(*feed)
        variables = [v for v in v1.global_variables() if v.dtype.base_dtype.is_floating]
        if steps:
            optimizer = optimizer or v1.train.AdamOptimizer(0.01)
            train = optimizer.minimize(v1.reduce_mean(v1.square(output - 1)))
        session.run(v1.global_variables_initializer())
        for variable in variables:
            variable.load(_random_value(variable, generator), session)
        for _ in range(steps):
            session.run(train, feed)
        prefix = folder / "model.ckpt"
        v1.train.Saver().save(session, str(prefix), write_meta_graph=with_graph)
        np.savez(folder / "feed.npz", **{tensor.name: value for tensor, value in feed.items()})
        return Saved(prefix, folder / "feed.npz", [*inputs], session.run(output, feed), output.name)


def _random_value(variable, generator):
    shape = variable.shape.as_list()
    if "variance" in variable.name or "gamma" in variable.name:
        return generator.uniform(0.5, 1.5, shape)
    return generator.normal(0, np.prod(shape[:-1]) ** -0.5 if len(shape) > 1 else 0.3, shape)


def noise(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model_flag(factory, *arguments):
    """`--model` for a function of the tests, which the command finds in this module."""
    name = f"factory_{next(_numbers)}"
    globals()[name] = lambda: factory(*arguments)
    return f"--model={__name__}:{name}"


def loss_flag(function, flag="loss"):
    name = f"function_{next(_numbers)}"
    globals()[name] = function
    return f"--{flag}={__name__}:{name}"


def lockstep(*arguments):
    return run_command("lockstep", *arguments)


def assert_close(found, expected, tolerance=1e-5):
    """Relative to the expected tensor's scale."""
    expected = np.asarray(expected)
    assert np.shape(found) == expected.shape
    assert np.abs(np.asarray(found) - expected).max() <= tolerance * np.abs(expected).max()


def public_checkpoint(shared, name):
    """Its folder, and what TensorFlow 1.15.5 read there."""
    folder = shared(f"public_checkpoints/{name}")
    return folder, json.loads((folder / "expected.json").read_text())


def tf1_python():
    if not os.environ.get("LOCKSTEP_TF1_PYTHON"):
        pytest.skip("LOCKSTEP_TF1_PYTHON names no interpreter with TensorFlow 1")
    return os.environ["LOCKSTEP_TF1_PYTHON"]
