"""A recorded script changes no file, whatever it writes with, and still sees its own writes."""

import subprocess
from pathlib import Path

import pytest

from tests.support.commands import run_command
from tests.support.forked import ForkingSubprocess
from tests.support.old_scripts import files_in

WRITES = """
import os, shutil, subprocess, sys
import h5py
import numpy as np
import tensorflow as tf

def at(name):
    return os.path.join(sys.argv[1], name)

open(at("text"), "w").write("new")
open(at("appended"), "a").write(" and new")
os.truncate(at("truncated"), 1)
os.remove(at("removed"))
os.replace(at("renamed"), at("renamed_over"))
shutil.rmtree(at("tree"))
open(at("link"), "w").write("through a link")
np.save(at("array.npy"), np.arange(3))
np.memmap(at("mapped"), "uint8", "r+")[:] = 7
with h5py.File(at("table.h5"), "w") as file:
    file["values"] = [1, 2]
tf.gfile.DeleteRecursively(at("gfile_tree"))
tf.gfile.Rename(at("gfile_renamed"), at("gfile_over"), overwrite=True)
with tf.gfile.Open(at("gfile_text"), "w") as file:
    file.write("new")
with tf.python_io.TFRecordWriter(at("records")) as writer:
    writer.write(b"new")
subprocess.check_call("echo child > child; rm child_removed", shell=True, cwd=sys.argv[1])

model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(2,))])
model.compile("sgd", "mse")
model.fit(np.ones([4, 2]), np.ones([4, 1]), verbose=0)
model.save_weights(at("keras.h5"))
session = tf.keras.backend.get_session()
session.run(tf.write_file(at("by_an_op"), "new"))
saver = tf.train.Saver(max_to_keep=1)
saver.set_last_checkpoints_with_time([(at("run/model-0"), 0)])
saver.save(session, at("run/model"), 1)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), at("managed"), 1)
with session.as_default():
    manager.save(), manager.save()
tf.summary.FileWriter(at("events"), session.graph).close()

read = lambda name: open(at(name)).read()
assert (read("text"), read("appended"), read("child")) == ("new", "old and new", "child\\n")
assert (read("gfile_text"), read("by_an_op"), np.load(at("array.npy"))[2]) == ("new", "new", 2)
gone = "removed renamed tree gfile_tree child_removed run/model-0.index managed/ckpt-1.index"
assert not any(os.path.exists(at(name)) for name in gone.split())
saver.restore(session, tf.train.latest_checkpoint(at("run")))
assert open("../beside").read() == "old"
print("saw its writes")
"""
OLD = """text appended truncated removed renamed renamed_over tree/file linked array.npy mapped
    table.h5 gfile_tree/file gfile_renamed gfile_over gfile_text records child child_removed
    keras.h5 by_an_op run/model-0.index run/model-1.index managed/ckpt-1.index"""
SYSTEMS = {
    "as it is": "",
    "without privileges": (
        "real = overlay.call_linux\n"
        "def call(name, *words):\n"
        "    if (name, *words) == ('unshare', overlay._NEW_MOUNT_NAMESPACE): fail()\n"
        "    return real(name, *words)\n"
        "overlay.call_linux = call"
    ),
    "without namespaces": "overlay.enter = fail",
    "without a guard": "overlay.enter = working_copy._use_landlock = fail",
}


@pytest.fixture
def on_system(monkeypatch):
    """Has the runtime's process find less in the kernel than this machine offers."""

    def choose(name):
        class Lacking(ForkingSubprocess):
            @staticmethod
            def run(command, env=None, **_):
                python, *words = command
                code = (
                    "import runpy, sys\n"
                    "from legacy_tf1.runtime.containment import overlay, working_copy\n"
                    "def fail(*_): raise PermissionError\n"
                    f"{SYSTEMS[name]}\n"
                    f"sys.argv[:] = {words!r}\n"
                    "runpy.run_path(sys.argv[0], run_name='__main__')"
                )
                return ForkingSubprocess.run([python, "-c", code], env)

        monkeypatch.setattr("converters.old_scripts.subprocess", Lacking)

    return choose


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A project, and a folder elsewhere, each with the user's files."""
    world = tmp_path / "world"
    for folder in (world / "project", world / "else where, a:b"):
        for name in OLD.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("old")
        (folder / "link").symlink_to(folder / "linked")
    (world / "beside").write_text("old")
    (world / "project" / "script.py").write_text(WRITES)
    monkeypatch.chdir(world / "project")
    return world


def recorded(world, place, *flags):
    before, names = files_in(world), set(world.rglob("*"))
    done = run_command(
        "lockstep", "run", f"--capture={world}/../capture", *flags, "script.py", place
    )
    assert (files_in(world), set(world.rglob("*"))) == (before, names)
    return done


def has_namespaces():
    probe = "unshare --user --map-root-user --mount true"
    return subprocess.run(probe, shell=True, capture_output=True).returncode == 0


@pytest.mark.parametrize("system", ["as it is", "without privileges"])
@pytest.mark.parametrize("place", [".", "{}/else where, a:b"])
def test_writes_anywhere_go_to_a_private_layer(system, place, world, on_system):
    if not has_namespaces():
        pytest.skip("this system has no user namespaces")
    on_system(system)
    assert "saw its writes" in recorded(world, place.format(world)).check().out


def test_without_namespaces_it_works_in_a_copy_and_may_write_nowhere_else(world, on_system):
    on_system("without namespaces")
    done = recorded(world, ".")
    if "has no way" in done.err:
        pytest.skip("this kernel has no Landlock")
    assert "saw its writes" in done.check().out
    recorded(world, world / "else where, a:b", "--force").refused("relative to its folder")


def test_without_any_guard_it_does_not_start(world, on_system):
    on_system("without a guard")
    recorded(world, ".").refused("no way to keep the script from changing your files")
    assert "saw its writes" in recorded(world, ".", "--unguarded").check().out


def test_a_capture_replaces_no_checkpoint_of_the_users(world):
    Path("run/model.ckpt.index").write_text("old")
    done = run_command("lockstep", "run", "--capture=run", "--force", "script.py", ".")
    done.refused("model.ckpt.index is no capture's")
