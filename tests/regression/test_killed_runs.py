"""Real processes of `ocr` that die, and the same command run again."""

import os
import random
import signal

import pytest

from tests.support import dying
from tests.support.checkpoints import assert_same_bits
from tests.support.commands import run_command
from tests.support.forked import Forked, finished, started_afresh
from tf2.checkpoints.reading import open_checkpoint

pytestmark = pytest.mark.slow

# Four epochs of three steps, each with a checkpoint of three files.
_DRAW = random.Random(8).randint
KILLS = [
    ("step", _DRAW(1, 3)),
    ("step", _DRAW(4, 8)),
    ("step", _DRAW(9, 12)),
    ("save", _DRAW(4, 15)),
    ("removal", _DRAW(3, 9)),
]


def flags(words, folder):
    where = [f"--train_dir={words}", f"--checkpoint_basedir={folder}"]
    return [*where, "--batch_size=4", "--n_epochs=4", "--checkpoint_interval=1"]


@pytest.fixture(scope="module")
def uninterrupted(ocr_words, tmp_path_factory):
    finals = {}

    def final(path):
        if path not in finals:
            folder = tmp_path_factory.mktemp("whole")
            run_command(f"{path}.ocr.train", *flags(ocr_words, folder)).check()
            finals[path] = open_checkpoint(folder / "checkpoint-final.ckpt")
        return finals[path]

    return final


@pytest.mark.parametrize(
    ("path", "name", "moment", "count", "status"),
    [
        *(("tf2", "SIGKILL", *kill, -signal.SIGKILL) for kill in KILLS),
        ("tf2", "SIGTERM", "step", 5, 143),
        ("legacy_tf1", "SIGINT", "step", 5, 130),
    ],
)
def test_the_resumed_run_equals_the_uninterrupted_one(
    ocr_words, uninterrupted, tmp_path, path, name, moment, count, status
):
    module, arguments = f"{path}.ocr.train", flags(ocr_words, tmp_path)
    command = [*dying.command(name, moment, count, module), *arguments]
    start = started_afresh if name == "SIGINT" else Forked
    died = finished(start(command, os.environ))
    assert died.returncode == status, died.stderr
    assert "Traceback" not in died.stderr
    if name != "SIGKILL":
        assert open_checkpoint(tmp_path).record.position.step == count
    run_command(module, *arguments).check()
    assert_same_bits(open_checkpoint(tmp_path / "checkpoint-final.ckpt"), uninterrupted(path))
    assert not list(tmp_path.glob(".*"))
