"""`--mixed_precision` in every program, against the same step in float32."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from lockstep_common.registry import NAMES, program_named
from tests.support.arcface import shallow_network
from tests.support.commands import run_command
from tests.support.ocr import train
from tests.support.reid import shallow_backbone
from tf2.checkpoints.reading import open_checkpoint
from tf2.training.entry import trainer_class

SMALL = {
    "ocr": {},
    "arcface": {"num_classes": 5},
    "motivation": {"input_size": 8, "fc1_size": 16, "fc2_size": 8},
    "reid": {
        "model_name": "resnet_v1_distributions_50",
        "train_image_height": 64,
        "train_image_width": 32,
        "num_classes": 5,
        "num_samples": 100,
    },
    "dnagan": {"attributes": "Bangs", "height": 16, "width": 16},
}


def batch_for(trainer):
    random, batch = np.random.default_rng(0), {}
    # An untrained ResNet doubles the rounding in each unit. A mean of more examples is steadier.
    rows = 32 if trainer.program.name == "reid" else 4
    for name, spec in trainer.batch_spec().items():
        shape = [rows, *(size or (16 if "images" in name else 1) for size in spec.shape[1:])]
        values = random.uniform(0, 2, shape) if name != "width" else np.full(shape, 16)
        batch[name] = tf.cast(values, spec.dtype)
    return batch


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_step_computes_in_16_bits_and_keeps_its_state_in_32(name):
    losses, types = {}, {}
    for mixed in (False, True):
        values = SMALL[name] | {"mixed_precision": mixed}
        with shallow_network(), shallow_backbone():
            settings = program_named(name).settings_class.from_values(values)
            trainer = trainer_class(name).create(settings)
            state = trainer.name_map()
            outputs, _, gradients = trainer.step(batch_for(trainer))
        losses[mixed] = float(outputs["g_loss" if name == "dnagan" else "loss"])
        types[mixed] = {key: tf.convert_to_tensor(value).dtype for key, value in state.items()}
        assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    assert types[True] == types[False]
    assert losses[True] != losses[False]
    assert losses[True] == pytest.approx(losses[False], rel=0.05)
    assert tf_keras.mixed_precision.global_policy().name == "float32"


@pytest.mark.slow
def test_a_mixed_run_on_two_replicas_continues_tf1_and_converts_back(ocr_words, ocr_run, tmp_path):
    flags = ["--mixed_precision", f"--checkpoint={ocr_run}", "--step_limit=5"]
    train("legacy_tf1", ocr_words, tmp_path / "run", *flags).refused("--mixed_precision")
    train("tf2", ocr_words, tmp_path / "run", *flags, "--strategy=mirrored", "--replicas=2").check()
    run_command("lockstep", "convert", tmp_path / "run", tmp_path / "back", "--to=tf1").check()
    assert open_checkpoint(tmp_path / "back").layout == open_checkpoint(ocr_run).layout
