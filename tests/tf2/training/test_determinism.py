import tensorflow as tf
from tensorflow.python.eager import context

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
