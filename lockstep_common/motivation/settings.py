"""The flags of `motivation`, and the constants that the original had beside them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from lockstep_common.cli.options import flag
from lockstep_common.runs import settings
from lockstep_common.runs.settings import SkipOptions

HEADS = {"sc": "scene", "ac": "action", "mc": "motivation"}
"""Each head's prefix and what it classifies, in the order of their updates."""
INPUTS = {head: f"{subject}s" for head, subject in HEADS.items()}
"""The entry of a batch that holds each head's vectors."""
KEEP_PROBABILITY = 0.5
WEIGHT_DECAY = 0.005
RATE_DECAY = 0.98
TOP_K = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(settings.Settings):
    QUIRKS: ClassVar[Mapping[str, str]] = {
        "step_count": "Add 1 to global_step per batch and not 3, so the rate decays as written.",
        "logits": "Take the softmax of the values before the sigmoid.",
        "weight_decay": "Add the penalty on each head's matrices to its loss.",
    }

    max_steps: int = flag(
        40000, "Batches to train, counting the checkpoint's too. Sets the rate's decay.", minimum=0
    )
    batch_size: int = flag(16, "Examples in each tower's batch.", minimum=1)
    gpu_num: int = flag(1, "Towers, each on a device. Without GPUs, the CPU is split.", minimum=1)
    data_dir: str = flag(".", "Folder of skipthoughts.npz, clusters_100.npz and clusters_256.npz.")
    train_list: str = flag(
        "./list/train.list", "List to train on. If not given, the one under --data_dir comes first."
    )
    test_list: str = flag(
        "./list/test.list", "List to test on. If not given, the one under --data_dir comes first."
    )
    model_dir: str = flag(
        "./models/step1_models", "Folder that training writes to and resumes from."
    )
    summary_dir: str = flag(
        "./visual_logs/step1_visual_logs", "Folder for TensorBoard's train/ and test/."
    )
    learning_rate: float = flag(1e-4, "Adam's rate before it decays.", minimum=0)
    input_size: int = flag(
        4800, "Width of the vectors. The data and checkpoints set it.", minimum=1, model=True
    )
    fc1_size: int = flag(4096, "Width of each head's first layer.", minimum=1, model=True)
    fc2_size: int = flag(2048, "Width of each head's second layer.", minimum=1, model=True)
    sc_classes: int = flag(100, "Scene classes.", minimum=2, model=True)
    ac_classes: int = flag(100, "Action classes.", minimum=2, model=True)
    mc_classes: int = flag(256, "Motivation classes.", minimum=2, model=True)

    @property
    def classes(self) -> dict[str, int]:
        return {"sc": self.sc_classes, "ac": self.ac_classes, "mc": self.mc_classes}

    @property
    def hidden_sizes(self) -> dict[str, int]:
        return {"fc1": self.fc1_size, "fc2": self.fc2_size}

    @property
    def joined_batch_size(self) -> int:
        return self.batch_size * self.gpu_num

    @property
    def decay_steps(self) -> int:
        return max(1, self.max_steps // 50)

    @property
    def global_steps_per_batch(self) -> int:
        return 1 if self.fixes("step_count") else len(HEADS)

    def list_path(self, split: str) -> Path:
        """Returns the path of the `train` or `test` list, looking under `--data_dir` first."""
        name = f"{split}_list"
        self.require(name)
        path = Path(getattr(self, name))
        beside_data = Path(self.data_dir) / path
        return beside_data if not self.is_given(name) and beside_data.exists() else path

    def is_given(self, name: str) -> bool:
        # A list's row numbers mean nothing in sample data, so naming one chooses the folder too.
        return super().is_given(name) or (name == "data_dir" and super().is_given("train_list"))

    def distribution(self) -> tuple[str, int]:
        if self.gpu_num == 1 or (self.strategy == "default" and self.is_given("strategy")):
            return super().distribution()
        strategy = "mirrored" if self.strategy == "default" else self.strategy
        return strategy, self.replicas or self.gpu_num


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictOptions(SkipOptions):
    vectors: str = flag("", "Predict every row of this .npz (a, s, m) instead of --test_list.")
