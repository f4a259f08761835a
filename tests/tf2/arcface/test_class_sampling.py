import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.arcface.program import HEAD
from tests.support.arcface import face_records, shallow_network
from tests.support.checkpoints import assert_same_bits
from tests.support.commands import run_command
from tf2.arcface.head import MarginHead, SampledMarginHead
from tf2.checkpoints.reading import open_checkpoint

EMBEDDINGS = np.random.default_rng(0).standard_normal((3, 512), np.float32)
LABELS = tf.constant([7, 2, 7], tf.int64)


def scored(head, step=0):
    """The logits, where the labels lie among them, and the class of each column."""
    with tf.GradientTape() as tape:
        logits, targets = head.score(EMBEDDINGS, LABELS, tf.constant([1, step]))
    return logits.numpy(), targets.numpy(), tape.gradient(logits, head.kernel).indices.numpy()


def test_sampled_logits_are_the_whole_heads_and_hold_every_label():
    whole, sampled = MarginHead(100), SampledMarginHead(100, 0.1)
    sampled.kernel.assign(tf.transpose(whole.kernel))
    logits, targets, classes = scored(sampled)
    assert classes[targets].tolist() == [7, 2, 7]
    assert 10 <= len(set(classes)) == len(classes) <= 12
    np.testing.assert_allclose(logits, whole(EMBEDDINGS, LABELS).numpy()[:, classes], atol=1e-4)


@pytest.mark.slow
def test_every_other_class_has_the_same_chance():
    head = SampledMarginHead(10, 0.4)
    drawn = np.concatenate([scored(head, step)[2] for step in range(300)])
    shares = np.delete(np.bincount(drawn) / 300, [2, 7])
    np.testing.assert_allclose(shares, 0.4, atol=0.08)


@pytest.mark.slow
def test_training_moves_only_the_sampled_classes_and_keeps_tf1s_layout(tmp_path):
    records = face_records(tmp_path / "train.tfrecords", 8, classes=2)

    def train(run, steps, *flags, path="tf2"):
        where = [f"--tfrecords={records}", f"--ckpt_save_dir={tmp_path / run}"]
        sizes = ["--batch_size=2", "--num_classes=50", f"--step_limit={steps}"]
        return run_command(f"{path}.arcface.train", *where, *sizes, *flags)

    with shallow_network():
        train("start", 1, "--lr=0,0,0,0").check()
        sampling = ["--class_sample_rate=0.1", f"--checkpoint={tmp_path / 'start'}"]
        train("whole", 3, *sampling).check()
        train("stopped", 2, *sampling).check()
        before, after = (open_checkpoint(tmp_path / run)[HEAD] for run in ("start", "stopped"))
        train("stopped", 3, *sampling).check()
        train("replicas", 2, *sampling, "--strategy=mirrored", "--replicas=2").check()
        train("legacy", 2, *sampling, path="legacy_tf1").refused("--class_sample_rate")
    moved = (before != after).any(axis=0)
    assert after.shape == (512, 50)
    assert 5 <= moved.sum() <= 7
    assert_same_bits(open_checkpoint(tmp_path / "stopped"), open_checkpoint(tmp_path / "whole"))
    on_two = open_checkpoint(tmp_path / "replicas")[HEAD]
    assert not (before != on_two).any(axis=0)[~moved].any()


@pytest.mark.parametrize("rate", [0, -0.1, 1.5])
def test_a_rate_outside_its_range_is_refused(rate):
    run_command("tf2.arcface.train", f"--class_sample_rate={rate}").refused("--class_sample_rate")
