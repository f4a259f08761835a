"""Inputs that people really bring get the reading, or the advice, that they need."""

import json
import pickle

import h5py
import pytest

from lockstep_common.arcface.bin_file import read_bin
from lockstep_common.errors import InputError
from tests.support import arcface
from tests.support.checkpoints import load_tensors, save_tensors
from tests.support.commands import run_command
from tests.support.own_models import lockstep
from tf2.training.cluster import check_tf_config


@pytest.mark.parametrize("protocol", range(6))
def test_a_bin_file_of_bytearrays(protocol, tmp_path):
    images = [bytearray(range(256)) * 2, bytearray(b"\xff")]
    (tmp_path / "a.bin").write_bytes(pickle.dumps((images, [True]), protocol))
    assert [bytes(image) for image in read_bin(tmp_path / "a.bin")[0]] == images


def test_recordio_as_tfrecords(tmp_path):
    rec = arcface.write_rec(tmp_path / "train.rec", {0: ([0], arcface.encoded(0))})
    flags = (f"--tfrecords={rec}", f"--ckpt_save_dir={tmp_path}/run", "--batch_size=2")
    run_command("tf2.arcface.train", *flags).refused("lockstep prepare arcface --rec=")


def test_a_keras_file_as_a_checkpoint(tmp_path):
    h5py.File(tmp_path / "old.h5", "w").close()
    lockstep("inspect", tmp_path / "old.h5").refused("HDF5", "Keras 2")


def test_one_renamed_key_is_named(ocr_run, tmp_path):
    old, new = "conv5_3/kernel", "conv5_3/weights"
    renamed = {name.replace(old, new): value for name, value in load_tensors(ocr_run).items()}
    prefix = save_tensors(tmp_path / "m.ckpt", renamed)
    lockstep("convert", prefix, tmp_path / "a", "--program=ocr").refused(old, new)
    assert f"lacks block5/{old}" in lockstep("convert", prefix, tmp_path / "a").check().err


def test_strings_and_names_that_archives_cannot_hold(tmp_path):
    prefix = save_tensors(tmp_path / "m.ckpt", {"text": [b"a\0"], ".": [1.0]})
    assert "zero bytes" in lockstep("convert", prefix, tmp_path / "m.h5").check().err
    with h5py.File(tmp_path / "m.h5") as file:
        assert file["%2E"].attrs["name"] == "."


def test_tf_config_as_tensorflow_reads_it(monkeypatch):
    def check(cluster, kind, index):
        config = {"cluster": cluster, "task": {"type": kind, "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        check_tf_config()

    check({"worker": ["a:1", "b:1"], "evaluator": ["c:1"]}, "worker", "1")
    with pytest.raises(InputError, match="at most one chief"):
        check({"chief": ["a:1", "b:1"]}, "chief", 0)


def test_flags_of_another_file_with_numpy_defaults_and_a_joined_boolean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = ("bool('fast', False", "float('top', np.inf", "string('log_dir', ''")
    (tmp_path / "config.py").write_text("".join(f"flags.DEFINE_{call}, '')\n" for call in calls))
    (tmp_path / "run.sh").write_text("python main.py --log_dir s --fast=True\npython x.py --y 1\n")
    found = lockstep("flags", "--definitions=config.py", "--script=run.sh").check()
    assert found.out == "python main.py --config_log_dir=s --fast=true\npython x.py --y 1\n"
    assert "--fast" not in found.err
    assert "'top', float('inf')" in lockstep("flags", "--definitions=config.py").out
