import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from lockstep_common.runs.run import Run
from tests.support.ocr import train
from tf2.training.distribution import distribute

SPEC = {"x": tf.TensorSpec([], tf.float32)}


def large_sum(batch):
    """Enough memory at once for Grappler to want to save some."""
    terms = [tf.sin(tf.fill([2**24], batch["x"] + number)) for number in range(3)]
    return {"total": tf.reduce_max(tf.add_n([terms[0], tf.cos(terms[1]), tf.exp(terms[2])]))}


def ops_run_by(function):
    context.enable_run_metadata()
    try:
        function({"x": tf.constant(1.0)})
        found = context.export_run_metadata().function_graphs[-1]
    finally:
        context.disable_run_metadata()
    return {node.op for graph in found.partition_graphs for node in graph.node}


def test_a_step_does_not_add_in_order_of_arrival():
    assert "AssignAdd" in ops_run_by(tf.function(large_sum, input_signature=[SPEC]))
    assert "AssignAdd" not in ops_run_by(distribute(tf.distribute.get_strategy(), large_sum, SPEC))


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
@pytest.mark.parametrize("flags", [(), ("--tf32", "--deterministic")])
@pytest.mark.slow
def test_tf32_and_deterministic_ops_follow_their_flags(
    ocr_words, tmp_path, monkeypatch, path, flags
):
    seen, finish_step = [], Run.finish_step

    def note(run, loss):
        seen.append(
            (config.tensor_float_32_execution_enabled(), config.is_op_determinism_enabled())
        )
        finish_step(run, loss)

    monkeypatch.setattr(Run, "finish_step", note)
    config.enable_tensor_float_32_execution(not flags)
    try:
        train(path, ocr_words, tmp_path, "--step_limit=1", *flags).check()
    finally:
        config.disable_op_determinism()
    assert seen == [(bool(flags), bool(flags))]
