"""Times `convert --model`, `compare --graph` and `port` on a deep network, and on one ten times it.

Usage: python -m benchmarks.scaling [JOB…]

Each job runs in a process of its own. The clock starts after TensorFlow's import, and the memory
is the rise of the peak resident size from there.
"""

import concurrent.futures
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tabulate import tabulate

from converters import api
from lockstep_common import console
from tf2.startup import load_tensorflow

_LAYERS = {"convert --model": 100, "compare --graph": 100, "port, proof aside": 37, "port": 37}
_MODEL = """
import sys
import tf_keras as keras

sys.setrecursionlimit(10_000)  # Keras walks its layers by recursion.

def build():
    x = inputs = keras.Input([8])
    for _ in range({layers}):
        x = keras.layers.Dense(8, activation="tanh")(x)
    return keras.Model(inputs, x)
"""


def save_graph(folder: Path, layers: int) -> int:
    """Returns the number of its nodes."""
    load_tensorflow()
    import tensorflow as tf

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 8], name="x")
        for index in range(layers):
            with v1.variable_scope(f"layer_{index}", use_resource=False):
                kernel = v1.get_variable("w", initializer=tf.eye(8) * 1.1)
                x = tf.tanh(
                    tf.nn.bias_add(x @ kernel, v1.get_variable("b", initializer=tf.zeros(8)))
                )
        v1.train.AdamOptimizer(1e-4).minimize(tf.reduce_mean(tf.square(x - 0.1)), name="train")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
    (folder / "keras_model.py").write_text(_MODEL.format(layers=layers))
    return len(graph.get_operations())


def write_code(folder: Path) -> None:
    from converters.generate import proof
    from converters.generate.assembly import Style
    from converters.generate.planning import planner
    from converters.graphs.calls import read_batches
    from converters.graphs.saved import open_graph
    from converters.graphs.stateful import GraphState
    from converters.implementations import open_checkpoint

    graph = open_graph(open_checkpoint(folder))
    plan = planner.Planner(GraphState(graph), read_batches(graph, ()), (), (), 1).plan()
    (folder / "code").mkdir()
    proof.write_code(folder / "code", plan.task, Style(), 2)


def measure(job: str, folder: Path) -> tuple[float, float]:
    """Returns the seconds and the MiB."""
    load_tensorflow()
    model = f"{folder}/keras_model.py:build"
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    with console.silenced():
        if job == "convert --model":
            api.convert(folder, folder / "converted", model=model)
        elif job == "compare --graph":
            assert api.compare_graph(api.GraphCompareOptions(graph=str(folder), model=model)).equal
        elif job == "port":
            assert api.port(folder, folder / "port").comparison.equal
        else:
            write_code(folder)
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(jobs: list[str]) -> None:
    if unknown := [job for job in jobs if job not in _LAYERS]:
        sys.exit(f"There is no job {unknown[0]!r}. Choose from {[*_LAYERS]}.")
    rows, nodes = [], dict[int, int]()
    with tempfile.TemporaryDirectory() as scratch:
        for job in console.progress(jobs or _LAYERS, unit="job"):
            for layers in (_LAYERS[job], 10 * _LAYERS[job]):
                if not (folder := Path(scratch) / str(layers)).exists():
                    nodes[layers] = _apart(save_graph, folder, layers)
                rows.append((job, layers, nodes[layers], *_apart(measure, job, folder)))
    print(tabulate(rows, ("job", "layers", "nodes", "seconds", "MiB"), floatfmt=".1f"))


if __name__ == "__main__":
    main(sys.argv[1:])
