"""`lockstep migrate`, from a whole old project to one that does the same without Lockstep."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from converters.implementations import open_checkpoint
from tests.support.commands import run_command
from tests.support.migrations import HEAD, LINEAR, line_of, migrate
from tests.support.old_scripts import NAMES, clean_environment, copy_of, files_in
from tests.support.projects import (
    PROJECTS,
    assert_same_lines,
    case_of,
    logged_scalars,
    run_new,
    working_folder,
)

# `test_manual` migrates with real processes.
pytestmark = pytest.mark.usefixtures("own_folder")
OF_TF1 = re.compile(r"compat\.v1|tf\.contrib|sess(ion)?\.run\(|feed_dict *=|placeholder\(")
LOOP = "s = start()\nfor i in range(4): print(s.run([train, loss], feed())[1])\n"


def run_its_test(folder):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_parity.py"]
    return subprocess.run(
        command, cwd=folder, env=clean_environment(), capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in PROJECTS.iterdir()))
def test_a_project_prints_and_logs_what_it_did_on_tensorflow_1(name, tmp_path, monkeypatch):
    case, new = case_of(name), tmp_path / "new"
    old = working_folder(name, "same", tmp_path / "old")
    first, *others = case["runs"]["same"]["commands"]
    keras = f"--keras={2 if name == 'keras_script' else 3}"
    flags = [f"--output={new}", keras, *(f"--also={line}" for line in others)]
    before = files_in(old)
    monkeypatch.chdir(old)
    assert "EQUAL" in run_command("lockstep", "migrate", *flags, *shlex.split(first)).check().out
    assert files_in(old) == before

    code = "".join(file.read_text() for file in new.glob("*.py") if file.stem != "test_parity")
    assert not OF_TF1.search(code)
    assert [text for text in case["keeps"] if text not in code] == []
    for title, run in case["runs"].items():
        work = working_folder(name, run["start"], tmp_path / title, with_code=False)
        results = [run_new(new, command, work) for command in run["commands"]]
        assert [done.stderr for done in results if done.returncode] == []
        assert_same_lines("".join(done.stdout for done in results).splitlines(), run["printed"])
        for key, points in run["scalars"].items():
            folder, _, tag = key.partition(":")
            np.testing.assert_allclose(logged_scalars(work / folder, tag), points, 1e-3, 2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(NAMES))
def test_the_small_programs_migrate_whole(name, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of(name, tmp_path))
    flags = f"--output={tmp_path}/out", "--json"
    done = run_command("lockstep", "migrate", *flags, "train.py", "--train_dir=run", "--steps=4")
    assert done.json()["equal"]
    assert {"loss", "gradients", "updates", "stored tensors"} <= set(done.json()["judged"])


@pytest.mark.slow
def test_the_folder_tests_itself_and_its_checkpoints_open_in_both_tensorflows(migrated):
    migrated(LINEAR, LOOP, "tf.train.Saver().save(s, 'kept/model', global_step=4)\n").check()
    assert run_its_test("out").returncode == 0

    Path("out/kept").mkdir()
    assert run_new("out", "s.py", "out").returncode == 0
    kernel = tf.Variable(tf.zeros([3, 1]))
    tf.train.Checkpoint(tf1={"head/kernel": kernel}).read("out/kept/model-4").expect_partial()
    run_command("lockstep", "convert", "out", "back", "--to=tf1").check()
    back = open_checkpoint("back")
    assert back["global_step"] == 4
    assert np.array_equal(back["head/kernel"], kernel) and np.any(kernel)
    run_command("lockstep", "convert", "out/kept", "again", "--to=tf1").check()
    assert (
        sorted(back) == sorted(open_checkpoint("again")) == sorted(open_checkpoint("out/capture"))
    )

    Path("out/s.py").write_text(Path("out/s.py").read_text().replace("0.01", "0.02"))
    assert "from where TF1 left it" in run_its_test("out").stdout


def test_no_secret_is_written_and_git_gets_no_sample(migrated):
    Path("rows.csv").write_text("1234.5")
    Path(".env").write_text("KEY=SECRET")
    words = ["--api_key=SECRET", "--token", "SECRET", "-pSECRET", "SECRET", "--verbose"]
    done = migrated(LINEAR, LOOP, arguments=words).check()
    assert not any(b"SECRET" in content for content in files_in(Path("out")).values())
    assert "SECRET" not in done.out and "env" in Path("out/README.md").read_text()
    subprocess.run("git init -q . && git add out", shell=True, check=True)
    tracked = subprocess.check_output(["git", "ls-files"], text=True).split()
    assert "out/s.py" in tracked and Path("out/rows.csv").exists()
    assert [name for name in tracked if "capture" in name or name.endswith(".csv")] == []


@pytest.mark.slow
def test_force_keeps_edits_and_whatever_training_wrote(migrated):
    Path("README.md").write_text("The author's.")
    migrated(LINEAR, LOOP).check()
    assert Path("out/README.md").read_text() == "The author's."
    migrated(LINEAR, LOOP).refused("not empty")
    Path("out/s.py").write_text("# An edit.")
    Path("out/model.index").write_text("Trained.")
    assert "s.py may hold your edits" in migrated(LINEAR, LOOP, flags=["--force"]).check().err
    assert Path("out/replaced/1/s.py").read_text() == "# An edit."
    assert Path("out/model.index").read_text() == "Trained."


@pytest.mark.parametrize("output", [".", "..", "other"])
def test_force_replaces_nothing_that_lockstep_did_not_write(output, migrated):
    shutil.copytree(PROJECTS / "wgan" / "project", "other")
    Path("other/README.md").write_text("The user's.")
    before = files_in(Path("other"))
    migrated(LINEAR, LOOP, flags=[f"--output={output}", "--force"]).refused("be lost")
    assert files_in(Path("other")) == before


@pytest.mark.slow
def test_what_cannot_be_rewritten_is_incomplete_and_has_its_steps(migrated):
    script = """
        s = start(); s.run(train, feed())
        wanted = [loss]
        for tensor in [out, out][:1]: wanted.append(tensor)
        s.run(wanted, feed())
    """
    done = migrated(LINEAR, script).check(2)
    assert "INCOMPLETE" in done.out and line_of("append") in done.out
    assert not Path("out/s.py").exists()
    assert "<h1>Equal</h1>" in Path("out/ported/steps/report.html").read_text()


@pytest.mark.slow
def test_a_script_that_never_trains_writes_nothing(migrated):
    migrated(LINEAR).refused("ended without training")
    run_command("lockstep", "migrate", "s.py").refused("--output")
    run_command("lockstep", "migrate", "--output=out", "--resume", "s.py").refused("no capture")
    run_command("lockstep", "migrate", "--output=out", "--also=no.py", "s.py").refused("no.py")
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_library_that_needs_tensorflow_1_is_incomplete_and_has_its_steps(tmp_path, monkeypatch):
    (library := tmp_path / "site-packages" / "old_layers").mkdir(parents=True)
    (library / "__init__.py").write_text("import tensorflow as tf\ndense = tf.layers.dense\n")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    head = f"import sys; sys.path.append({str(library.parent)!r}); import old_layers\n"
    script = head + LINEAR.replace("tf.layers", "old_layers")
    done = migrate(script, LOOP, flags=["--packages=old_layers"]).check(2)
    assert "The library old_layers needs TensorFlow 1" in done.out
    assert Path("out/ported/steps/train.py").exists()


@pytest.mark.slow
def test_a_script_that_imports_from_a_folder_beside_its_own(tmp_path, monkeypatch):
    for name in ("project/tools", "project/main"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/main")
    head = "import sys; sys.path.insert(0, '../tools'); import nets\n"
    (tmp_path / "project/tools/nets.py").write_text(
        "import tensorflow as tf\ndef dense(x, n, name): return tf.layers.dense(x, n, name=name)\n"
    )
    migrate(head + LINEAR.replace("tf.layers", "nets"), LOOP, flags=["--output=../../new"]).check()
    assert "faithful.layers" in Path("../../new/tools/nets.py").read_text()
    printed = subprocess.check_output(
        [sys.executable, "s.py"], cwd=tmp_path / "new/main", env=clean_environment()
    )
    assert len(printed.split()) == 4


@pytest.mark.slow
def test_only_the_script_that_uses_keras_needs_it(migrated):
    Path("other.py").write_text("import keras\nprint(keras.optimizers.Adadelta().lr.numpy())\n")
    migrated(LINEAR, LOOP, flags=["--keras=3"]).check()
    done = subprocess.run(
        [sys.executable, "other.py"], cwd="out", env=clean_environment(), capture_output=True
    )
    assert float(done.stdout) == 1.0  # Today's default is 0.001.


@pytest.mark.slow
def test_folders_without_code_are_copied_or_named():
    for name in ("mains", "models", "configs"):
        Path(name).mkdir()
    Path("configs/small.json").write_text("{}")
    Path("models/sizes.py").write_text("ROWS = 4\n")
    Path("mains/s.py").write_text(HEAD + LINEAR + LOOP)
    run_command("lockstep", "migrate", "--output=alone", "mains/s.py").check()
    assert "- configs" in Path("alone/README.md").read_text()

    Path("mains/s.py").write_text(f"import models.sizes\n{HEAD}{LINEAR}{LOOP}")
    run_command("lockstep", "migrate", "--output=whole", "-m", "mains.s").check()
    assert Path("whole/configs/small.json").exists()
