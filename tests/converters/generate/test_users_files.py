"""`port` and the loop that it writes lose and leak nothing of the user's."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.migrations import LINEAR, new_code, train_with
from tests.support.old_scripts import LOCKSTEP, clean_environment, files_in

LOOP = "s = start()\nfor i in range(3): s.run(train, feed())\n"
LOADER = """
import os, numpy as np
def batches():
    for step in range(10):
        x = np.ones([2, 3])
        {}
        yield dict(x=x, y=np.ones([2, 1]))
"""


def saved():
    return sorted(int(file.stem[5:]) for file in Path("out/checkpoints").glob("*.index"))


@pytest.mark.parametrize("name", ["train.py", "model.py", "README.md"])
def test_force_replaces_no_file_in_a_folder_that_holds_no_port(ported, name):
    Path("out").mkdir()
    Path("out", name).write_text("# The user's.")
    ported(LINEAR, LOOP).refused(name, "be lost")
    assert Path("out", name).read_text() == "# The user's."


def test_force_keeps_edits_and_the_scripts_modules(ported):
    ported(LINEAR, LOOP).check()
    edited = Path("out/model.py").read_text() + "# An edit.\n"
    Path("out/model.py").write_text(edited)
    Path("out/faithful/mine.py").write_text("# Mine.")
    assert "model.py may hold your edits" in ported(LINEAR, LOOP, flags=["--force"]).check().err
    assert [file.name for file in Path("out/replaced/1").glob("[!.]*")] == ["model.py"]
    assert Path("out/replaced/1/model.py").read_text() == edited
    assert Path("out/faithful/mine.py").read_text() == "# Mine."

    Path("out/model.py").write_text("# A module of the script.")
    imports = "import sys; sys.path.append('out'); import model\n"
    ported(imports, LINEAR, LOOP, flags=["--force"]).refused("model.py", "an input")
    assert Path("out/model.py").read_text() == "# A module of the script."


def test_no_secret_is_written_and_git_gets_no_sample(ported):
    script = "s = start(); s.run(train, {x: [[1234.5] * 3], y: [[0]]})"
    words = ["--api_key=SECRET", "--token", "SECRET", "-pSECRET", "SECRET", "--verbose"]
    done = ported(LINEAR, script, arguments=words).check()
    assert not any(b"SECRET" in content for content in files_in(Path("out")).values())
    assert "SECRET" not in done.out
    assert "s.py --api_key=… --token … -p… … --verbose" in Path("out/report.html").read_text()
    subprocess.run("git init -q . && git add out", shell=True, check=True)
    tracked = subprocess.check_output(["git", "ls-files"], text=True).split()
    assert "out/train.py" in tracked
    assert [name for name in tracked if "capture" in name or name.endswith(".npz")] == []
    assert {file.resolve().parent.name for file in Path("out").rglob("*.npz")} == {"capture"}


def test_the_loop_saves_when_it_is_ended_and_never_saves_nan(ported):
    ported(LINEAR, LOOP).check()

    def train_on(statement, *flags):
        Path("loader.py").write_text(LOADER.format(statement))
        train_with(train, "--data=loader.py:batches", *flags)

    with new_code() as train:
        with pytest.raises(SystemExit, match="143"):
            train_on(f"if step == 3: os.kill(os.getpid(), {int(signal.SIGTERM)})")
        assert (saved(), train.load().global_step) == ([1, 2], 3)

        train_on("pass", "--save_every=2", "--keep_checkpoints=2")
        assert saved() == [1, 2, 6, 7]  # Those of earlier runs stay.

        with pytest.raises(SystemExit, match="loss of train_step is not finite"):
            train_on("x *= np.nan if step == 5 else 1", "--save_every=4")
        assert (saved()[-1], train.load().global_step) == (8, 17)
        assert np.isfinite(train.load().model.head.kernel).all()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_loop_follows_the_scripts_order_also_after_a_stop(ported, capsys):
    script = """
        bias = tf.trainable_variables()[1]; halve = bias.assign(bias / 2)
        s = start()
        for i in range(12):
            s.run(train, feed())
            if i % 4 == 3: s.run(halve)
    """
    ported(LINEAR, script).check()
    Path("loader.py").write_text(LOADER.format("pass"))
    with new_code() as train:
        for _ in range(2):
            train_with(train, "--data=loader.py:batches", "--steps=3")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    steps = [words[1] for words in lines if words[0].isdigit()]
    assert steps == [*["train_step"] * 4, "halve", *["train_step"] * 2]


@pytest.mark.slow
def test_a_full_disk_is_called_that(tmp_path):
    script = Path(__file__).parents[3] / "examples" / "crosses.py"
    command = ["sh", "-c", 'ulimit -f 60; exec "$@"', "sh", *LOCKSTEP, "migrate", "--output=out"]
    options = {"cwd": tmp_path, "env": clean_environment(), "capture_output": True, "text": True}
    done = subprocess.run([*command, script, "--steps=2"], **options)
    assert (done.returncode, done.stderr.count("Error: ")) == (2, 1), done.stderr
    assert "Error: Cannot write the capture" in done.stderr
    assert os.listdir(tmp_path) == []
