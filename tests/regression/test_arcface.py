"""Whole runs, on a shallow network. The reference case covers the real one."""

import argparse
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.arcface import train as legacy_train
from legacy_tf1.arcface.graph import Graph
from lockstep_common.arcface.bin_file import write_bin
from lockstep_common.arcface.program import HEAD
from lockstep_common.arcface.records import write_faces
from lockstep_common.arcface.settings import Settings
from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.checkpoints.roles import role_of
from tests.support.arcface import encoded, face_records, shallow_network
from tests.support.checkpoints import assert_same_bits, save_tensors
from tests.support.commands import run_command
from tf2.arcface.embedder import Embedder
from tf2.arcface.model import ResNet50
from tf2.checkpoints.reading import open_checkpoint

# Seven records make an epoch of one whole batch and one short one. An untrained ResNet-50
# magnifies rounding, so a free run stays comparable only at a low rate.
FLAGS = {
    "batch_size": 4,
    "num_classes": 5,
    "lr": "1e-6,0,0,0",
    "epoch": 2,
    "checkpoint_interval": 1,
}
LOG_LINE = re.compile(r"^counter:  (\d+) loss_val (\S+) acc:  \S+$", re.MULTILINE)


@pytest.fixture(scope="module", autouse=True)
def shallow():
    with shallow_network():
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arcface")
    face_records(folder / "train.tfrecords", 7, classes=5)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def train(path, folder, run, **flags):
    flags = FLAGS | {"tfrecords": folder / "train.tfrecords", "ckpt_save_dir": run} | flags
    return run_command(f"{path}.arcface.train", *(f"--{n}={v}" for n, v in flags.items()))


def finished(path, folder, **flags):
    out = train(path, folder, folder / path, **flags).check().out
    losses = {int(step): float(loss) for step, loss in LOG_LINE.findall(out)}
    return SimpleNamespace(folder=folder / path, out=out, losses=losses)


def at(run_folder, step):
    return run_folder / f"Face_vox_iter_{step}.ckpt"


@pytest.fixture(scope="module")
def tf1(folder):
    return finished("legacy_tf1", folder)


@pytest.fixture(scope="module")
def tf2(folder, tf1):
    """Takes over from `tf1` at step 2 of 4."""
    run_command("lockstep", "convert", at(tf1.folder, 2), folder / "converted").check()
    return finished("tf2", folder, checkpoint=folder / "converted")


@pytest.fixture(scope="module")
def headless(folder, tf1):
    whole = open_checkpoint(at(tf1.folder, 4))
    network = {name: whole[name] for name in whole if role_of(name).is_model and name != HEAD}
    return save_tensors(folder / "headless" / "network.ckpt", network)


@pytest.mark.slow
def test_log_lines_and_checkpoint_names(folder, tf1, tf2):
    assert tf1.out.splitlines()[:6] == [
        "Training Args",
        f"tfrecords: {folder / 'train.tfrecords'}",
        "batch_size: 4",
        "num_classes: 5",
        f"ckpt_save_dir: {tf1.folder}",
        "lr: [1e-06, 0.0, 0.0, 0.0]",
    ]
    for run, steps in ((tf1, [2, 3, 4]), (tf2, [3, 4])):
        assert run.out.startswith("Training Args\n")
        assert re.findall(r"^End of epoch (\d+)$", run.out, re.MULTILINE) == ["0", "1"]
        assert sorted(list_checkpoints(run.folder)) == [at(run.folder, step) for step in steps]


@pytest.mark.slow
def test_the_graph_keeps_its_placeholders(tf1):
    graph = tf.compat.v1.MetaGraphDef.FromString(
        (tf1.folder / "Face_vox_iter_4.ckpt.meta").read_bytes()
    )
    placeholders = {node.name for node in graph.graph_def.node if node.op == "Placeholder"}
    assert {"image_inputs", "labels_inputs"} <= placeholders


