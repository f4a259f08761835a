"""Hand-over, resume, averages, clones and fixes, on a shallow backbone."""

import os
import shutil

import h5py
import numpy as np
import pytest
import tensorflow as tf

import legacy_tf1.reid.utils
import tf2.reid.utils
from converters.checkpoints.conversion import ConvertOptions, convert
from legacy_tf1.reid.model import get_network_fn
from legacy_tf1.reid.train import run_training
from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.reid.batches import training_rows
from lockstep_common.reid.naming import shadow_name
from lockstep_common.reid.settings import DISTRIBUTION_NET, Settings
from tests.support.checkpoints import assert_same_bits
from tests.support.commands import run_command
from tests.support.reid import LAST, LOGITS, PEOPLE, ROOT, shallow_backbone, write_sets
from tf2.checkpoints.reading import open_checkpoint
from tf2.reid.describer import Describer
from tf2.reid.model import ReidNetwork
from tf2.reid.train import train

ROOT_VARIANCE, LAST_VARIANCE = (f"{scope}/BatchNorm/moving_variance" for scope in (ROOT, LAST))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    with shallow_backbone():
        yield write_sets(folder)
    shutil.rmtree(folder)


def settings_in(home, run, **flags):
    """Three steps make an epoch, and the rate halves every two."""
    usual = Settings(
        model_name=DISTRIBUTION_NET,
        dataset_dir=home,
        train_dir=home / run,
        imagenet_pretrain=False,
        batch_size=8,
        max_number_of_steps=3,
        model_snapshot_steps=2,
        num_epochs_per_decay=1,
        learning_rate_decay_factor=0.5,
        entropy_loss=True,
        rand_erase=True,
        moving_average_decay=0.33,
    )
    return usual.updated(**flags)


@pytest.fixture(scope="module")
def halfway(home):
    """TF1's checkpoint after two of four steps."""
    return run_training(settings_in(home, "half", step_limit=2)).checkpoint


@pytest.fixture(scope="module")
def finished_in_tf2(home, halfway):
    converted = convert(halfway, home / "converted").destination
    return train(settings_in(home, "tf2", checkpoint=converted))


def assert_moved_alike(start, first, second, names, tolerance):
    start, first, second = map(open_checkpoint, (start, first, second))
    assert first.layout == second.layout
    for name in names:
        gap, move = (np.linalg.norm(other[name] - first[name]) for other in (second, start))
        assert gap < tolerance * move, name


@pytest.mark.slow
def test_tf2_continues_on_tf1s_curve(home, halfway, finished_in_tf2):
    straight = run_training(settings_in(home, "straight"))
    expected = {step: straight.losses[step] for step in (3, 4)}
    assert finished_in_tf2.losses == pytest.approx(expected, rel=1e-4)
    names = [f"{LAST}/weights", f"{LOGITS}/biases", ROOT_VARIANCE]
    names += [*map(shadow_name, names), "beta1_power"]
    assert_moved_alike(halfway, straight.checkpoint, finished_in_tf2.checkpoint, names, 2e-2)
    for run in (straight, finished_in_tf2):
        assert [p.name for p in list_checkpoints(run.checkpoint.parent)] == ["model.ckpt-3"]


@pytest.mark.slow
def test_a_stopped_run_ends_bit_for_bit_like_one_that_never_stopped(home, halfway, finished_in_tf2):
    settings = settings_in(home, "stopped", checkpoint=halfway)
    stopped = train(settings.updated(step_limit=3))

    before, after = open_checkpoint(halfway), open_checkpoint(stopped.checkpoint)
    decay = min(0.33, (1 + 3) / (10 + 3))
    expected = decay * before[shadow_name(ROOT_VARIANCE)] + (1 - decay) * after[ROOT_VARIANCE]
    np.testing.assert_allclose(after[shadow_name(ROOT_VARIANCE)], expected, rtol=1e-6)

    resumed = train(settings)
    assert list(resumed.losses) == [4]
    assert_same_bits(*(open_checkpoint(run.checkpoint) for run in (resumed, finished_in_tf2)))


@pytest.mark.slow
def test_a_run_resumes_in_the_folder_that_the_first_release_named(home, halfway):
    folder = home / "old" / halfway.parent.name.replace("_targetmarket", "_target")
    shutil.copytree(halfway.parent, folder, copy_function=os.link)
    resumed = run_training(settings_in(home, "old", target="", step_limit=3))
    assert (list(resumed.losses), resumed.checkpoint.parent) == ([3], folder)


@pytest.mark.slow
def test_averages_return_from_tf2_bit_for_bit(home, halfway, finished_in_tf2):
    back = convert(home / "converted", home / "back", ConvertOptions(to="tf1")).destination
    assert_same_bits(open_checkpoint(halfway), open_checkpoint(back))


