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
    session_runs: int = 1
    """How many calls of `legacy_tf1`'s session make one step."""
    fast_paths: tuple[str, ...] = ()
    """Those of `tf2.speed` that the program takes."""


WORKLOADS = {
    "ocr": Workload(
        {"batch_size": 64}, {"width": 100}, timed_steps=10, fast_paths=("winograd", "flat_maps")
    ),
    "arcface": Workload(
        {"batch_size": 8, "num_classes": 85742},
        fast_paths=("winograd", "flat_maps", "thin_products"),
    ),
    "motivation": Workload(
        {"batch_size": 16}, timed_steps=15, session_runs=3, fast_paths=("thin_products",)
    ),
    "reid": Workload(
        {"model_name": "resnet_v1_distributions_50", "batch_size": 16, "entropy_loss": True},
        {
            "train_image_height": 256,
            "train_image_width": 128,
            "num_classes": 751,
            "sample_images": 1502,
        },
        fast_paths=("flat_maps", "thin_products"),
    ),
    "dnagan": Workload(
        {"batch_size": 4, "burst_steps": 1},
        session_runs=2,
        fast_paths=("winograd", "flat_maps", "joined_batches"),
    ),
}


def write_data(name: str, folder: Path) -> None:
    values = {"sample": True, "output": folder, **WORKLOADS[name].data_flags}
    prepare(name, options_class(name).from_values(values))


def flags_of(name: str, data: Path, run_folder: Path) -> dict[str, Any]:
    program = program_named(name)
    return {
        **program.sample(data).flags,
        **WORKLOADS[name].flags,
        program.run_folder_flag: run_folder,
    }


def settings_of(name: str, data: Path, run_folder: Path, extra: Mapping[str, Any]) -> Settings:
    values = {**flags_of(name, data, run_folder), **extra}
    return program_named(name).settings_class.from_values(values)
