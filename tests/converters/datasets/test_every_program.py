"""What holds for the `prepare` of every program: image forms, bad items, and dying midway."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.formats.records import read_records
from lockstep_common.registry import NAMES
from lockstep_common.reid.image_sets import ImageSet
from tests.support.commands import run_command
from tests.support.images import UPRIGHT, every_form

FLAGS = {
    "ocr": ["--images=raw/query", "--labels=words.csv"],
    "arcface": ["--images=raw"],
    "reid": ["--images=raw", "--train_image_height=32", "--train_image_width=32"],
    "dnagan": ["--images=raw/query", "--labels=attributes.csv"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_raw(images):
    names = [f"0001_c1 é {name}" for name in images]
    Path("raw/query").mkdir(parents=True)
    for name, content in zip(names, images.values(), strict=True):
        Path("raw/query", name).write_bytes(content)
    Path("words.csv").write_text("".join(f"{name},ab\n" for name in names), "utf-8")
    Path("attributes.csv").write_text("file,A\n" + "".join(f"{n},1\n" for n in names), "utf-8")


def stored_pixels(program):
    if program == "reid":
        return list(next(ImageSet(Path("out/query.h5")).in_order(99)))
    (file,) = Path("out").rglob("*.tfrecord" if program == "ocr" else "*.tfrecords")
    if program == "arcface":
        return [tf.io.decode_jpeg(r["image_raw"][0], 3).numpy() for r in read_records(file)]
    key, side = ("image", 32) if program == "ocr" else ("image/encoded", 112)
    return [np.frombuffer(r[key][0], np.uint8).reshape(side, side, 3) for r in read_records(file)]


@pytest.mark.parametrize("program", FLAGS)
def test_every_form_of_image_is_stored_alike_and_a_bad_one_is_counted(program):
    write_raw(every_form() | {"cut.png": every_form()["deep.png"][:99]})
    command = ["lockstep", "prepare", program, *FLAGS[program], "--output=out", "--json"]
    run_command(*command).refused("cut.png", "--skip_bad")
    assert run_command(*command, "--skip_bad").json()["skipped"] == 1
    images = stored_pixels(program)
    assert len(images) == len(every_form())
    for pixels in images:
        near, far = len(pixels) // 4, 3 * len(pixels) // 4
        squares = pixels[np.ix_([near, far], [near, far])].astype(int)
        assert np.abs(squares - np.asarray(UPRIGHT)[::56, ::56, None]).max() <= 2


def test_a_damaged_row_of_attributes_is_skipped():
    write_raw(every_form())
    with open("attributes.csv", "a") as file:
        file.write("a.jpg,\nb.jpg,7\n")
    command = ["lockstep", "prepare", "dnagan", *FLAGS["dnagan"], "--output=out", "--json"]
    done = run_command(*command, "--skip_bad").json()
    assert (done["counts"], done["skipped"]) == ({"records": 8}, 2)


def test_the_program_is_told_from_a_folder_of_such_a_name():
    write_raw(every_form())
    run_command("lockstep", "prepare", "--output", "ocr", "reid", *FLAGS["reid"]).check()
    assert os.listdir("ocr") == ["query.h5"]


@contextlib.contextmanager
def full_disk():
    """Python ignores the limit's signal, so a write past it fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("program", NAMES)
def test_a_full_disk_leaves_nothing(folder, program):
    small = ["--input_size=8"] if program == "motivation" else []
    with full_disk():
        outcome = run_command(
            "lockstep", "prepare", program, "--sample", "--output=new/out", *small
        )
    outcome.refused("Cannot write new/out")
    assert os.listdir(folder) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_the_old_data(folder, number):
    Path("out").mkdir()
    Path("out/train.tfrecords").write_text("old")
    command = [sys.executable, "-m", "converters", "prepare", "arcface", "--sample", "--force"]
    root = Path(__file__).parents[3]
    with subprocess.Popen([*command, f"--output={folder}/out"], cwd=root) as process:
        while process.poll() is None and not list(folder.glob("out/.*/*/train.tfrecords")):
            time.sleep(0.02)
        process.send_signal(number)
    assert process.returncode == (143 if number == signal.SIGTERM else -number)
    left = [n for n in os.listdir("out") if number == signal.SIGTERM or not n.startswith(".")]
    assert (left, Path("out/train.tfrecords").read_text()) == (["train.tfrecords"], "old")
