"""The size at which each program is timed."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from converters.datasets.preparation import options_class, prepare
from lockstep_common.registry import program_named
from lockstep_common.runs.settings import Settings


@dataclasses.dataclass(frozen=True)
class Workload:
    flags: Mapping[str, Any]
    data_flags: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """For `lockstep prepare --sample`."""
    timed_steps: int = 5


WORKLOADS = {
    "ocr": Workload({"batch_size": 64}, {"width": 100}),
    "arcface": Workload({"batch_size": 8, "num_classes": 85742}, timed_steps=3),
    "motivation": Workload({"batch_size": 16}, timed_steps=15),
    "reid": Workload(
        {"model_name": "resnet_v1_distributions_50", "batch_size": 16, "entropy_loss": True},
        {
            "train_image_height": 256,
            "train_image_width": 128,
            "num_classes": 751,
            "sample_images": 1502,
        },
        timed_steps=3,
    ),
    "dnagan": Workload({"batch_size": 4, "burst_steps": 1}, timed_steps=3),
}


def write_data(name: str, folder: Path) -> None:
    values = {"sample": True, "output": folder, **WORKLOADS[name].data_flags}
    prepare(name, options_class(name).from_values(values))


def settings_of(name: str, data: Path, run_folder: Path, extra: Mapping[str, Any]) -> Settings:
    program = program_named(name)
    values = {**program.sample(data).flags, **WORKLOADS[name].flags, **extra}
    return program.settings_class.from_values(values | {program.run_folder_flag: run_folder})