@pytest.mark.slow
def test_zero_init_residual_zeroes_the_same_gammas_in_both_paths():
    graph = Graph(Settings(num_classes=2, zero_init_residual=True))
    gammas = {n: v for n, v in ResNet50(zero_init_residual=True).name_map().items() if "gamma" in n}
    for name, gamma in gammas.items():
        assert set(gamma.numpy()) == set(graph.read(name)) == {0 if "increase" in name else 1}
    graph.close()


@pytest.mark.slow
def test_tf2_continues_on_the_curve_of_tf1(tf1, tf2):
    assert tf2.losses == pytest.approx({step: tf1.losses[step] for step in (3, 4)}, rel=1e-3)
    start = open_checkpoint(at(tf1.folder, 2))
    stayed, moved = (open_checkpoint(at(run.folder, 4)) for run in (tf1, tf2))
    assert stayed["global_step"] == moved["global_step"] == 8
    for name in ("conv1_1/3x3_s1/kernel", "fc1/kernel", "fbn/moving_variance", HEAD):
        gap, move = (np.linalg.norm(other[name] - stayed[name]) for other in (moved, start))
        assert gap < 5e-2 * move, name


@pytest.mark.slow
def test_a_stopped_tf2_run_ends_with_the_same_bits(folder, tf2, scratch):
    for file in tf2.folder.glob("Face_vox_iter_3.ckpt*"):
        (scratch / file.name).hardlink_to(file)
    train("tf2", folder, scratch, checkpoint=folder / "converted", checkpoint_interval=9).check()
    assert_same_bits(open_checkpoint(at(scratch, 4)), open_checkpoint(at(tf2.folder, 4)))


@pytest.mark.slow
def test_legacy_resumes_and_takes_an_argparse_namespace(folder, tf1, scratch):
    for file in tf1.folder.glob("Face_vox_iter_3.ckpt*"):
        (scratch / file.name).hardlink_to(file)
    args = argparse.Namespace(tfrecords=folder / "train.tfrecords", ckpt_save_dir=scratch, **FLAGS)
    args.func = legacy_train.train
    assert list(args.func(args).losses) == [4]
    assert_same_bits(open_checkpoint(at(scratch, 4)), open_checkpoint(at(tf1.folder, 4)))


@pytest.mark.slow
def test_compare_passes_from_a_checkpoint_that_legacy_trained(folder, tf1):
    flags = [f"--tfrecords={folder / 'train.tfrecords'}", "--batch_size=4", "--steps=1"]
    outcome = run_command("lockstep", "compare", "arcface", f"--checkpoint={tf1.folder}", *flags)
    assert "EQUAL" in outcome.check().out


@pytest.mark.slow
def test_the_step_count_fix_keeps_the_first_rate_for_longer(folder, tf1, scratch):
    whole = open_checkpoint(at(tf1.folder, 4))
    boundary = Settings(batch_size=4).rate_boundaries[0]
    start = {n: whole[n] for n in whole if role_of(n).is_model}
    start = save_tensors(
        scratch / "old" / "a.ckpt", start | {"global_step": np.int32(boundary - 1)}
    )
    step, run = (boundary - 1) // 2, scratch / "run"
    train("tf2", folder, run, checkpoint=start, fix="step_count", step_limit=step + 3).check()
    first, second, third = (open_checkpoint(at(run, step + done)) for done in (1, 2, 3))
    assert third["global_step"] == boundary + 2
    # Counting twice, the second batch would already have had the next rate, which is 0.
    assert not np.array_equal(first[HEAD], second[HEAD])
    np.testing.assert_array_equal(second[HEAD], third[HEAD])


