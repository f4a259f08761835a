"""The training log, which goes to stdout and to a file."""

import sys
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from lockstep_common import console


class Tee:
    """Writes to several files at once, and flushes so that a crash loses no line."""

    def __init__(self, *files: TextIO) -> None:
        self.files = files

    def write(self, text: str) -> None:
        for file in self.files:
            file.write(text)
        self.flush()

    def flush(self) -> None:
        for file in self.files:
            file.flush()


def say_and_log(log_prefix: str, text: str) -> None:
    path = Path(f"{log_prefix}train.log")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a", encoding="utf-8") as file, tqdm.external_write_mode():
        Tee(sys.stdout, file).write("\n".join(map(console.printable, text.split("\n"))) + "\n")
