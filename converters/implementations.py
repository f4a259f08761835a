"""Reaches either path of a program by name. `legacy_tf1` is imported only when asked for."""

import glob
import importlib
import importlib.util
from pathlib import Path
from types import ModuleType
from typing import Any

from lockstep_common.checkpoints.locate import find_checkpoint, frozen_graph_at, is_hdf5
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError
from lockstep_common.runs.program import Program, Start
from lockstep_common.runs.run import TrainingResult
from lockstep_common.runs.settings import Settings
from lockstep_common.runs.stepper import Stepper
from tf2.startup import load_tensorflow
from tf2.training.entry import train_program, trainer_class

IMPLEMENTATIONS = ("tf1", "tf2")


def open_checkpoint(path: str | Path) -> StoredCheckpoint:
    """Opens a checkpoint, a frozen graph, a Keras file, or checkpoints with commas between."""
    parts = str(path).split(",")
    if parts[1:] and not any(Path(path).parent.glob(f"{glob.escape(Path(path).name)}*")):
        checkpoints = [open_checkpoint(part) for part in parts]
        from converters.graphs.assembled import joined

        return joined(checkpoints)
    if is_hdf5(path):
        load_tensorflow()
        from converters.graphs.keras_files import read_keras_file

        return read_keras_file(Path(path))
    frozen = frozen_graph_at(path) if str(path) else None
    prefix = frozen or find_checkpoint(path)  # A wrong path is reported before TensorFlow's import.
    load_tensorflow()
    from converters.graphs.assembled import thawed
    from tf2.checkpoints import reading

    return thawed(frozen) if frozen else reading.open_checkpoint(prefix)


def open_stepper(program: Program[Any], impl: str, start: Start[Any]) -> Stepper:
    """Builds one path in the state that `start` gives."""
    stepper = new_stepper(program, impl, start.settings)
    for name, value in program.starting_values(start, stepper.layout()):
        stepper.write(name, value)
    return stepper


def new_stepper(program: Program[Any], impl: str, settings: Settings) -> Stepper:
    load_tensorflow()
    import tensorflow as tf

    from tf2.training.stepper import TrainerStepper

    # TF32 keeps 10 bits of a float32's 23, which would drown what is being looked for.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    if impl == "tf1":
        return _legacy_module(program, "graph").Graph(settings)
    return TrainerStepper(trainer_class(program.name).create(settings))


def train(program: Program[Any], impl: str, settings: Settings) -> TrainingResult:
    if impl == "tf2":
        return train_program(program.name, settings)
    module, function = program.legacy_entry.split(":")
    return getattr(_legacy_module(program, module), function)(settings)


def legacy_folder() -> Path:
    spec = importlib.util.find_spec("legacy_tf1")
    if spec is None or spec.origin is None:
        raise InputError("This needs the package legacy_tf1, which is gone. Reinstall tf-lockstep.")
    return Path(spec.origin).parent


def legacy_runtime(module: str) -> ModuleType:
    legacy_folder()
    return importlib.import_module(f"legacy_tf1.runtime.{module}")


def _legacy_module(program: Program[Any], module: str) -> ModuleType:
    legacy_folder()
    return importlib.import_module(f"legacy_tf1.{program.name}.{module}")