@pytest.mark.slow
def test_inference_takes_the_averages_only_on_request(halfway):
    stored = open_checkpoint(halfway)
    for decay, name in ((None, ROOT_VARIANCE), (0.33, shadow_name(ROOT_VARIANCE))):
        backbone = Describer(halfway, Settings(moving_average_decay=decay), False).backbone
        np.testing.assert_array_equal(backbone.name_map()[ROOT_VARIANCE], stored[name])


@pytest.mark.slow
def test_two_replicas_train_like_two_clones(home, halfway):
    flags = {"checkpoint": halfway, "num_clones": 2, "step_limit": 3}
    clones = run_training(settings_in(home, "clones", **flags))
    replicas = train(settings_in(home, "replicas", **flags))
    assert replicas.losses == pytest.approx(clones.losses, rel=1e-4)
    names = [f"{LAST}/weights", shadow_name(f"{LAST}/weights"), f"{LOGITS}/weights/Adam"]
    assert_moved_alike(halfway, clones.checkpoint, replicas.checkpoint, names, 2e-2)


@pytest.mark.slow
def test_the_fix_keeps_the_statistics_of_frozen_layers(home, halfway, finished_in_tf2):
    fixed = train(settings_in(home, "fixed", checkpoint=halfway, step_limit=3, fix="all"))
    before, kept, original = map(
        open_checkpoint, (halfway, fixed.checkpoint, finished_in_tf2.checkpoint)
    )
    np.testing.assert_array_equal(kept[ROOT_VARIANCE], before[ROOT_VARIANCE])
    assert np.all(original[ROOT_VARIANCE] != before[ROOT_VARIANCE])
    assert np.any(kept[LAST_VARIANCE] != before[LAST_VARIANCE])
    assert fixed.losses[3] != pytest.approx(finished_in_tf2.losses[3], rel=1e-3)
    assert kept.record.settings["fix"] == ["frozen_batch_norm"]


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
def test_a_scope_that_matches_nothing_is_refused(home, path):
    flags = [f"--dataset_dir={home}", f"--train_dir={home / 'none'}", "--batch_size=4"]
    flags += ["--noimagenet_pretrain", "--trainable_scopes=resnet_v1_50/block5"]
    run_command(f"{path}.reid.train", *flags).refused("block5' matches no variable")
    assert not (home / "none").exists()


@pytest.mark.slow
@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
def test_an_image_with_nan_is_named(home, tmp_path, path):
    with h5py.File(write_sets(tmp_path) / "bounding_box_train.h5", "r+") as file:
        pixels = file.pop("image_data")[:].astype(np.float32)
        (row, *_) = next(training_rows(len(pixels), 4, seed=0, first_step=1))
        pixels[row, 0, 0] = np.nan
        file["image_data"] = pixels
    flags = [f"--dataset_dir={tmp_path}", f"--train_dir={tmp_path}", "--batch_size=4"]
    flags += ["--noimagenet_pretrain", f"--trainable_scopes={LOGITS}"]
    run_command(f"{path}.reid.train", *flags).refused(f"train.h5: image {row} holds NaN")


@pytest.mark.slow
def test_the_kept_functions_select_warm_start_and_penalise_alike(halfway):
    settings = Settings(
        checkpoint_path=halfway, trainable_scopes=LOGITS, num_classes=PEOPLE, weight_decay=0.5
    )
    stored, trained = open_checkpoint(halfway), [f"{LOGITS}/weights", f"{LOGITS}/biases"]

    model = ReidNetwork(settings)
    tf2.reid.utils._get_init_fn(settings)(model)
    assert list(tf2.reid.utils._get_variables_to_train(model)) == trained
    states = [{name: variable.numpy() for name, variable in model.name_map().items()}]
    penalties = [float(tf2.reid.utils.weight_penalty(model.name_map(), 0.5))]
    assert model(tf.zeros([2, 8, 8, 3]))["logits"].shape == (2, PEOPLE)

    v1, utils = tf.compat.v1, legacy_tf1.reid.utils
    with tf.Graph().as_default(), v1.Session() as session:
        get_network_fn(settings, is_training=True)(tf.zeros([2, 8, 8, 3]))
        session.run(v1.global_variables_initializer())
        utils._get_init_fn(settings)(session)
        assert [v.op.name for v in utils._get_variables_to_train(settings)] == trained
        states.append(session.run({v.op.name: v for v in v1.global_variables()}))
        penalties.append(session.run(v1.losses.get_regularization_loss()))

    for state, penalty in zip(states, penalties, strict=True):
        np.testing.assert_array_equal(state[f"{LAST}/weights"], stored[f"{LAST}/weights"])
        assert not state[f"{LOGITS}/biases"].any()
        squares = sum(np.sum(v**2) for name, v in state.items() if name.endswith("/weights"))
        assert penalty == pytest.approx(0.5 * squares / 2, rel=1e-4)
    for utils in (tf2.reid.utils, legacy_tf1.reid.utils):
        assert utils._get_init_fn(Settings(imagenet_pretrain=False)) is None
