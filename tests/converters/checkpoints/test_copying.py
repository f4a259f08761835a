"""Converting a stranger's checkpoint without a model."""

import json
import os
import sys

import h5py
import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.compat import tf as v1
from lockstep_common.motivation.settings import Settings
from tests.support.checkpoints import assert_same_bits, load_tensors, save_tensors
from tests.support.forked import Forked, finished
from tests.support.own_models import lockstep, noise
from tf2.checkpoints.name_map import layout_of
from tf2.training.entry import trainer_class

NUMBERS = {
    "net/w": noise(3, 2),
    "net/w/Adam": np.full((3, 2), np.nan, np.float32),
    "net/w/ExponentialMovingAverage": noise(3, 2, seed=2),
    "net//double.slash": np.float16([1.5]),
    "tf1": np.zeros((0, 2)),
    "save_counter": np.int64(3),
    "is_training": np.bool_(True),
}


@pytest.fixture
def source(tmp_path):
    return save_tensors(tmp_path / "source" / "model.ckpt-7", NUMBERS | {"words": [b"a\0", b""]})


def test_to_tf2_and_back(source, tmp_path):
    assert lockstep("convert", source, tmp_path / "tf2", "--json").json()["step"] == 7
    lockstep("convert", tmp_path / "tf2", tmp_path / "tf1", "--to=tf1").check()
    back = load_tensors(tmp_path / "tf1")
    assert list(back.pop("words")) == [b"a\0", b""]
    assert_same_bits(back, NUMBERS)


def test_tf2_reaches_a_tensor_by_attributes_and_by_name(source, tmp_path):
    prefix = lockstep("convert", source, tmp_path / "tf2", "--json").json()["destination"]
    first, second = (tf.Variable(tf.zeros([3, 2])) for _ in range(2))
    tf.train.Checkpoint(net=tf.train.Checkpoint(w=first)).read(prefix).expect_partial()
    tf.train.Checkpoint(tf1={"net/w": second}).read(prefix).expect_partial()
    np.testing.assert_array_equal([first, second], [NUMBERS["net/w"]] * 2)


def test_archives(source, tmp_path):
    lockstep("convert", source, tmp_path / "all.npz").check()
    assert_same_bits({name: np.load(tmp_path / "all.npz")[name] for name in NUMBERS}, NUMBERS)
    assert np.load(tmp_path / "all.npz")["words"].dtype.kind == "S"
    lockstep("convert", source, tmp_path / "all.h5", "--ema").check()
    with h5py.File(tmp_path / "all.h5") as file:
        np.testing.assert_array_equal(file["net/w"], NUMBERS["net/w/ExponentialMovingAverage"])
        assert file["net/w%2FAdam"].attrs["name"] == "net/w/Adam"
    lockstep("convert", source, tmp_path / "all.npz").refused("--force")


@pytest.mark.parametrize("version", [1, 2])
def test_sliced_variables_in_shards(version, tmp_path):
    value = noise(5, 2)
    with v1.Graph().as_default(), v1.Session() as session:
        halves = v1.fixed_size_partitioner(2)
        v1.get_variable("table", initializer=tf.constant(value), partitioner=halves)
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=version, sharded=True).save(session, str(tmp_path / "m.ckpt"))
    lockstep("convert", tmp_path / "m.ckpt", tmp_path / "tf2").check()
    lockstep("convert", tmp_path / "tf2", tmp_path / "tf1", "--to=tf1").check()
    assert_same_bits(load_tensors(tmp_path / "tf1"), {"table": value})


@pytest.mark.parametrize("name", ["out", "out.npz", "out.h5"])
def test_a_cut_off_source_leaves_nothing(source, name, tmp_path):
    (data,) = source.parent.glob("*.data-*")
    data.write_bytes(data.read_bytes()[:30])
    lockstep("convert", source, tmp_path / name).refused(data)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


PEAKS = """
import json, pathlib, sys
from tests.support.commands import run_command
for arguments in json.loads(sys.argv[1]):
    run_command("lockstep", "convert", *arguments).check()
    print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def peaks(*jobs):
    command = [sys.executable, "-c", PEAKS, json.dumps(jobs, default=str)]
    done = finished(Forked(command, os.environ))
    assert done.returncode == 0, done.stderr
    return [1024 * int(line) for line in done.stdout.split()]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_one_of_the_five_programs_streams_too(tmp_path):
    jobs = []
    for size in (8, 2048):
        settings = Settings(fc1_size=size, fc2_size=size)
        layout = layout_of(trainer_class("motivation").outline(settings)[1])
        tensors = {name: np.zeros(info.shape, info.dtype) for name, info in layout.items()}
        jobs.append([save_tensors(tmp_path / f"{size}/m.ckpt", tensors), tmp_path / f"new{size}"])
    own, peak = peaks(*jobs)
    sizes = [tensor.nbytes for tensor in tensors.values()]
    assert peak - own <= 3 * max(sizes) < sum(sizes) / 4


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["tf2", "all.npz", "all.h5"])
def test_peak_memory_stays_within_three_times_the_largest_tensor(source, name, tmp_path):
    tensor = noise(4096, 2048)
    large = save_tensors(tmp_path / "large" / "m.ckpt", {f"w{n}": tensor for n in range(5)})
    own, peak = peaks([source, tmp_path / f"small-{name}"], [large, tmp_path / name])
    assert peak - own <= 3 * tensor.nbytes
