"""Lets one worker of a cluster run alone, with no server and no socket, while it is recorded."""

import re
import sys
from typing import Any

import tensorflow.compat.v1 as tf


def work_alone() -> None:
    tf.train.Server, tf.train.SyncReplicasOptimizer = _Server, _Unsynchronised
    tf.train.replica_device_setter = lambda *_, **__: None
    place = tf.Graph.device

    def here(graph: Any, device: Any) -> Any:
        is_named = isinstance(device, str)
        return place(graph, re.sub(r"/?(job|replica|task):\w+", "", device) if is_named else device)

    tf.Graph.device = here


class _Server:
    target = ""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def join(self) -> None:
        sys.exit("This is a parameter server. Record the command of the first worker.")


class _Unsynchronised:
    def __new__(cls, opt: Any, *_: Any, **__: Any) -> Any:
        opt.make_session_run_hook = lambda *_, **__: tf.train.SessionRunHook()
        return opt
