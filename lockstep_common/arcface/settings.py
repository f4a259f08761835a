"""The flags of `arcface`."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError
from lockstep_common.runs import settings
from lockstep_common.runs.settings import SkipOptions

IMAGE_SIZE = 112
EMBEDDING_SIZE = 512
SHUFFLE_BUFFER = 10_000
SCHEDULE_BATCH_SIZE = 512
"""The batch size that the schedule's boundaries were written for."""
_BOUNDARIES = (40_000, 60_000, 80_000)

RESIZE_HELP = "Crop and scale other sizes to 112×112 instead of refusing them. It does not align."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(settings.Settings):
    QUIRKS: ClassVar[Mapping[str, str]] = {
        "step_count": "Raise global_step by 1 a batch, not 2, so that the rate drops as written.",
    }
    TF2_ONLY: ClassVar[tuple[str, ...]] = (*settings.Settings.TF2_ONLY, "class_sample_rate")

    tfrecords: str = flag("", "TFRecord file of faces to train on, or a folder of such files.")
    ckpt_save_dir: str = flag("", "Folder that training writes to and resumes from.")
    batch_size: int = flag(64, "Images in a batch.", minimum=1)
    num_classes: int = flag(
        85742,
        "Identities in the training data. Prepared records and checkpoints store it.",
        minimum=1,
        model=True,
    )
    lr: tuple[float, ...] = flag(
        (0.001, 0.0005, 0.0003, 0.0001), "The four rates of the schedule.", minimum=0
    )
    epoch: int = flag(10000, "Epochs to train, counting the checkpoint's too.", minimum=0)
    checkpoint_interval: int = flag(100, "Batches between log lines and checkpoints.", minimum=1)
    zero_init_residual: bool = flag(
        False, "Start each unit's last gamma at 0, not at 1, so that a short run learns."
    )
    class_sample_rate: float = flag(
        1.0, "Share of the classes that a step scores, beside the batch's (tf2 only).", maximum=1
    )
    warm_start: bool = flag(
        False, "Take only the network from --checkpoint, even if its head would fit."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.class_sample_rate > 0:
            raise InputError(f"--class_sample_rate must be above 0, not {self.class_sample_rate}.")
        if len(self.lr) != len(_BOUNDARIES) + 1:
            raise InputError(
                f"--lr takes four rates, not {len(self.lr)}, as in --lr=0.001,0.0005,0.0003,0.0001."
            )

    @property
    def rate_boundaries(self) -> list[int]:
        """Returns the last `global_step` of each rate but the last."""
        return [SCHEDULE_BATCH_SIZE // self.batch_size * boundary for boundary in _BOUNDARIES]

    @property
    def global_steps_per_batch(self) -> int:
        return 1 if self.fixes("step_count") else 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationOptions(SkipOptions):
    datasets: str = flag("", "An InsightFace .bin file, or a list of image pairs.")
    dataset_name: str = flag("", "The name in the report. Default: the file's.")
    ckpt_restore_dir: str = flag("", "The original's name for --checkpoint.")
    images: str = flag("", "Folder that a list's paths start from. Default: the list's own.")
    resize: bool = flag(False, RESIZE_HELP)
    batch_statistics: bool = flag(False, "Normalise by the batch, as the original did.")
    roc: str | None = flag(None, "The ROC plot's file, or empty for none. Default: NAME_roc.png.")
    force: bool = flag(False, "Replace that file although Lockstep did not write it.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictionOptions(SkipOptions):
    output: str = flag("", "An .npz file to write the paths and their embeddings to.")
    force: bool = flag(False, "Replace that file if it is already there.")
    resize: bool = flag(False, RESIZE_HELP)
    threshold: float | None = flag(
        None, "Squared distance below which two faces are one person, from evaluate.", minimum=0
    )
