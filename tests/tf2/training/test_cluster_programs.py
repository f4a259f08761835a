"""Two workers against two devices, for the programs that `test_cluster` does not train."""

import itertools

import pytest

from tests.support import arcface, dnagan, motivation, reid, shallow
from tests.support.commands import run_command
from tests.support.workers import assert_same_state, run_workers
from tf2.checkpoints.reading import open_checkpoint

FLAGS = {
    "arcface": "--tfrecords=train.tfrecords --ckpt_save_dir={run} --batch_size=5 --num_classes=50 "
    "--class_sample_rate=0.2",
    "motivation": "--data_dir=vectors --model_dir={run} --summary_dir={run}/logs --fc1_size=32 "
    "--fc2_size=24",
    "reid": "--dataset_dir=sets --train_dir={run} --noimagenet_pretrain --batch_size=8 "
    "--model_name=resnet_v1_distributions_50 --entropy_loss --moving_average_decay=0.9",
    "dnagan": " ".join(
        dnagan.flags(data_dir="data", exp_dir="{run}", attributes="Bangs", burst_steps=1)
    ),
}
SHORT = ["--step_limit=2"]
WRITERS = {
    "arcface": lambda folder: arcface.face_records(folder / "train.tfrecords", 10, classes=3),
    "motivation": lambda folder: motivation.write_sample(folder / "vectors"),
    "reid": lambda folder: reid.write_sets(folder / "sets"),
    "dnagan": lambda folder: dnagan.write_data(folder / "data"),
}


def words_for(program, run):
    return [f"tf2.{program}.train", *FLAGS[program].format(run=f"{program}/{run}").split(), *SHORT]


@pytest.mark.slow
def test_two_workers_match_two_devices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for write in WRITERS.values():
        write(tmp_path)
    # One pair of processes trains them all, because joining a cluster takes longer than a step.
    commands = [[*words_for(p, "workers"), "--strategy=multi_worker", "+"] for p in FLAGS]
    module, *flags = list(itertools.chain(*commands))[:-1]
    chief, other = run_workers([shallow.command(module)] * 2, flags)
    assert (chief.returncode, other.returncode, other.stdout) == (0, 0, ""), chief.stderr
    for program in FLAGS:
        with arcface.shallow_network(), reid.shallow_backbone():
            run_command(
                *words_for(program, "devices"), "--strategy=mirrored", "--replicas=2"
            ).check()
        newest = (
            max(tmp_path.glob(f"{program}/{run}/**/*.index")) for run in ("workers", "devices")
        )
        assert_same_state(*map(open_checkpoint, newest))
