"""`--strategy=multi_worker`, with two worker processes on loopback."""

import pytest

from tests.support import dying, shallow
from tests.support.commands import run_command
from tests.support.forked import Forked, started_afresh
from tests.support.ocr import train
from tests.support.workers import assert_same_state, run_workers
from tf2.checkpoints.reading import open_checkpoint

MODULE = "tf2.ocr.train"
WORKER = shallow.command(MODULE)
FLAGS = ["--n_epochs=3", "--checkpoint_interval=1", "--log_interval=1", "--fix=batch_norm_updates"]


def train_on(commands, words, folder, start=Forked):
    where = [f"--train_dir={words}", f"--checkpoint_basedir={folder}"]
    return run_workers(commands, [*where, "--batch_size=4", *FLAGS], start)


@pytest.fixture(scope="module")
def two_devices(ocr_words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    outcome = train("tf2", ocr_words, folder, *FLAGS, "--strategy=mirrored", "--replicas=2").check()
    return outcome.out, open_checkpoint(folder)


@pytest.mark.slow
def test_two_workers_match_two_devices_and_only_the_chief_writes(ocr_words, two_devices, tmp_path):
    chief, other = train_on([WORKER, WORKER], ocr_words, tmp_path)
    assert (chief.returncode, other.returncode) == (0, 0), chief.stderr + other.stderr
    assert (chief.stdout, other.stdout) == (two_devices[0], "")
    assert len(list(tmp_path.glob("summaries/*"))) == 1
    assert_same_state(open_checkpoint(tmp_path), two_devices[1])


@pytest.mark.slow
def test_a_job_resumes_after_a_worker_is_killed_or_told_to_stop(ocr_words, two_devices, tmp_path):
    killed = dying.command("SIGKILL", "step", 5, MODULE)
    chief, _ = train_on([WORKER, killed], ocr_words, tmp_path, started_afresh)
    assert chief.returncode == 2, chief.stderr
    assert "Another worker has stopped" in chief.stderr
    assert open_checkpoint(tmp_path).record.position.step == 3

    stopped = dying.command("SIGTERM", "step", 2, MODULE)
    workers = train_on([WORKER, stopped], ocr_words, tmp_path)
    assert [worker.returncode for worker in workers] == [143, 143], workers[0].stderr
    assert open_checkpoint(tmp_path).record.position.step == 5

    workers = train_on([WORKER, WORKER], ocr_words, tmp_path)
    assert [worker.returncode for worker in workers] == [0, 0], workers[0].stderr
    assert_same_state(open_checkpoint(tmp_path), two_devices[1])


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
