"""Runs a pruned graph, on this TensorFlow or on the user's TF1."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from converters.graphs import op_types, session
from converters.graphs.nchw import channels_last
from converters.graphs.pruning import Pruned
from converters.graphs.saved import SavedGraph
from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array

# The first would turn TensorFlow 1.15 eager; the others would show it this Python's packages.
_NOT_INHERITED = ("TF2_BEHAVIOR", "TF_USE_LEGACY_KERAS", "PYTHONPATH", "PYTHONHOME")
_PREAMBLES = ("Graph execution error", "Detected at node", "File ", "Node: ")


class Run(NamedTuple):
    values: dict[str, Array]
    tensorflow: str
    """The version that computed them."""
    later: list[Array]
    queued: list[list[Array]]


class Afterwards(NamedTuple):
    """The ops that run along with the fetches, and what is read once they have."""

    targets: Sequence[str] = ()
    later: Sequence[str] = ()
    queues: Sequence[tuple[str, str]] = ()
    """Each queue's length and next element."""


def run(
    graph: SavedGraph,
    pruned: Pruned,
    feeds: Mapping[str, Array],
    fetches: Sequence[str],
    tf1_python: str = "",
    afterwards: Afterwards | None = None,
) -> Run:
    import tensorflow as tf

    if calls := [node.name for node in pruned.graph_def.node if node.op in op_types.PYTHON_CALLS]:
        raise InputError(
            f"{graph.path} needs the py_func {calls[0]}, whose Python code is not saved with a "
            f"graph. Feed the tensor after it, as in --feed={calls[0]}:0=values.npy."
        )
    afterwards = afterwards or Afterwards()
    job = {
        **{key: list(value) for key, value in afterwards._asdict().items()},
        "restores": pruned.restores,
        "initializers": pruned.initializers,
        "placeholders": list(pruned.placeholders.values()),
        "fetches": list(fetches),
        "is_repeatable": _is_repeatable(pruned),
    }
    graph_bytes = channels_last(pruned.graph_def).SerializeToString(deterministic=True)
    given = {f"{name}:0": value for name, value in graph.large_constants.items()} | dict(feeds)
    arrays = [np.asarray(given[tensor]) for tensor in pruned.placeholders]
    if tf1_python:
        values, version = _run_elsewhere(graph, tf1_python, graph_bytes, job, arrays)
    else:
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            values, version = session.run_session(graph_bytes, job, arrays), tf.__version__
        except (tf.errors.OpError, ValueError) as error:
            raise _failure(graph, str(getattr(error, "message", error)), tf.__version__) from error
    rest = iter(values)
    fetched = {tensor: next(rest) for tensor in fetches}
    later = [next(rest) for _ in afterwards.later]
    queued = [[next(rest) for _ in range(int(next(rest)))] for _ in afterwards.queues]
    return Run(fetched, version, later, queued)


def _is_repeatable(pruned: Pruned) -> bool:
    """Returns whether a run leaves nothing in its Session but variables, which each run sets."""
    bodies = (node for function in pruned.graph_def.library.function for node in function.node_def)
    types = {node.op for node in (*pruned.graph_def.node, *bodies)}
    return not pruned.initializers and not any(map(op_types.keeps_other_state, types))


def _run_elsewhere(
    graph: SavedGraph, python: str, graph_bytes: bytes, job: dict[str, Any], arrays: list[Array]
) -> tuple[list[Array], str]:
    program = shutil.which(os.path.expanduser(python))
    if program is None:
        raise InputError(f"--tf1_python: {python} is not a program. Name an environment's python.")
    note_inputs(program)
    environment = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        folder = Path(scratch)
        # A copy, because a script's own folder comes first in its search for modules.
        script = shutil.copy(session.__file__, folder / "lockstep_session.py")
        (folder / "graph.pb").write_bytes(graph_bytes)
        (folder / "job.json").write_text(json.dumps(job))
        session.save_arrays(str(folder / "feeds.npz"), arrays)
        done = subprocess.run(
            [program, script, scratch],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if not (folder / "outcome.json").exists():
            last = done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"]
            raise InputError(
                f"{python} could not run TensorFlow ({last[0]}). Give --tf1_python a Python 3 in "
                "which `import tensorflow` works."
            )
        outcome = json.loads((folder / "outcome.json").read_text())
        if not outcome["version"].startswith(("0.", "1.")):
            console.warn(f"{python} has TensorFlow {outcome['version']}, which is not TF1.")
        if "error" in outcome:
            raise _failure(graph, outcome["error"], outcome["version"])
        return session.load_arrays(str(folder / "fetched.npz")), outcome["version"]


def _failure(graph: SavedGraph, message: str, version: str) -> InputError:
    if unknown := re.search(r"Op type not registered '(\w+)'|No op named (\w+)", message):
        return InputError(
            f"{graph.path} needs the op {unknown[1] or unknown[2]}, which TensorFlow {version} "
            "does not have. Feed a tensor that comes after it"
            + ("." if version.startswith("1.") else ", or pass --tf1_python.")
        )
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    cause = next((line for line in lines if not line.startswith(_PREAMBLES)), message)[:300]
    node = re.search(r"(?:\{\{node |\[\[node |\[\[Node: )([^\s}]+)", message)
    if "lockstep_restore" in message:
        return InputError(
            f"{graph.checkpoint.prefix} is damaged or does not fit {graph.path.name}: {cause}. "
            "Copy both again from one run."
        )
    return InputError(
        f"{graph.path} fails{f' at {node[1]}' if node else ''}: {cause.rstrip('.')}. "
        "Check the feed's shapes and values."
    )
