"""A run starts from the state that it is given, whatever ran before it."""

import numpy as np
import pytest
import tensorflow as tf

from converters.graphs.saved import open_graph
from converters.graphs.stateful import GraphState
from converters.implementations import open_checkpoint
from tests.support.random_graphs import saving, v1


@pytest.mark.parametrize("is_resource", [False, True])
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_run_leaves_nothing_for_the_next(tmp_path, is_resource, is_noisy):
    with saving(tmp_path):
        total = v1.Variable([1.0, 2.0], name="total", use_resource=is_resource)
        x = v1.placeholder(tf.float32, [2], name="x")
        seen = tf.multiply(total, tf.random.uniform([2]) if is_noisy else 1.0, name="seen")
        tf.group(v1.assign_add(total, x * seen), name="add")
    graph = open_graph(open_checkpoint(tmp_path), ())
    state, feed = GraphState(graph), {"x:0": np.float32([1, 1])}

    def run(**values):
        return state.run(graph, ["add"], feed, ["seen:0"], values=values)

    first, other, again = run(), run(total=np.float32([10, 20])), run()

    np.testing.assert_allclose(first.state["total"], [1, 2] + first.values["seen:0"], rtol=1e-6)
    np.testing.assert_allclose(other.state["total"], 10 * first.state["total"], rtol=1e-6)
    np.testing.assert_array_equal(again.values["seen:0"], first.values["seen:0"])
    np.testing.assert_array_equal(again.state["total"], first.state["total"])
