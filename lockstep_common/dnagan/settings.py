"""The flags of `dnagan`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError, suggestion
from lockstep_common.runs import settings

CODE_CHANNELS = 512
CODE_STRIDE = 8
"""Pixels along each side of the image for each position of the code."""

_TARGET_COUNTS = {"swap": 1, "interpolation": 1, "interpolation2": 2, "matrix": 4}
_FORMATS = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(settings.Settings):
    QUIRKS: ClassVar[Mapping[str, str]] = {
        "labels": "Give the critic each image's own labels instead of the next batch's.",
        "double_update": "Apply each of the critic's RMSProp updates once instead of twice.",
        "weight_decay": "Apply --weight_decay to the generator's kernels.",
    }

    attributes: tuple[str, ...] = flag(
        (), "The attributes to learn, in the order of their pieces of the code.", model=True
    )
    gpu: str = flag("", "The GPUs to use, as in CUDA_VISIBLE_DEVICES.")
    base_dir: str = flag(".", "Folder from which --data_dir, --test_dir and --exp_dir start.")
    data_dir: str = flag(
        "./datasets/celebA/", "Folder with list_attr_celeba.txt and align_5p_tfrecords/."
    )
    test_dir: str = flag("", "Such a folder to evaluate on. Empty: --data_dir.")
    exp_dir: str = flag("train_log", "Folder that training writes to and resumes from.")
    model_dir: str = flag("", "Folder of the checkpoints. Empty: model, in --exp_dir.")
    summary_dir: str = flag("", "Folder of the summaries. Empty: logs, in --exp_dir.")
    sample_img_dir: str = flag("", "Folder of the strips. Empty: sample_img, in --exp_dir.")
    g_lr: float = flag(5e-5, "The generator's initial rate.", minimum=0)
    d_lr: float = flag(5e-5, "The critic's initial rate.", minimum=0)
    decay_rate: float = flag(1.0, "Factor on both rates per --decay_step.", minimum=0, maximum=1)
    decay_step: int = flag(10000, "Iterations in which the rates decay once, smoothly.", minimum=1)
    batch_size: int = flag(64, "Images in a batch of each stream.", minimum=1)
    height: int = flag(64, "Height that images are resized to.", minimum=CODE_STRIDE, model=True)
    width: int = flag(64, "Width that images are resized to.", minimum=CODE_STRIDE, model=True)
    num_threads: int = flag(10, "Records parsed at once.", minimum=1)
    shuffle: bool = flag(True, "Shuffle the streams.")
    buffer_size: int = flag(640, "Records in each stream's shuffle buffer.", minimum=1)
    max_iter: int = flag(200000, "Iterations to train, counting the checkpoint's too.", minimum=0)
    weight_decay: float = flag(
        5e-5, "Penalty on each generator kernel's mean(W²) / 2, with --fix=weight_decay.", minimum=0
    )
    second_ratio: float = flag(
        0.25, "Share of the code for each attribute.", minimum=0, maximum=1, model=True
    )
    burst_steps: int = flag(100, "Critic steps in an iteration with a burst.", minimum=1)
    burst_interval: int = flag(500, "Iterations between bursts, from iteration 0.", minimum=1)
    summary_interval: int = flag(20, "Iterations between summaries.", minimum=1)
    checkpoint_interval: int = flag(500, "Iterations between checkpoints and strips.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.attributes:
            if self.attributes.count(name) > 1:
                raise InputError(f"--attributes lists {name} more than once. List each once.")
        for name, size in (("height", self.height), ("width", self.width)):
            if size % CODE_STRIDE:
                raise InputError(f"--{name} must be a multiple of {CODE_STRIDE}, not {size}.")
        if self.piece_channels == 0:
            raise InputError(
                f"--second_ratio={self.second_ratio} gives an attribute none of the code's "
                f"{CODE_CHANNELS} channels. Raise it."
            )
        if len(self.attributes) > (pieces := CODE_CHANNELS // self.piece_channels):
            raise InputError(
                f"There are {len(self.attributes)} attributes, but with --second_ratio="
                f"{self.second_ratio} the code has room for {pieces}. Lower it, or name fewer."
            )

    @property
    def piece_channels(self) -> int:
        return int(CODE_CHANNELS * self.second_ratio)

    @property
    def nhwc(self) -> list[int]:
        return [self.batch_size, self.height, self.width, 3]

    @property
    def data_folder(self) -> Path:
        return Path(self.base_dir, self.data_dir)

    @property
    def test_folder(self) -> Path:
        return Path(self.base_dir, self.test_dir or self.data_dir)

    @property
    def exp_folder(self) -> Path:
        return Path(self.base_dir, self.exp_dir)

    @property
    def model_folder(self) -> Path:
        return Path(self.model_dir or self.exp_folder / "model")

    @property
    def summary_folder(self) -> Path:
        return Path(self.summary_dir or self.exp_folder / "logs")

    @property
    def strip_folder(self) -> Path:
        return Path(self.sample_img_dir or self.exp_folder / "sample_img")

    def critic_steps(self, iteration: int) -> int:
        return self.burst_steps if iteration % self.burst_interval == 0 else 1

    def rates(self, iteration: int) -> dict[str, float]:
        """Returns `g_lr` and `d_lr` at this iteration."""
        initial = {"g_lr": self.g_lr, "d_lr": self.d_lr}
        return {
            name: decayed(rate, self.decay_rate, self.decay_step, iteration)
            for name, rate in initial.items()
        }

    def select_gpus(self) -> None:
        """Applies `--gpu`, which works only before TensorFlow first looks for devices."""
        if self.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu


@dataclasses.dataclass(frozen=True, kw_only=True)
class EditOptions(Options):
    """What predict does. The original's script for it was `test.py`."""

    mode: str = flag("swap", "How to edit.", choices=tuple(_TARGET_COUNTS))
    swap_list: tuple[str, ...] = flag(
        (), "Attributes to move, by name or by index from 0. interpolation2 takes two."
    )
    input: str = flag("", "The face to edit, aligned like the training data.")
    target: str = flag("", "The face that gives the attribute, for swap and interpolation.")
    targets: tuple[str, ...] = flag((), "Two such faces for interpolation2, or four for matrix.")
    num: int = flag(2, "Frames of an interpolation.", minimum=1, maximum=200)
    size: tuple[int, ...] = flag((3, 3), "Rows and columns of a grid.", minimum=2, maximum=50)
    output: str = flag("", "Picture to write. Empty: the mode's name with .jpg.")
    force: bool = flag(False, "Replace that file although Lockstep did not write it.")

    @property
    def target_files(self) -> list[Path]:
        return [Path(name) for name in (self.target, *self.targets) if name]

    @property
    def output_file(self) -> Path:
        return Path(self.output or f"{self.mode}.jpg")

    def check(self) -> None:
        """Raises for any fault that shows without loading the model."""
        self.require("input", "swap_list")
        wanted, given = _TARGET_COUNTS[self.mode], len(self.target_files)
        if given != wanted:
            needed = "one --target" if wanted == 1 else f"{wanted} --targets"
            raise InputError(f"--mode={self.mode} takes {needed}, not {given}.")
        if self.mode == "interpolation2" and len(self.swap_list) != 2:
            raise InputError("--mode=interpolation2 takes two attributes in --swap_list.")
        if len(self.size) != 2:
            raise InputError("--size takes rows and columns, as in --size=3,3.")
        output = self.output_file
        if output.suffix.lower() not in _FORMATS:
            raise InputError(f"Cannot write {output}. End --output in {', '.join(_FORMATS)}.")

    def pieces(self, attributes: Sequence[str]) -> list[int]:
        """Returns the indices that `swap_list` means."""
        known = {str(i): i for i in range(len(attributes))} | {
            n: i for i, n in enumerate(attributes)
        }
        for entry in self.swap_list:
            if entry not in known:
                choices = ", ".join(f"{index} ({name})" for index, name in enumerate(attributes))
                raise InputError(
                    f"--swap_list: the model has no attribute {entry!r}. Choose from {choices}."
                    + suggestion(entry, attributes)
                )
        indices = [known[entry] for entry in self.swap_list]
        if len(set(indices)) < len(indices):
            raise InputError("--swap_list names an attribute more than once. Name each once.")
        return indices


def decayed(
    init_lr: float = Settings.g_lr,
    decay_rate: float = Settings.decay_rate,
    decay_step: int = Settings.decay_step,
    epoch: int = 0,
) -> float:
    """Returns the learning rate. What the original calls `epoch` is the iteration."""
    return init_lr * decay_rate ** (epoch / decay_step)


def unnamed_attributes(count: int) -> tuple[str, ...]:
    """Makes up names for attributes, which a TF1 checkpoint does not store."""
    return tuple(f"unnamed_{index}" for index in range(count))


def are_unnamed(attributes: Sequence[str]) -> bool:
    return tuple(attributes) == unnamed_attributes(len(attributes))
