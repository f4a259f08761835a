"""The flags of `reid`, and the defaults of its three stages."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from lockstep_common.cli.options import flag, spell
from lockstep_common.errors import InputError, suggestion
from lockstep_common.runs import settings
from lockstep_common.runs.settings import SkipOptions

RESNET = "resnet_v1_50"
BASELINE = "resnet_v1_distributions_baseline_50"
DISTRIBUTION_NET = "resnet_v1_distributions_50"
MODELS = (RESNET, BASELINE, DISTRIBUTION_NET)

FEATURES = 2048
KEEP_PROBABILITY = 0.5
OUTPUT_STRIDE = 32
HD_SIZE = (400, 200)

_FINE_TUNING = {
    "learning_rate": 5e-5,
    "resume_train": True,
    "trainable_scopes": (
        "resnet_v1_50/Distributions",
        "resnet_v1_50/logits",
        "resnet_v1_50/block4/",
    ),
    "checkpoint_exclude_scopes": ("Distributions",),
}
_NO_DRAWS = {"sampled_ce_loss_weight": 0.0, "sample_number": 0}
STAGES: Mapping[str, Mapping[str, Any]] = {
    RESNET: {
        "max_number_of_steps": 60200,
        "learning_rate": 3.5e-4,
        "resume_train": False,
        "trainable_scopes": (),
        "checkpoint_exclude_scopes": ("logits", "concat_comb", "fusion", "Distributions"),
        **_NO_DRAWS,
    },
    BASELINE: {"max_number_of_steps": 20200, **_FINE_TUNING, **_NO_DRAWS},
    DISTRIBUTION_NET: {
        "max_number_of_steps": 60200,
        **_FINE_TUNING,
        "sampled_ce_loss_weight": 0.1,
        "sample_number": 1,
    },
}

_NO_EFFECT = "Accepted as in the original, where it had no effect."
_ONE_MACHINE = "For a parameter-server cluster; only the default is supported."


def _by_stage(name: str, help: str, minimum: float | None = None) -> Any:
    defaults = "; ".join(spell(STAGES[model][name]) or "empty" for model in MODELS)
    return flag(None, f"{help} Default for each --model_name: {defaults}.", minimum=minimum)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(settings.Settings):
    QUIRKS: ClassVar[Mapping[str, str]] = {
        "frozen_batch_norm": "Run batch norm outside --trainable_scopes in inference mode.",
    }

    model_name: str = flag(RESNET, f"The network and stage: {', '.join(MODELS)}.", model=True)
    max_number_of_steps: int = _by_stage("max_number_of_steps", "The last step, from 0.", 0)
    learning_rate: float = _by_stage("learning_rate", "Adam's first rate.", 0)
    resume_train: bool = _by_stage("resume_train", "Warm-start from --checkpoint_path2.")
    trainable_scopes: tuple[str, ...] = _by_stage(
        "trainable_scopes", "Patterns for the start of the TF1 names to train; empty means all."
    )
    checkpoint_exclude_scopes: tuple[str, ...] = _by_stage(
        "checkpoint_exclude_scopes", "Scopes under --model_scope that a warm start leaves out."
    )
    sampled_ce_loss_weight: float = _by_stage(
        "sampled_ce_loss_weight", "Weight of each draw's loss (DistributionNet only).", 0
    )
    sample_number: int = _by_stage("sample_number", "Draws a step (DistributionNet only).", 0)

    dataset_name: str = flag("Market", "The data's name in folder and log names.")
    dataset_dir: str = flag("./Market/", "Folder of the .h5 image sets.")
    set: str = flag("bounding_box_train", "The set to train on, without .h5.")
    hd_data: bool = flag(False, "Use the sets <set>_hd.h5, at 400×200.", model=True)
    train_image_height: int = flag(256, "The network's input height.", minimum=1, model=True)
    train_image_width: int = flag(128, "The network's input width.", minimum=1, model=True)
    batch_size: int = flag(32, "Images in a batch, for each clone.", minimum=1)
    rand_erase: bool = flag(False, "Cover a part of every other image with noise.")
    labels_offset: int = flag(0, "Subtracted from the set's class count.")
    num_classes: int | None = flag(
        None, "Outputs of the logits layer. The set or checkpoint gives it.", minimum=1, model=True
    )
    num_samples: int | None = flag(None, "Images in an epoch. The set gives it.", minimum=1)

    train_dir: str = flag("./result", "Folder that holds each run's folder, and logs/.")
    sub_dir: str = flag("", "Start of the run folder's name; empty means the model's name.")
    target: str = flag("market", "A label in the run folder's name.")
    standard: bool = flag(False, "Add _standard to the run folder's name.")
    log_every_n_steps: int = flag(100, "Steps between log lines.", minimum=1)
    model_snapshot_steps: int = flag(10000, "Steps between checkpoints.", minimum=1)

    imagenet_pretrain: bool = flag(
        True, "Default --checkpoint_path to ./pretrained_model/resnet_v1_50.ckpt."
    )
    checkpoint_path: str | None = flag(None, "Checkpoint to warm-start from.")
    checkpoint_path2: str | None = flag(None, "The earlier stage's checkpoint or folder.")
    model_scope: str = flag("", "Scope above the excluded ones; empty means resnet_v1_50.")
    ignore_missing_vars: bool = flag(False, "Warm-start even if variables are missing.")

    use_clf: bool = flag(True, "Train on the cross-entropy terms.")
    boot_weight: float = flag(1.0, "Weight of the main cross-entropy.", minimum=0)
    label_smoothing: float = flag(0.1, "Share of a label spread evenly.", minimum=0, maximum=1)
    entropy_loss: bool = flag(False, "Keep the features' uncertainty from collapsing.")
    weight_decay: float = flag(1e-4, "Penalty on each kernel's sum(w²) / 2.", minimum=0)
    optimizer: str = flag("adam", "The optimizer.", choices=("adam",))
    adam_beta1: float = flag(0.9, "Decay of Adam's mean.", minimum=0, maximum=1)
    adam_beta2: float = flag(0.999, "Decay of Adam's mean square.", minimum=0, maximum=1)
    opt_epsilon: float = flag(1e-5, "Adam's epsilon.", minimum=0)
    learning_rate_decay_type: str = flag("exponential", "The schedule.", choices=("exponential",))
    learning_rate_decay_factor: float = flag(
        0.95, "The factor of each learning-rate decay.", minimum=0
    )
    num_epochs_per_decay: float = flag(2.0, "Epochs between learning-rate decays.", minimum=0)
    moving_average_decay: float | None = flag(
        None, "Keep averaged weights in training; use them elsewhere.", minimum=0, maximum=1
    )

    aug_mode: int = flag(3, "Must be 3: mirroring, without a resize.")
    test_mode: int = flag(1, "Must be 1: a bilinear resize.")
    preprocessing_name: str | None = flag(None, "All are the same.", choices=MODELS)

    num_clones: int = flag(1, "Devices that each take a batch.", minimum=1)
    clone_on_cpu: bool = flag(False, "Place legacy_tf1's clones on the CPU.")
    log_device_placement: bool = flag(False, "Log the device of each op.")
    sync_replicas: bool = flag(False, "Divide the steps between decays by --replicas_to_aggregate.")
    replicas_to_aggregate: int = flag(1, "See --sync_replicas.", minimum=1)
    master: str = flag("", _ONE_MACHINE)
    task: int = flag(0, _ONE_MACHINE)
    worker_replicas: int = flag(1, _ONE_MACHINE)
    num_ps_tasks: int = flag(0, _ONE_MACHINE)

    end_learning_rate: float | None = flag(None, _NO_EFFECT)
    num_readers: int | None = flag(None, _NO_EFFECT)
    num_preprocessing_threads: int | None = flag(None, _NO_EFFECT)
    source: str | None = flag(None, _NO_EFFECT)
    split_num: int | None = flag(None, _NO_EFFECT)
    cam_num: int | None = flag(None, _NO_EFFECT)
    batch_k: int | None = flag(None, _NO_EFFECT)
    shuffle_order: str | None = flag(None, _NO_EFFECT)
    summary_snapshot_steps: int | None = flag(None, _NO_EFFECT)

    # Remembered so that these follow when a checkpoint changes `model_name`.
    from_stage: Mapping[str, Any] = dataclasses.field(
        default_factory=dict, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_model_name(self.model_name)
        self._take_stage_defaults()
        for name, only in (("aug_mode", 3), ("test_mode", 1)):
            if getattr(self, name) != only:
                raise InputError(f"--{name} must be {only}: the original had no other. Drop it.")
        if self.entropy_loss and not self.has_sig:
            raise InputError(
                f"--entropy_loss needs a network with an uncertainty, and {RESNET} has none. "
                f"Drop it, or pass --model_name={DISTRIBUTION_NET}."
            )

    def is_given(self, name: str) -> bool:
        return name not in self.from_stage and super().is_given(name)

    def distribution(self) -> tuple[str, int]:
        if self.num_clones > 1 and self.strategy == "default":
            return "mirrored", self.num_clones
        return super().distribution()

    @property
    def has_sig(self) -> bool:
        return self.model_name != RESNET

    @property
    def draws(self) -> int:
        return self.sample_number if self.model_name == DISTRIBUTION_NET else 0

    @property
    def image_size(self) -> tuple[int, int]:
        return HD_SIZE if self.hd_data else (self.train_image_height, self.train_image_width)

    @property
    def last_map_size(self) -> tuple[int, int]:
        """Returns the size of the backbone's output, which the `sig` kernel covers whole."""
        height, width = self.image_size
        return math.ceil(height / OUTPUT_STRIDE), math.ceil(width / OUTPUT_STRIDE)

    @property
    def images_per_step(self) -> int:
        return self.batch_size * self.num_clones

    @property
    def total_steps(self) -> int:
        """Counts the steps, which run from 0 to `max_number_of_steps` inclusive."""
        return self.max_number_of_steps + 1

    def known(self, name: str) -> int:
        """Returns `num_classes` or `num_samples`, which a set or a checkpoint must have
        supplied.
        """
        self.require(name)
        return int(getattr(self, name))

    def decay_steps(self, num_samples: int) -> int:
        steps = int((num_samples // self.batch_size) * self.num_epochs_per_decay)
        replicas = self.replicas_to_aggregate if self.sync_replicas else 1
        if steps // replicas == 0:
            shared = f", shared by {replicas} replicas" if replicas > 1 else ""
            raise InputError(
                f"The learning rate would decay every 0 steps: {num_samples} images in batches of "
                f"{self.batch_size}, for {self.num_epochs_per_decay:g} epochs{shared}. "
                "Lower --batch_size or raise --num_epochs_per_decay."
            )
        return steps // replicas

    def _take_stage_defaults(self) -> None:
        taken = {}
        for name, default in STAGES[self.model_name].items():
            value = getattr(self, name)
            if value is None or (name not in self.given and value == self.from_stage.get(name)):
                value = taken[name] = default
            if isinstance(value, tuple):
                value = tuple(scope.strip() for scope in value if scope.strip())
            object.__setattr__(self, name, value)
        object.__setattr__(self, "from_stage", taken)


def _check_model_name(name: str) -> None:
    if name in MODELS:
        return
    is_v2 = "resnet_v2" in name
    cause = "the original listed resnet_v2 but had no network for it" if is_v2 else "no such model"
    raise InputError(
        f"--model_name={name}: {cause}. Choose from {', '.join(MODELS)}."
        + ("" if is_v2 else suggestion(name, MODELS))
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RankingOptions(SkipOptions):
    output: str = flag("./ranking", "Folder to write the pictures to.")
    force: bool = flag(False, "Replace the pictures that are already there.")
    max_queries: int | None = flag(
        None, "Rank only this many, evenly spaced through the query set.", minimum=1
    )
    queries_per_picture: int = flag(8, "Rows in a picture.", minimum=1, maximum=200)
