"""`motivation` as the shared machinery sees it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.settings import HEADS, INPUTS, Settings
from lockstep_common.runs.program import Program, Sample, Start
from lockstep_common.tensors import Feed, Layout, TensorInfo

# The matrix and the axis that show each size.
_SIZES = {
    "input_size": ("sc_w1", 0),
    "fc1_size": ("sc_w1", 1),
    "fc2_size": ("sc_w2", 1),
    **{f"{head}_classes": (f"{head}_wout", 1) for head in HEADS},
}


class Motivation(Program[Settings]):
    name = "motivation"
    settings_class = Settings
    run_folder_flag = "model_dir"
    data_flag = "data_dir"
    checkpoints_kept = 5
    legacy_entry = "train_step1:run_training"
    gradient_tolerance = 1e-2

    def recognises(self, layout: Layout) -> bool:
        return any(f"var_name/{head}_w1" in layout for head in HEADS)

    def settings_from_layout(self, layout: Layout) -> dict[str, Any]:
        return {
            setting: info.shape[axis]
            for setting, (matrix, axis) in _SIZES.items()
            if (info := layout.get(f"var_name/{matrix}")) and len(info.shape) == 2
        }

    def guess_position(
        self, checkpoint: StoredCheckpoint, settings: Settings
    ) -> tuple[Position, str]:
        if "global_step" in checkpoint and checkpoint["global_step"].size == 1:
            count, source = checkpoint["global_step"].item(), "its global_step"
        elif named := re.search(r"-(\d+)$", checkpoint.prefix.name):
            count, source = int(named[1]), "the global_step in its file name"
        else:
            return Position(), "neither its tensors nor its file name give a step"
        if not 0 <= count < 2**63:
            raise InputError(f"{checkpoint.prefix}: {source} is {count}. Use another checkpoint.")
        return Position(int(count) // len(HEADS)), f"{source}, {int(count)}, rises by 3 a batch"

    def checkpoint_name(self, position: Position, settings: Settings) -> str:
        return f"model.ckpt-{position.step * settings.global_steps_per_batch}"

    def counters_at(self, position: Position, settings: Settings) -> dict[str, float]:
        # Only the original wrote checkpoints without it, so no --fix applies to these steps.
        return {"global_step": position.step * len(HEADS)}

    def feed_layout(self, settings: Settings) -> Layout:
        return {
            **{name: TensorInfo((None, settings.input_size)) for name in INPUTS.values()},
            **{f"{head}_labels": TensorInfo((None,), "int64") for head in HEADS},
            **{
                f"dropout/{head}_{layer}": TensorInfo((None, width))
                for head in HEADS
                for layer, width in settings.hidden_sizes.items()
            },
        }

    def check_feed(self, feed: Feed, settings: Settings, origin: str) -> None:
        for head, count in settings.classes.items():
            labels = feed[f"{head}_labels"]
            if (outside := np.flatnonzero((labels < 0) | (labels >= count))).size:
                raise InputError(
                    f"{origin}: {head}_labels[{outside[0]}] is {labels[outside[0]]}. "
                    f"Give classes from 0 to {count - 1}."
                )
        for name, value in feed.items():
            if name.startswith("dropout/") and not np.isin(value, (0, 1)).all():
                raise InputError(f"{origin}: {name} is not a mask. Give only 0 and 1.")
        if (rows := len(feed["sc_labels"])) % settings.gpu_num:
            raise InputError(
                f"{origin}: {rows} examples do not split evenly over --gpu_num={settings.gpu_num} "
                "towers. Give a multiple of it."
            )

    def settings_with_data(self, settings: Settings) -> Settings:
        settings, examples = open_split(settings, "train")
        if len(examples) < settings.joined_batch_size:
            raise InputError(
                f"{examples.source} lists {len(examples)} examples, but a batch draws "
                f"{settings.joined_batch_size} different ones. Lower --batch_size or --gpu_num."
            )
        return settings

    def start(self, settings: Settings, open_checkpoint: Opener) -> Start[Settings]:
        """Finds the start, and checks the test list before the first step too."""
        settings.require("summary_dir")
        start = super().start(settings, open_checkpoint)
        _, examples = open_split(start.settings, "test")
        if len(examples) < settings.gpu_num:
            raise InputError(
                f"{examples.source} has fewer examples than there are towers. Lower --gpu_num."
            )
        return start

    def sample(self, folder: Path) -> Sample:
        return Sample({"data_dir": folder, "summary_dir": folder / "visual_logs"}, steps=30)


PROGRAM = Motivation()
