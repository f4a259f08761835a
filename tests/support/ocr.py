"""Small data and short runs of `ocr`."""

import numpy as np

from lockstep_common.formats.records import write_records
from lockstep_common.ocr.records import word_record
from tests.support.commands import run_command


def word(seed=0, width=24, stored=None, label=(1, 2)):
    pixels = np.random.default_rng(seed).integers(0, 256, (32, stored or width, 3), np.uint8)
    return word_record(pixels, width, label)


def write_words(folder, count=0, extra=()):
    folder.mkdir(exist_ok=True)
    words = [word(i, 20 + i % 3 * 4, label=[i, 30 + i, 61][: 1 + i % 3]) for i in range(count)]
    write_records(folder / "words.tfrecord", [*words, *extra])
    return folder


def train(path, words, folder, *flags):
    where = [f"--train_dir={words}", f"--checkpoint_basedir={folder}", "--batch_size=4"]
    return run_command(f"{path}.ocr.train", *where, *flags)
