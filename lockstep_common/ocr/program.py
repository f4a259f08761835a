"""`ocr` as the shared machinery sees it."""

import re
from pathlib import Path

import numpy as np

from lockstep_common.checkpoints.record import Position, steps_from_powers
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.ocr import records
from lockstep_common.ocr.settings import HEIGHT, Settings
from lockstep_common.runs.program import Program, Sample
from lockstep_common.tensors import Feed, Layout, TensorInfo

_FIRST_KERNEL, _LAST_KERNEL = "block1/conv1_1/kernel", "block5/conv5_3/kernel"


class Ocr(Program[Settings]):
    name = "ocr"
    settings_class = Settings
    run_folder_flag = "checkpoint_basedir"
    data_flag = "train_dir"
    final_checkpoint = "checkpoint-final.ckpt"
    checkpoints_kept = 5

    telltales = (_FIRST_KERNEL, _LAST_KERNEL)

    def settings_for(self, settings: Settings, checkpoint: StoredCheckpoint) -> Settings:
        settings = super().settings_for(settings, checkpoint)
        shape = checkpoint.layout[_LAST_KERNEL].shape
        if shape[:2] == (1, 7) and (classes := shape[-1] or 0) != settings.num_classes:
            raise InputError(
                f"{checkpoint.prefix} reads {classes - 1} characters, but the alphabet has "
                f"{len(settings.alphabet)}. Pass the --alphabet that it was trained with."
            )
        return settings

    def guess_position(
        self, checkpoint: StoredCheckpoint, settings: Settings
    ) -> tuple[Position, str]:
        step = steps_from_powers(checkpoint)
        how = "counted from Adam's powers" if step is not None else "it stores no count"
        if named := re.search(r"(\d+)epochs", checkpoint.prefix.name):
            epoch = int(named[1])
            return Position(step or 0, epoch), f"{how}; its file name gives epoch {epoch}"
        return Position(step or 0), f"{how}; its file name gives no epoch, so epochs count from 0"

    def checkpoint_name(self, position: Position, settings: Settings) -> str:
        return f"checkpoint-{position.step}steps.ckpt"

    def checkpoint_to_use(self, settings: Settings) -> str | Path:
        if settings.is_given("checkpoint_basedir") and not settings.is_given("checkpoint"):
            return self.run_folder(settings)
        return super().checkpoint_to_use(settings)

    def feed_layout(self, settings: Settings) -> Layout:
        return {
            "images": TensorInfo((None, HEIGHT, None, 3)),
            "width": TensorInfo((None,), "int32"),
            "labels": TensorInfo((None, None), "int32"),
        }

    def check_feed(self, feed: Feed, settings: Settings, origin: str) -> None:
        labels, stored = feed["labels"], feed["images"].shape[2]
        if np.any((feed["width"] < 1) | (feed["width"] > stored)):
            raise InputError(f"{origin}: width must be from 1 to the images' width, {stored}.")
        if labels.size == 0 or np.any(labels[:, 0] < 0) or labels.max() >= len(settings.alphabet):
            raise InputError(
                f"{origin}: each row of labels needs classes from 0 to "
                f"{len(settings.alphabet) - 1}, padded on the right with -1."
            )

    def settings_with_data(self, settings: Settings) -> Settings:
        settings.require("train_dir")
        return records.with_alphabet_of(settings.train_dir, settings)

    def find_bad_data(self, settings: Settings) -> None:
        records.find_bad_record(settings.train_dir, settings.alphabet)

    def sample(self, folder: Path) -> Sample:
        flags = {"train_dir": folder / "train", "test_dir": folder / "test", "batch_size": 16}
        return Sample(flags | {"learning_rate": 5e-5}, steps=160)


PROGRAM = Ocr()
