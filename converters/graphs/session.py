"""Runs a pruned graph in a Session, in this process or as a script in a TF1 interpreter.

That interpreter does not have Lockstep, so this file imports nothing of ours, and keeps to the
syntax of Python 3.5. Usage as a script: python session.py FOLDER
"""

import functools
import json
import os
import sys
from typing import Any

import numpy as np

_SMALL_BYTES = 2**24


def run_session(graph_bytes: bytes, job: "dict[str, Any]", feeds: "list[Any]") -> "list[Any]":
    """Imports the graph, restores it, and returns the fetched values.

    `job` names the `restores`, `initializers`, `placeholders` (of the feeds), `fetches` and
    `targets`. After those it reads the tensors of `later`, and then for each of the `queues` its
    length and its elements. If it `is_repeatable`, a small graph's Session serves the next job too.
    """
    is_small = len(graph_bytes) <= _SMALL_BYTES
    if job["is_repeatable"] and is_small and sum(feed.nbytes for feed in feeds) <= _SMALL_BYTES:
        return _run_job(_kept_session(graph_bytes), job, feeds)
    with _new_session((_kept_graph if is_small else _imported)(graph_bytes)) as session:
        return _run_job(session, job, feeds)


def _run_job(session: Any, job: "dict[str, Any]", feeds: "list[Any]") -> "list[Any]":
    feed_dict = {name: feeds[index] for index, name in enumerate(job["placeholders"])}
    session.run(job["restores"], feed_dict)
    for op in job["initializers"]:
        session.run(op, feed_dict)
    values = session.run([job["fetches"], job["targets"]], feed_dict)[0]
    values += session.run(job["later"])
    for size, element in job["queues"]:
        count = session.run(size)
        values += [count] + [session.run(element) for _ in range(count)]
    return [np.asarray(value, object if isinstance(value, bytes) else None) for value in values]


def _new_session(graph: Any) -> Any:
    tf = _tf1()
    config = tf.ConfigProto(allow_soft_placement=True)
    rewrites = getattr(config.graph_options, "rewrite_options", None)
    if hasattr(rewrites, "disable_meta_optimizer"):  # Grappler fuses away tensors that are fetched.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.Session(graph=graph, config=config)


def _tf1() -> Any:
    import tensorflow

    return getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)


def _imported(graph_bytes: bytes) -> Any:
    import tensorflow

    tf = _tf1()
    graph_def = tf.GraphDef.FromString(graph_bytes)
    _load_contrib_ops(tensorflow, graph_def)
    _drop_later_type_attributes(graph_def)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


# A proof runs the same few graphs again and again.
_kept_graph = functools.lru_cache(maxsize=4)(_imported)


@functools.lru_cache(maxsize=4)
def _kept_session(graph_bytes: bytes) -> Any:
    return _new_session(_kept_graph(graph_bytes))


def _load_contrib_ops(tensorflow: Any, graph_def: Any) -> None:
    """Touches `tf.contrib` if an op is unknown, because TF1 registers its ops only then."""
    from tensorflow.python.framework import op_def_registry

    known: Any = getattr(op_def_registry, "get_registered_ops", dict)()
    if known and any(node.op not in known for node in graph_def.node):
        dir(tensorflow.contrib)
        for family in ("seq2seq", "rnn", "image", "resampler"):
            dir(getattr(tensorflow.contrib, family, None))


def _drop_later_type_attributes(graph_def: Any) -> None:
    """Removes the type attributes that this TensorFlow does not know.

    TF1 fixed some types that are now attributes. A type that differs still fails to import.
    """
    from tensorflow.python.framework import op_def_registry

    definitions: Any = getattr(op_def_registry, "get_registered_ops", dict)()
    for nodes in [graph_def.node, *(function.node_def for function in graph_def.library.function)]:
        for node in (node for node in nodes if node.op in definitions):
            known = {attribute.name for attribute in definitions[node.op].attr}
            for key in set(node.attr) - known:
                if node.attr[key].HasField("type"):
                    del node.attr[key]


def save_arrays(path: str, arrays: "list[Any]") -> None:
    """Ends each string with a mark, because NumPy's own type drops trailing zero bytes."""
    marked = np.vectorize(lambda text: text + b".", [object])
    plain = (np.asarray(marked(a), bytes) if a.dtype.kind in "OS" else a for a in arrays)
    np.savez(path, *plain)


def load_arrays(path: str) -> "list[Any]":
    unmarked = np.vectorize(lambda text: text[:-1], [object])
    with np.load(path) as file:
        arrays = [file["arr_" + str(index)] for index in range(len(file.files))]
    return [unmarked(array) if array.dtype.kind == "S" else array for array in arrays]


def main(folder: str) -> None:
    with open(os.path.join(folder, "job.json")) as text:
        job = json.load(text)
    with open(os.path.join(folder, "graph.pb"), "rb") as binary:
        graph_bytes = binary.read()
    feeds = load_arrays(os.path.join(folder, "feeds.npz"))
    import tensorflow

    outcome = {"version": tensorflow.__version__}
    try:
        save_arrays(os.path.join(folder, "fetched.npz"), run_session(graph_bytes, job, feeds))
    except (tensorflow.errors.OpError, ValueError) as error:
        outcome["error"] = str(getattr(error, "message", error))
    with open(os.path.join(folder, "outcome.json"), "w") as text:
        json.dump(outcome, text)


if __name__ == "__main__":
    main(sys.argv[1])
