"""What the released manual shows still works, and the files that releases wrote still open."""

import functools
import importlib
import inspect
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from lockstep_common.cli.options import flag_specs, spell
from tests.support.checkpoints import assert_same_bits, load_tensors
from tests.support.commands import run_command
from tests.support.own_models import lockstep, model_flag

RELEASED = Path(__file__).with_name("released")
SURFACE = json.loads((RELEASED / "surface.json").read_text())
MOTIVATION = ["--data_dir=motivation", "--summary_dir=logs", "--batch_size=2"]


def find(name):
    module, _, attributes = name.partition(":")
    return functools.reduce(getattr, attributes.split("."), importlib.import_module(module))


def binds(function, arguments, keywords):
    signature = inspect.signature(function)
    this = [None] * ("self" in signature.parameters)
    try:
        signature.bind(*this, *arguments, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


@pytest.mark.parametrize("name", SURFACE["calls"])
def test_a_released_name_takes_its_released_arguments(name):
    found, spelled = find(name), SURFACE["calls"][name]
    assert found is not None
    if spelled is None:
        return
    words = spelled.split()
    for given in (words, [word for word in words if not word.endswith("=")]):
        names = [word.strip("*=") for word in given]
        positional = sum(not word.startswith("*") for word in given)
        assert binds(found, [], names)
        assert binds(found, names[:positional], names[positional:])
    now = [key for key in inspect.signature(found).parameters if key != "self"]
    before = [word.strip("=") for word in words if not word.startswith("*")]
    assert now[: len(before)] == before


@pytest.mark.parametrize("name", SURFACE["defaults"])
def test_an_options_class_keeps_its_fields_and_defaults(name):
    now = {flag: spell(spec.default) for flag, spec in flag_specs(find(name)).items()}
    assert SURFACE["defaults"][name].items() <= now.items()


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_keeps_its_flags(command):
    shown = run_command(*command.split(), "--help").check().out
    now = re.findall(r"^  --(?:\[no\])?(\w+)$", shown, re.M)
    assert set(SURFACE["flags"][command].split()) <= set(now)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "files", tmp_path / "files"))


@pytest.mark.parametrize(("folder", "step"), [("tf1_run", 2), ("converted", 2), ("tf2_run", 3)])
@pytest.mark.parametrize("module", ["legacy_tf1.motivation.train_step1", "tf2.motivation.train"])
def test_a_checkpoint_resumes_at_its_recorded_step(files, folder, step, module):
    found = lockstep("inspect", folder, "--json").json()
    assert (found["program"], found["step"], len(found["tensors"])) == ("motivation", step, 76)
    resumed = run_command(module, *MOTIVATION, f"--model_dir={folder}", "--step_limit=4").check()
    assert re.findall(r"Batchnum (\d+)", resumed.out) == [str(n) for n in range(step, 4)]


@pytest.mark.parametrize(("converted", "source"), [("converted", "tf1_run"), ("own_copy", "own")])
def test_a_converted_checkpoint_returns_bit_for_bit(files, converted, source):
    lockstep("convert", converted, "back", "--to=tf1").check()
    assert_same_bits(
        load_tensors("back"), load_tensors(next(Path(source).glob("*.index")).with_suffix(""))
    )


def port():
    return tf_keras.Sequential([tf_keras.Input([2]), tf_keras.layers.Dense(2, name="head")])


def test_a_checkpoint_of_a_users_model_restores_with_its_optimizer(files):
    model, optimizer = port(), find("tf2.faithful:Adam")()
    tf.train.Checkpoint(model=model, optimizer=optimizer).read("own_model/model.ckpt")
    state = optimizer.name_map(dict(zip("wb", model.weights, strict=True)))
    state |= {"w": model.weights[0], "b": model.weights[1], "global_step": optimizer.iterations}
    found = {name: variable.numpy() for name, variable in state.items()}
    assert_same_bits(found, load_tensors("own/model.ckpt"))


@pytest.mark.parametrize("name", ["map.json", "map.csv"])
def test_a_map_still_decides(files, name):
    rows = lockstep("convert", "own", "new", model_flag(port), f"--map={name}", "--json").json()
    assert [(row["sources"], row["matched_by"]) for row in rows["map"]] == [
        (["w"], "map"),
        (["b"], "map"),
    ]


def test_a_trace_equals_todays(files):
    flags = ["--checkpoint=tf1_run", "--feed=feed.npz", "--output=now.npz"]
    lockstep("trace", "motivation", *flags).check()
    judged = lockstep("diff", "trace.npz", "now.npz", "--json").json()["findings"]
    stored = [key for key in np.load("trace.npz") if not key.startswith(("meta/", "start/"))]
    assert len(judged) >= len(stored)


def datasets_in(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda key, item: found.update({key: item[()]} if item.attrs else {}))
    return found


@pytest.mark.parametrize(("suffix", "read"), [("npz", np.load), ("h5", datasets_in)])
def test_an_archive_is_what_convert_writes_today(files, suffix, read):
    lockstep("convert", "tf1_run", f"now.{suffix}").check()
    assert len(read(f"archive.{suffix}")) == 76
    assert_same_bits(read(f"archive.{suffix}"), read(f"now.{suffix}"))


@pytest.mark.parametrize(
    ("program", "flags", "adopted"),
    [
        ("ocr", {"train_dir": "ocr"}, {"alphabet": "abc"}),
        ("arcface", {"tfrecords": "arcface"}, {"num_classes": 2}),
        ("motivation", {"data_dir": "motivation", "batch_size": 6}, {"input_size": 3}),
        ("reid", {"dataset_dir": "reid", "batch_size": 2}, {"num_samples": 2, "num_classes": 2}),
        ("dnagan", {"data_dir": "dnagan", "attributes": ("Bangs",)}, {}),
    ],
)
def test_a_prepared_data_set_opens_whole(files, program, flags, adopted):
    known = find(f"lockstep_common.{program}.program:PROGRAM")
    settings = known.settings_with_data(known.settings_class(**flags))
    known.find_bad_data(settings)
    assert (flags | adopted).items() <= settings.values().items()


def test_a_capture_of_version_1_ports_and_is_held_against_its_first_results(files):
    found = lockstep("port", "port/capture", "new", "--json").json()
    assert "the script's call 0" in {finding["phase"] for finding in found["findings"]}
    assert "a capture of version 1 ends there" in found["verdict"]


def test_a_ports_checkpoint_still_goes_back(files):
    lockstep("convert", "port", "back", "--to=tf1").check()
    assert_same_bits(load_tensors("back"), load_tensors("port/capture/model.ckpt"))
