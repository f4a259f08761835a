"""Worker processes on loopback."""

import contextlib
import json
import os
import socket

import numpy as np

from tests.support.forked import Forked, finished


def run_workers(commands, flags, start=Forked):
    """Each worker's finished process."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        hosts = [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]
    with contextlib.ExitStack() as stack:
        workers = []
        for index, command in enumerate(commands):
            config = {"cluster": {"worker": hosts}, "task": {"type": "worker", "index": index}}
            worker = start(
                [*command, *flags, "--strategy=multi_worker"],
                env=os.environ | {"TF_CONFIG": json.dumps(config)},
            )
            stack.callback(worker.kill)
            workers.append(worker)
        return [finished(worker) for worker in workers]


def assert_same_state(found, expected):
    assert found.record.position == expected.record.position
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-9, err_msg=name)