@pytest.mark.slow
def test_two_replicas_warm_start_at_the_default_class_count(folder, tf1, scratch):
    flags = {"strategy": "mirrored", "replicas": 2, "num_classes": Settings().num_classes}
    outcome = train("tf2", folder, scratch, checkpoint=tf1.folder, step_limit=1, **flags).check()
    assert "it has 5 classes and this run has 85742" in outcome.err
    before, after = open_checkpoint(tf1.folder), open_checkpoint(at(scratch, 1))
    assert (after["global_step"], after.layout[HEAD].shape) == (2, (512, 85742))
    # The momentum began at 0, so this is one step away from the checkpoint's weights.
    name = "conv5_4b_3x3/kernel"
    move = 1e-6 * after[f"{name}/Momentum"]
    assert np.abs(move).max() > 1e-7
    np.testing.assert_allclose(after[name], before[name] - move, rtol=0, atol=1e-8)


@pytest.mark.slow
def test_a_checkpoint_without_its_head_converts(headless, scratch):
    run_command("lockstep", "convert", headless, scratch / "tf2").check()
    assert_same_bits(open_checkpoint(scratch / "tf2"), open_checkpoint(headless))


@pytest.mark.slow
@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
def test_training_names_a_bad_record_and_leaves_nothing(path, scratch):
    write_faces(scratch / "train.tfrecords", [(encoded(0), 0), (encoded(1), 5)])
    train(path, scratch, scratch / "run").refused(
        scratch / "train.tfrecords", "record 2", "label 5"
    )
    assert not (scratch / "run").exists()


@pytest.mark.parametrize("batch_statistics", [False, True])
@pytest.mark.slow
def test_both_paths_evaluate_alike_without_a_head(headless, scratch, batch_statistics):
    write_bin(
        scratch / "ten.bin",
        [encoded(n // 2 * 2 if n % 4 < 2 else n) for n in range(20)],
        [True, False] * 5,
    )
    flags = [
        f"--datasets={scratch / 'ten.bin'}",
        f"--ckpt_restore_dir={headless}",
        "--num_classes=7",
    ]
    flags += ["--roc=", "--json", f"--batch_statistics={batch_statistics}"]
    first, second = (
        run_command(f"{path}.arcface.evaluate", *flags).json() for path in ("legacy_tf1", "tf2")
    )
    assert first == second
    assert (first["accuracy"], first["batch_statistics"]) == (1, batch_statistics)


@pytest.mark.slow
def test_batch_statistics_make_an_embedding_depend_on_its_batch(headless):
    embed = Embedder(Settings(checkpoint=headless), batch_statistics=True).embed
    one, other = (embed([encoded(0), encoded(seed)])[0] for seed in (1, 2))
    assert np.linalg.norm(one - other) > 0.1


@pytest.mark.slow
def test_the_saved_model_gives_what_predict_gives(tf1, scratch):
    files = [scratch / "a.jpg", scratch / "b.png"]
    files[0].write_bytes(encoded(0))
    files[1].write_bytes(encoded(1, format="PNG"))
    checkpoint, output = f"--checkpoint={tf1.folder}", scratch / "faces.npz"
    flags = [checkpoint, f"--output={output}", "--threshold=4"]
    found = run_command("tf2.arcface.predict", *flags, "--json", *files).json()
    with np.load(output) as written:
        first, second = embeddings = written["embeddings"]
        assert written["paths"].tolist() == found["paths"] == [str(file) for file in files]
    assert found["cosine"] == pytest.approx(first @ second, abs=1e-5)
    assert found["squared_distance"] == pytest.approx(np.square(first - second).sum())
    assert found["same_person"] is True
    run_command("tf2.arcface.predict", *flags, *files).refused(output, "--force")

    run_command("tf2.arcface.export", checkpoint, f"--output={scratch / 'model'}").check()
    model = tf.saved_model.load(str(scratch / "model"))
    served = model.signatures["serving_default"](images=tf.constant([files[1].read_bytes()]))
    np.testing.assert_allclose(served["embedding"], embeddings[1:], atol=1e-6)


def test_predict_names_a_wrong_size(scratch):
    (scratch / "a.jpg").write_bytes(encoded(0, (250, 250)))
    outcome = run_command("tf2.arcface.predict", "--checkpoint=unused", "--json", scratch / "a.jpg")
    outcome.refused(scratch / "a.jpg", "250×250", "--resize")
