"""`reid` as the shared machinery sees it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.locate import latest_checkpoint
from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.reid import naming, starting
from lockstep_common.reid.batches import training_set
from lockstep_common.reid.image_sets import ImageSet
from lockstep_common.reid.scopes import LOGITS_KERNEL, SIG_KERNEL
from lockstep_common.reid.settings import FEATURES, HD_SIZE, RESNET, Settings
from lockstep_common.reid.starting import find_warm_start
from lockstep_common.runs.program import Program, Sample, Start
from lockstep_common.tensors import Feed, Layout, TensorInfo

_TELLTALES = (
    "resnet_v1_50/conv1/weights",
    "resnet_v1_50/block4/unit_3/bottleneck_v1/conv3/weights",
)
_CLUSTER_FLAGS = {"master": "", "task": 0, "worker_replicas": 1, "num_ps_tasks": 0}


class Reid(Program[Settings]):
    name = "reid"
    settings_class = Settings
    run_folder_flag = "train_dir"
    data_flag = "dataset_dir"
    checkpoints_kept = 1
    gradient_tolerance = 5e-2
    telltales = _TELLTALES

    def settings_from_layout(self, layout: Layout) -> dict[str, Any]:
        facts: dict[str, Any] = {} if SIG_KERNEL in layout else {"model_name": RESNET}
        if LOGITS_KERNEL in layout:
            facts["num_classes"] = layout[LOGITS_KERNEL].shape[-1]
        return facts

    def settings_for(self, settings: Settings, checkpoint: StoredCheckpoint) -> Settings:
        """Completes the settings from a checkpoint.

        A recorded image size is only a default: the backbone takes any, and `sig` several.
        """
        self.check_owns(checkpoint)
        facts = self.settings_from_layout(checkpoint.layout)
        if checkpoint.record and "model_name" in checkpoint.record.settings:
            facts["model_name"] = checkpoint.record.settings["model_name"]
        return starting.completed_from(checkpoint, settings.adopt(facts, str(checkpoint.prefix)))

    def guess_position(
        self, checkpoint: StoredCheckpoint, settings: Settings
    ) -> tuple[Position, str]:
        if "global_step" in checkpoint:
            return Position(int(checkpoint["global_step"])), "its global_step says so"
        if named := re.search(r"-(\d+)$", checkpoint.prefix.name):
            return Position(int(named[1]) + 1), "its file name gives the last step, counted from 0"
        return Position(), "it stores no step, and its file name gives none"

    def counters_at(self, position: Position, settings: Settings) -> dict[str, float]:
        return {"global_step": position.step}

    def checkpoint_name(self, position: Position, settings: Settings) -> str:
        return naming.checkpoint_name(position.step)

    def checkpoint_to_use(self, settings: Settings) -> str | Path:
        if not settings.checkpoint and latest_checkpoint(Path(settings.train_dir)):
            return settings.train_dir  # It names a run's own folder.
        return super().checkpoint_to_use(settings)

    def feed_layout(self, settings: Settings) -> Layout:
        noise = ["dropout"] * settings.has_sig + [f"sample/{i}" for i in range(settings.draws)]
        return {
            "images": TensorInfo((None, *settings.image_size, 3)),
            "labels": TensorInfo((None,), "int32"),
            **{name: TensorInfo((None, FEATURES)) for name in noise},
        }

    def check_feed(self, feed: Feed, settings: Settings, origin: str) -> None:
        classes = settings.known("num_classes")
        if feed["labels"].min() < 0 or feed["labels"].max() >= classes:
            raise InputError(f"{origin}: labels must be from 0 to {classes - 1}.")
        if "dropout" in feed and not np.isin(feed["dropout"], (0, 1)).all():
            raise InputError(f"{origin}: dropout must be a mask of 0 and 1.")

    def settings_with_data(self, settings: Settings) -> Settings:
        images = training_set(settings)
        classes = images.num_classes - settings.labels_offset
        if classes < 1:
            raise InputError(
                f"{images.path} has {images.num_classes} classes, so "
                f"--labels_offset={settings.labels_offset} leaves none. Lower it."
            )
        if outside := np.count_nonzero((images.labels < 0) | (images.labels >= classes)):
            console.warn(
                f"{images.path}: {outside} labels lie outside 0 to {classes - 1}, so their images "
                "belong to no class. Number the labels from 0, and check --labels_offset."
            )
        settings.decay_steps(len(images))
        facts = {"num_classes": classes, **self._size_of(images, settings)}
        return settings.adopt(facts, str(images.path)).updated(num_samples=len(images))

    def find_bad_data(self, settings: Settings) -> None:
        for _ in training_set(settings).in_order(settings.batch_size):
            pass

    def sample(self, folder: Path) -> Sample:
        flags = {"dataset_dir": folder, "imagenet_pretrain": False, "log_every_n_steps": 10}
        return Sample(flags, steps=30)

    def run_folder(self, settings: Settings) -> Path:
        settings.require("train_dir")
        return Path(naming.run_folder(settings))

    def start(self, settings: Settings, open_checkpoint: Opener) -> Start[Settings]:
        for name, default in _CLUSTER_FLAGS.items():
            if getattr(settings, name) != default:
                raise InputError(
                    f"--{name} asks for a parameter-server cluster, which neither path runs. "
                    "Drop it; --num_clones trains on several devices of one machine."
                )
        settings = self.settings_with_data(settings)
        # The folder's name depends on the network, so that is settled first.
        if settings.checkpoint:
            settings = self.settings_for(settings, open_checkpoint(settings.checkpoint))
        return super().start(settings.updated(model_name=settings.model_name), open_checkpoint)

    def first_start(
        self, settings: Settings, chosen: StoredCheckpoint | None, open_checkpoint: Opener
    ) -> Start[Settings]:
        if chosen is not None:
            return self.start_from(settings, chosen)
        warm = find_warm_start(settings, open_checkpoint)
        if warm is None:
            return Start(settings)
        self.check_owns(warm.checkpoint)
        source = str(warm.checkpoint.prefix.resolve())
        return Start(settings, warm.checkpoint, source=source, warm=warm.loads)

    def _size_of(self, images: ImageSet, settings: Settings) -> dict[str, int]:
        """Returns the input size that the set dictates, because training does not resize."""
        height, width = images.image_size
        if not settings.hd_data:
            return {"train_image_height": height, "train_image_width": width}
        if images.image_size != HD_SIZE:
            raise InputError(
                f"{images.path} holds {height}×{width} images, but --hd_data means 400×200. "
                "Write it again with `lockstep prepare reid --hd_data`."
            )
        return {}


PROGRAM = Reid()
