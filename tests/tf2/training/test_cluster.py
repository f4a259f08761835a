"""`--strategy=multi_worker`, with two worker processes on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.support import dying
from tests.support.commands import run_command
from tests.support.ocr import train
from tf2.checkpoints.reading import open_checkpoint

MODULE = "tf2.ocr.train"
WORKER = [sys.executable, "-m", MODULE]
FLAGS = ["--n_epochs=3", "--checkpoint_interval=1", "--log_interval=1", "--fix=batch_norm_updates"]


def run_workers(commands, words, folder):
    """Each worker's finished process."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        hosts = [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]
    flags = [f"--train_dir={words}", f"--checkpoint_basedir={folder}", "--batch_size=4", *FLAGS]
    with contextlib.ExitStack() as stack:
        workers = []
        for index, command in enumerate(commands):
            config = {"cluster": {"worker": hosts}, "task": {"type": "worker", "index": index}}
            worker = subprocess.Popen(
                [*command, *flags, "--strategy=multi_worker"],
                env=os.environ | {"TF_CONFIG": json.dumps(config)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.callback(worker.kill)
            workers.append(worker)
        outputs = [worker.communicate(timeout=300) for worker in workers]
    return [
        subprocess.CompletedProcess(worker.args, worker.returncode, *output)
        for worker, output in zip(workers, outputs, strict=True)
    ]


@pytest.fixture(scope="module")
def two_devices(ocr_words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    outcome = train("tf2", ocr_words, folder, *FLAGS, "--strategy=mirrored", "--replicas=2").check()
    return outcome.out, open_checkpoint(folder)


def assert_same_state(folder, expected):
    found = open_checkpoint(folder)
    assert found.record.position == expected.record.position
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-9, err_msg=name)


@pytest.mark.slow
def test_two_workers_match_two_devices_and_only_the_chief_writes(ocr_words, two_devices, tmp_path):
    chief, other = run_workers([WORKER, WORKER], ocr_words, tmp_path)
    assert (chief.returncode, other.returncode) == (0, 0), chief.stderr + other.stderr
    assert (chief.stdout, other.stdout) == (two_devices[0], "")
    assert len(list(tmp_path.glob("summaries/*"))) == 1
    assert_same_state(tmp_path, two_devices[1])


@pytest.mark.slow
def test_a_job_resumes_after_a_worker_is_killed_or_told_to_stop(ocr_words, two_devices, tmp_path):
    killed = dying.command("SIGKILL", "step", 5, MODULE)
    chief, _ = run_workers([WORKER, killed], ocr_words, tmp_path)
    assert chief.returncode == 2, chief.stderr
    assert "Another worker has stopped" in chief.stderr
    assert open_checkpoint(tmp_path).record.position.step == 3

    stopped = dying.command("SIGTERM", "step", 2, MODULE)
    workers = run_workers([WORKER, stopped], ocr_words, tmp_path)
    assert [worker.returncode for worker in workers] == [143, 143], workers[0].stderr
    assert open_checkpoint(tmp_path).record.position.step == 5

    workers = run_workers([WORKER, WORKER], ocr_words, tmp_path)
    assert [worker.returncode for worker in workers] == [0, 0], workers[0].stderr
    assert_same_state(tmp_path, two_devices[1])


@pytest.mark.parametrize(
    "config",
    [
        "",
        '{"cluster": {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}, '
        '"task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}',
    ],
)
def test_an_unusable_tf_config_is_refused(ocr_words, tmp_path, monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    where = [f"--train_dir={ocr_words}", f"--checkpoint_basedir={tmp_path}"]
    run_command(MODULE, *where, "--strategy=multi_worker").refused("TF_CONFIG")
