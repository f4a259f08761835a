"""No output replaces an input, or a file that Lockstep did not write."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from legacy_tf1.compat import tf as v1
from lockstep_common.checkpoints.record import Position, Record
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_output_file, guarded, is_input, note_inputs
from lockstep_common.formats.outputs import scratch_for, staged_file
from lockstep_common.runs.run_folder import add_checkpoint
from tests.support import arcface, dnagan, reid
from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command
from tests.support.ocr import write_words
from tests.support.own_models import lockstep, model_flag, noise, save_graph
from tests.support.zoo import stack

pytestmark = pytest.mark.usefixtures("without_grappler")
PORT = "import helper, keras\nbuild = lambda: keras.Sequential([keras.Input([4]), keras.layers.Dense(2)])\n"
CHECKPOINT = ["old/model.ckpt.index", "old/model.ckpt.data-00000-of-00001", "old/checkpoint"]
GRAPH = [*CHECKPOINT, "old/model.ckpt.meta"]
MODEL = ["port.py", "helper.py", "map.json"]
WITH_MODEL = "--model=port.py:build --map=map.json"
COMPARE = f"compare --graph=old {WITH_MODEL} --feed=x0=x.npy --weights=w.weights.h5"

# Each command with its output as {}, that output's name, and the command's inputs.
COMMANDS = [
    ("convert old {}", "out.npz", GRAPH),
    ("convert old {}", "out.h5", GRAPH),
    ("convert old {}", "out.ckpt.index", GRAPH),
    (f"convert old {{}} {WITH_MODEL}", "out.weights.h5", GRAPH + MODEL),
    (f"convert old {{}} {WITH_MODEL}", "out.ckpt.index", GRAPH + MODEL),
    (f"convert old new {WITH_MODEL} --write_map={{}}", "out.json", GRAPH + MODEL),
    ("trace --graph=old --feed=old/feed.npz --output={}", "out.npz", [*GRAPH, "old/feed.npz"]),
    (f"{COMPARE} --report={{}}", "out.html", [*GRAPH, *MODEL, "x.npy", "w.weights.h5"]),
    ("diff a.npz b.npz --start=old --report={}", "out.html", [*CHECKPOINT, "a.npz", "b.npz"]),
    ("diff old old --flagfile=flags.txt --report={}", "out.html", [*CHECKPOINT, "flags.txt"]),
    ("flags --script=run.sh --definitions=own.py --output={}", "out.sh", ["run.sh", "own.py"]),
    (
        "flags --definitions=own.py --flagfile_out={} -- python port.py",
        "out",
        ["own.py", "port.py"],
    ),
]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    save_graph(tmp_path / "old", lambda x: v1.layers.dense(x, 2), noise(3, 4))
    texts = {
        "port.py": PORT,
        "helper.py": "# A part of the model.\n",
        "map.json": '{"format_version": 1, "variables": {}}',
        "flags.txt": "--nojson\n",
        "run.sh": "python own.py --size 3\n",
        "own.py": "parser.add_argument('--size')\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    np.save("x.npy", noise(3, 4))
    np.savez("a.npz", y=1.0), np.savez("b.npz", y=1.0)
    lockstep("convert", "old", "w.weights.h5", "--model=port.py:build").check()


def try_every_way(run, output, inputs, links=(None, os.symlink, os.link)):
    """Aims an output at each input: by its name, by a symbolic link, and by a hard link."""
    before = {name: Path(name).read_bytes() for name in inputs}
    for name in inputs:
        for link in links:
            if link:
                Path(output).parent.mkdir(parents=True, exist_ok=True)
                link(os.path.abspath(name), output)
            outcome = run(output if link else name)
            assert {name: Path(name).read_bytes() for name in inputs} == before
            if link:
                outcome.refused("an input of this command")
                os.unlink(output)
    assert run(output).status in (0, 1)


@pytest.mark.parametrize(("command", "output", "names"), COMMANDS, ids=lambda v: str(v)[:40])
def test_no_output_of_lockstep_replaces_an_input(inputs, command, output, names):
    def run(output):
        name, *words = command.format(str(output).replace("out.ckpt.index", "out.ckpt")).split()
        return lockstep(name, "--force", *words)

    try_every_way(run, output, names)


# As above. Where the output is a folder, the name is that of a file which it gets.
PROGRAM_COMMANDS = [
    ("ocr", "lockstep trace ocr {start} --feed=feed.npz --output={}", "out.npz", ["feed.npz"]),
    ("ocr", "lockstep compare ocr {start} --train_dir=words --steps=1 --report={}", "out.html", ["words/words.tfrecord"]),
    ("ocr", "lockstep convert run --to=tf1 --recalibrate=words {}", "out.ckpt.index", ["words/words.tfrecord"]),
    ("ocr", "tf2.ocr.export {start} --output={}", "out/variables/variables.index", []),
    ("", "lockstep prepare ocr --labels=words.csv --images=. --output={}", "out/dataset.json", ["words.csv"]),
    ("arcface", "tf2.arcface.predict {start} a.png b.png --output={}", "out.npz", ["a.png"]),
    ("arcface", "tf2.arcface.evaluate {start} --datasets=pairs.csv --roc={}", "out.png", ["a.png", "pairs.csv"]),
    ("dnagan", "tf2.dnagan.predict {start} --swap_list=0 --input=a.png --target=b.png --output={}", "out.png", ["a.png", "b.png"]),
    ("reid", "tf2.reid.predict {start} --dataset_dir=sets a.png --output={}", "out/ranking-0001.png", ["a.png", "sets/bounding_box_test.h5"]),
]  # fmt: skip


@pytest.fixture(scope="module")
def program_inputs(tmp_path_factory):
    """Gives the folder of a program's inputs, which is written once."""

    @functools.cache
    def folder_of(program):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
            write_program_inputs(program)
        return folder

    return folder_of


