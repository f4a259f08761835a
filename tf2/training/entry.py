"""Reaches a program's trainer by name, without importing TensorFlow before it is needed."""

import importlib
from typing import TYPE_CHECKING, Any

from lockstep_common.runs.run import TrainingResult
from lockstep_common.runs.settings import Settings
from tf2.startup import load_tensorflow

if TYPE_CHECKING:
    from tf2.training.trainer import Trainer


def trainer_class(program: str) -> "type[Trainer[Any]]":
    load_tensorflow()
    import tensorflow as tf

    # TF1 multiplied in full float32, also on the GPUs that now default to TF32.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return importlib.import_module(f"tf2.{program}.trainer").Trainer


def train_program(program: str, settings: Settings) -> TrainingResult:
    trainer = trainer_class(program)
    import tensorflow as tf

    from tf2.training.loop import run_training

    tf.config.experimental.enable_tensor_float_32_execution(settings.tf32)
    if settings.deterministic:
        tf.config.experimental.enable_op_determinism()
    return run_training(trainer, settings)
