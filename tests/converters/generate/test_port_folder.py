"""What `lockstep port` leaves in its folder, and how that is used without Lockstep."""

import json
import shutil

import numpy as np
import pytest

from converters.generate.trainer_side import imported
from converters.implementations import open_checkpoint
from tests.support.commands import run_command
from tests.support.forked import started_afresh
from tests.support.old_scripts import PROGRAMS, files_in
from tests.support.ports import code_of, run_alone, run_its_tests
from tf2.faithful.trainer import batches, training

START = PROGRAMS / "dcgan" / "start"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written") / "port"
    run_command("lockstep", "port", START, folder, "--keras=3", "--steps=1").check()
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "port")


def train_on(folder, *flags):
    with imported(folder) as train:
        train.main(training.parse_flags(["train.py", *map(str, flags)]))


@pytest.mark.slow
def test_its_test_passes_without_lockstep_or_tf_keras(folder):
    done = run_its_tests(folder, keras=3, start=started_afresh)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 passed" in done.stdout


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("model.py", "0.2 * x", "0.25 * x"),
        ("model.py", "momentum=0.9", "momentum=0.99"),
        ("train.py", "beta1=0.5", "beta1=0.6"),
        ("train.py", "self.global_step.assign_add(1)", "pass"),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_fails_its_test(folder, file, right, wrong):
    text = (folder / file).read_text()
    assert right in text
    (folder / file).write_text(text.replace(right, wrong, 1))
    done = run_its_tests(folder, keras=3)
    assert done.returncode == 1
    assert "AssertionError" in done.stdout


@pytest.mark.slow
def test_train_py_runs_as_a_script(folder):
    code = "sys.argv[1:] = ['--data=batches.npz']\n"
    code += "import runpy; runpy.run_path('train.py', run_name='__main__')"
    done = run_alone(folder, code, keras=3, start=started_afresh)
    assert done.returncode == 0, done.stderr
    assert "0 train_d loss" in done.stdout
    assert "functional_saver.py" not in done.stderr
    assert (folder / "checkpoints" / "ckpt-2.index").exists()


def test_it_trains_on_a_users_function_and_names_the_step_on_the_way_back(folder, tmp_path, capsys):
    (tmp_path / "loader.py").write_text(
        "import numpy as np\n"
        "def batches():\n"
        "    while True:\n"
        "        yield {'real': np.zeros([8, 12, 12, 3]), 'z': np.ones([8, 10]), 'unused': 0}\n"
    )
    data = f"--data={tmp_path}/loader.py:batches"
    with pytest.raises(SystemExit, match="No one order of the steps is known"):
        train_on(folder, data)
    train_on(folder, data, "--steps=3", "--save_every=2", "--schedule=train_d,train_g")
    printed = capsys.readouterr().out
    assert (printed.count("train_g loss"), printed.count("Saved")) == (3, 2)
    done = run_command(
        "lockstep", "convert", folder, tmp_path / "back", "--to=tf1", "--json"
    ).json()
    assert (done["step"], done["destination"][-12:]) == (9, "model.ckpt-9")
    run_command("lockstep", "port", START, folder, "--force").refused("holds training")


def test_no_save_replaces_a_checkpoint(folder):
    checkpoints = folder / "checkpoints"
    for name in ("ckpt-7.index", "ckpt-best.index"):
        (checkpoints / name).write_text("the user's")
    before = files_in(checkpoints)
    del before[checkpoints / "checkpoint"]
    with imported(folder) as train:
        saved = [
            trainer.save() for trainer in (train.Trainer(), train.load(checkpoints / "ckpt-1"))
        ]
    assert saved == [str(checkpoints / name) for name in ("ckpt-8", "ckpt-9")]
    assert files_in(checkpoints).items() >= before.items()


def test_arrays_are_cut_into_batches_and_a_missing_one_is_named(folder, tmp_path):
    np.savez(tmp_path / "data.npz", z=np.arange(50.0).reshape(5, 10), rate=0.5)
    cut = batches.read_batches(tmp_path / "data.npz", 2)
    assert [(batch["z"][0, 0], batch["rate"]) for batch in cut] == [(0, 0.5), (20, 0.5)]
    with pytest.raises(SystemExit, match="train_d needs real"):
        train_on(folder, f"--data={tmp_path}/data.npz", "--schedule=train_d")


def test_the_way_back_returns_every_tensor_bit_for_bit(tmp_path):
    flags = "--train_op=train_g", "--steps=1"
    run_command("lockstep", "port", START, tmp_path / "port", *flags).check()
    assert "beta1_power" in json.loads((tmp_path / "port" / "port.json").read_text())["left_behind"]
    run_command("lockstep", "convert", tmp_path / "port", tmp_path / "back", "--to=tf1").check()
    old, new = open_checkpoint(START), open_checkpoint(tmp_path / "back")
    assert {n: (v.dtype, v.shape, v.tobytes()) for n, v in new.items()} == {
        n: (v.dtype, v.shape, v.tobytes()) for n, v in old.items()
    }


@pytest.mark.slow
def test_the_same_graph_gives_the_same_text_and_a_users_file_stays(folder):
    before = code_of(folder)
    (folder / "notes.txt").write_text("mine")
    run_command("lockstep", "port", START, folder).refused("is not empty")
    run_command("lockstep", "port", START, folder, "--keras=3", "--steps=1", "--force").check()
    assert (code_of(folder), (folder / "notes.txt").read_text()) == (before, "mine")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, (), "Did you mean --to=tf1"),
        ({"format_version": 2}, ("--to=tf1",), "has format version 2"),
        ({"variables": []}, ("--to=tf1",), "is damaged"),
    ],
)
def test_the_way_back_refuses(folder, tmp_path, change, flags, message):
    names = json.loads((folder / "port.json").read_text())
    (folder / "port.json").write_text(json.dumps(names | change))
    before = files_in(tmp_path)
    run_command("lockstep", "convert", folder, tmp_path / "back", *flags).refused(message)
    assert files_in(tmp_path) == before