def write_program_inputs(program):
    """Writes small data, and trains one step into `run`."""
    for seed, name in enumerate(("a.png", "b.png")):
        arcface.picture(seed).save(name)
    Path("words.csv").write_text("a.png,ab\n")
    Path("pairs.csv").write_text("a.png,a.png,1\na.png,b.png,0\n" * 5)
    feed = {"images": np.zeros((2, 32, 16, 3)), "width": [16, 12], "labels": [[1], [3]]}
    np.savez("feed.npz", **{f"step0/{name}": value for name, value in feed.items()})
    flags = {
        "": list,
        "ocr": lambda: [f"--train_dir={write_words(Path('words'), 4)}", "--checkpoint_basedir=run"],
        "arcface": lambda: [
            f"--tfrecords={arcface.face_records(Path('t.tfrecords'), 2, 2)}",
            *("--ckpt_save_dir=run", "--num_classes=2", "--batch_size=2"),
        ],
        "dnagan": lambda: dnagan.flags(data_dir=dnagan.write_data(Path("faces")), exp_dir="run"),
        "reid": lambda: [
            f"--dataset_dir={reid.write_sets(Path('sets'))}",
            *("--train_dir=run", "--noimagenet_pretrain", "--batch_size=2"),
            *("--train_image_height=32", "--train_image_width=16"),
        ],
    }[program]()
    if program:
        run_command(f"tf2.{program}.train", *flags, "--step_limit=1").check()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "command", "output", "names"), PROGRAM_COMMANDS, ids=lambda v: str(v)[:24]
)
def test_no_output_of_a_program_replaces_an_input(
    program, command, output, names, program_inputs, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with arcface.shallow_network(), reid.shallow_backbone():
        shutil.copytree(program_inputs(program), tmp_path, dirs_exist_ok=True)
        indexes = [str(file) for file in Path("run").rglob("*.index")]

        def run(name):
            name = name.split("/")[0].removesuffix(".index") if name == output else name
            words = command.format(name, start=f"--checkpoint={''.join(indexes)}").split()
            return run_command(*words, "--force")

        # Symbolic links take the same route as hard ones, and each try builds the networks.
        try_every_way(run, output, [*indexes, *names], links=(None, os.link))


def test_an_output_is_refused_as_soon_as_it_turns_out_to_be_an_input(tmp_path):
    (words := tmp_path / "words").touch()
    (report := tmp_path / "report.html").hardlink_to(words)
    with guarded():
        check_output_file(report, force=True)
        with pytest.raises(InputError, match="words, an input of this command"):
            note_inputs(words)


def test_a_command_may_read_back_what_it_has_written(tmp_path):
    (output := tmp_path / "out").write_text("old")
    with guarded():
        with staged_file(output) as staged:
            staged.write_text("new")
        note_inputs(output)
        assert is_input(output)


@pytest.mark.parametrize(
    "command",
    [
        "trace --graph=old --feed=old/feed.npz --output=mine.npz",
        "diff a.npz b.npz --report=mine.html",
    ],
)
def test_without_force_only_its_own_output_is_replaced(inputs, command):
    (mine := Path(command.rpartition("=")[2])).write_text("<!DOCTYPE html> mine")
    lockstep(*command.split()).refused("--force")
    assert mine.read_text().endswith("mine")
    lockstep(*command.split(), "--force").check()
    lockstep(*command.split()).check()


def test_force_removes_only_a_checkpoints_own_files(inputs):
    mine = [Path("new", name) for name in ("model.ckpt", "model.ckpt.meta", "checkpoint")]
    Path("new").mkdir()
    for file in mine:
        file.write_text("mine")
    lockstep("convert", "old", "new").refused("--force")
    lockstep("convert", "old", "new", "--force").check()
    assert [file.read_text() for file in mine] == ["mine"] * 3
    lockstep("diff", "old", "new").check()


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("gs://bucket/new", "URL"),
        ("run[1]", "pattern"),
        ("a\\b", "pattern"),
        *((f"new{suffix}", "does not write") for suffix in (".pb", ".onnx", ".ckpt.pt")),
    ],
)
def test_names_that_would_mislead(name, phrase, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lockstep("convert", save_tensors(tmp_path / "old/m.ckpt", {"w": 1.0}), name).refused(phrase)
    assert os.listdir() == ["old"]


def test_prepare_replaces_its_files_and_not_their_folders(tmp_path):
    (mine := tmp_path / "train" / "words-mine.tfrecord").parent.mkdir()
    mine.write_text("mine")
    (outdated := mine.with_name("words-00099.tfrecord")).touch()
    lockstep("prepare", "ocr", "--sample", f"--output={tmp_path}", "--force").check()
    assert mine.exists() and not outdated.exists()


def test_retention_spares_copies_and_the_start(tmp_path):
    def add(step, source=""):
        record = Record("ocr", "tf2", "train", Position(step), {}, source)
        add_checkpoint(tmp_path / f"m-{step}", lambda p: save_tensors(p, {"w": 1.0}), record, 1)

    add(1)
    for file in list(tmp_path.glob("m-1.*")):
        shutil.copy(file, file.with_name(file.name.replace("m-1", "best")))
    add(2, str(tmp_path / "m-1")), add(3, str(tmp_path / "m-1"))
    assert sorted(file.stem for file in tmp_path.glob("*.index")) == ["best", "m-1", "m-3"]


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    code = "import os, pathlib, sys; from lockstep_common.formats.outputs import scratch_for\n"
    code += "with scratch_for(pathlib.Path(sys.argv[1])): os._exit(0)"
    with scratch_for(tmp_path / "a") as in_use:
        subprocess.run([sys.executable, "-c", code, tmp_path / "b"], check=True)
        assert sum(map(Path.is_dir, tmp_path.iterdir())) == 2
        with scratch_for(tmp_path / "c") as newest:
            assert set(filter(Path.is_dir, tmp_path.iterdir())) == {in_use, newest}
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("destination", ["new", "new.npz", "new.h5", "new.weights.h5"])
def test_a_full_disk_has_one_message(destination, tmp_path):
    resource = pytest.importorskip("resource")
    source = save_tensors(tmp_path / "old/m.ckpt", {"kernel": noise(1024, 1024)})
    port = model_flag(lambda: stack(keras, [1024], keras.layers.Dense(1024, use_bias=False)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, limits[1]))
    try:
        outcome = lockstep(
            "convert", source, tmp_path / destination, *[port] * ("weights" in destination)
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    outcome.refused("Cannot write", "File too large. Free some space")
    assert os.listdir(tmp_path) == ["old"]
