"""`arcface` as the shared machinery sees it."""

import re
from pathlib import Path
from typing import Any

from lockstep_common import console
from lockstep_common.arcface import records
from lockstep_common.arcface.settings import IMAGE_SIZE, Settings
from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.roles import owner_of, role_of
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.runs.program import Program, Sample, Start
from lockstep_common.tensors import Feed, Layout, TensorInfo

HEAD = "arcface_loss/embedding_weights"


class ArcFace(Program[Settings]):
    name = "arcface"
    settings_class = Settings
    run_folder_flag = "ckpt_save_dir"
    data_flag = "tfrecords"
    checkpoints_kept = 3
    legacy_entry = "train:train"
    gradient_tolerance = 5e-2
    telltales = ("conv1_1/3x3_s1/kernel", "fbn/gamma")

    def settings_from_layout(self, layout: Layout) -> dict[str, Any]:
        shape = layout[HEAD].shape if HEAD in layout else ()
        return {"num_classes": shape[1]} if len(shape) == 2 else {}

    def may_lack(self, name: str) -> bool:
        return owner_of(name) == HEAD

    def guess_position(
        self, checkpoint: StoredCheckpoint, settings: Settings
    ) -> tuple[Position, str]:
        if "global_step" in checkpoint:
            step, how = int(checkpoint["global_step"]) // 2, "half of its global_step"
        elif named := re.search(r"iter_(\d+)", checkpoint.prefix.name):
            step, how = int(named[1]), "the number in its file name"
        else:
            step, how = 0, "it stores no count"
        return Position(step), f"{how}; epochs count from 0"

    def counters_at(self, position: Position, settings: Settings) -> dict[str, float]:
        return {"global_step": position.step * settings.global_steps_per_batch}

    def checkpoint_name(self, position: Position, settings: Settings) -> str:
        return f"Face_vox_iter_{position.step}.ckpt"

    def open_network(self, settings: Settings, open_checkpoint: Opener) -> StoredCheckpoint:
        """Opens the checkpoint to embed faces with. It need not have a head."""
        if not (settings.checkpoint or settings.ckpt_save_dir):
            settings.require("checkpoint")
        checkpoint = open_checkpoint(self.checkpoint_to_use(settings))
        self.check_owns(checkpoint)
        return checkpoint

    def feed_layout(self, settings: Settings) -> Layout:
        return {
            "images": TensorInfo((None, IMAGE_SIZE, IMAGE_SIZE, 3)),
            "labels": TensorInfo((None,), "int64"),
        }

    def check_feed(self, feed: Feed, settings: Settings, origin: str) -> None:
        if feed["labels"].min() < 0 or feed["labels"].max() >= settings.num_classes:
            raise InputError(f"{origin}: labels must be from 0 to {settings.num_classes - 1}.")

    def settings_with_data(self, settings: Settings) -> Settings:
        settings.require("tfrecords")
        return records.with_classes_of_records(settings)

    def find_bad_data(self, settings: Settings) -> None:
        records.find_bad_record(settings)

    def sample(self, folder: Path) -> Sample:
        flags = {"tfrecords": folder / records.RECORD_FILE, "batch_size": 4}
        return Sample(flags | {"lr": (2e-4,) * 4, "zero_init_residual": True}, steps=4)

    def first_start(
        self, settings: Settings, chosen: StoredCheckpoint | None, open_checkpoint: Opener
    ) -> Start[Settings]:
        if chosen is None:
            if settings.warm_start:
                raise InputError("--warm_start needs the --checkpoint to take the network from.")
            return super().first_start(settings, chosen, open_checkpoint)
        self.check_owns(chosen)
        settings = self.settings_with_data(settings)
        reason = self._why_not_continue(settings, chosen)
        if reason is None:
            return self.start_from(settings, chosen)
        console.notice(
            f"Warm start from {chosen.prefix}, because {reason}. The head, the optimizer and the "
            "step start afresh."
        )
        return Start(settings, chosen, source=str(chosen.prefix.resolve()), warm=_is_network)

    def _why_not_continue(self, settings: Settings, checkpoint: StoredCheckpoint) -> str | None:
        classes = self.settings_from_layout(checkpoint.layout).get("num_classes")
        if classes is None:
            return "it has no head"
        if settings.is_given("num_classes") and classes != settings.num_classes:
            return f"it has {classes} classes and this run has {settings.num_classes}"
        return "--warm_start was given" if settings.warm_start else None


def _is_network(name: str) -> bool:
    return role_of(name).is_model and name != HEAD


PROGRAM = ArcFace()
