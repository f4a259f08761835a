"""Eight strangers' graphs, against the outputs that TensorFlow 1.15.5 computed."""

import numpy as np
import pytest

from tests.support.own_models import assert_close, lockstep, public_checkpoint, tf1_python

NAMES = [
    pytest.param("ffn-conv3d", marks=pytest.mark.slow),
    "lenet-adam",
    "pensieve-rmsprop",
    "phasenet-bn",
    "serving-v1-sharded",
    "srcnn-v1",
    "tflearn-windows-path",
    "thai-gru-savedmodel",
]


def check_trace(shared, name, output, *flags):
    folder, expected = public_checkpoint(shared, name)
    feed = ",".join(f"{t}={folder}/io.npz:{key}" for t, key in expected["feeds"].items())
    fetch = ",".join(expected["fetches"])
    flags += (f"--graph={folder}", f"--feed={feed}", f"--fetch={fetch}", f"--output={output}")
    done = lockstep("trace", *flags, "--json").json()
    for tensor, key in expected["fetches"].items():
        assert_close(np.load(output)[tensor], np.load(folder / "io.npz")[key], 1e-5)
    return done


@pytest.mark.parametrize("name", NAMES)
def test_trace_reproduces_the_outputs(shared, name, tmp_path):
    check_trace(shared, name, tmp_path / "trace.npz")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_trace_in_a_real_tf1_reproduces_the_outputs(shared, name, tmp_path):
    done = check_trace(shared, name, tmp_path / "trace.npz", f"--tf1_python={tf1_python()}")
    assert done["tensorflow"].startswith("1.")


@pytest.mark.parametrize("name", [name for name in NAMES if name != "serving-v1-sharded"])
def test_the_likely_endpoints_include_the_real_ones(shared, name):
    folder, expected = public_checkpoint(shared, name)
    found = lockstep("trace", f"--graph={folder}", "--json").json()
    assert {end["tensor"] for end in found["inputs"]} == set(expected["feeds"])
    (output,) = (tensor for tensor, key in expected["fetches"].items() if key == "output")
    assert output in {end["tensor"] for end in found["outputs"]}
