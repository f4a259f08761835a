import pytest

from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET, RESNET, Settings
from tests.support.commands import run_command
from tests.support.reid import LAST, LOGITS, ROOT, stand_in_checkpoint, write_sets
from tf2.checkpoints.reading import open_checkpoint


def detected(path, **flags):
    return PROGRAM.settings_for(Settings.from_values(flags), open_checkpoint(path))


def test_names_and_shapes_give_the_network(tmp_path, capsys):
    plain = detected(stand_in_checkpoint(tmp_path / "plain", classes=751))
    assert (plain.model_name, plain.num_classes) == (RESNET, 751)
    assert capsys.readouterr().err == ""

    found = detected(stand_in_checkpoint(tmp_path / "model", sig=(4, 2)))
    assert (found.model_name, found.image_size) == (DISTRIBUTION_NET, (128, 64))
    said = capsys.readouterr().err
    assert f"Assuming --model_name={DISTRIBUTION_NET}" in said
    assert "Assuming --train_image_height=128 --train_image_width=64" in said


def test_flags_and_the_folder_name_tell_the_baseline(tmp_path):
    named = stand_in_checkpoint(tmp_path / f"{BASELINE}_con" / "model", sig=(8, 4))
    assert detected(named).model_name == BASELINE
    assert detected(named, model_name=DISTRIBUTION_NET).model_name == DISTRIBUTION_NET
    assert detected(named, train_image_height=250).image_size == (250, 128)


def test_slots_and_shadows_give_the_training_state(tmp_path):
    extra = [f"{LAST}/weights/Adam", f"{LOGITS}/weights/Adam"]
    extra += [f"{ROOT}/weights/ExponentialMovingAverage"]
    found = detected(stand_in_checkpoint(tmp_path / "model", extra=extra))
    assert found.trainable_scopes == ("resnet_v1_50/block4/", "resnet_v1_50/logits/")
    assert found.moving_average_decay == 0.9999


def test_a_checkpoint_without_a_step_is_placed_by_its_name(tmp_path):
    checkpoint = open_checkpoint(stand_in_checkpoint(tmp_path / "model.ckpt-60200"))
    assert PROGRAM.position_of(checkpoint, Settings()).step == 60201


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_sig_kernel_from_another_image_size_is_refused(path, command, tmp_path):
    checkpoint = stand_in_checkpoint(tmp_path / "model", sig=(8, 4))
    flags = [f"--checkpoint={checkpoint}", f"--dataset_dir={write_sets(tmp_path / 'sets')}"]
    flags += ["--train_image_height=32", "--train_image_width=16", "--batch_size=4"]
    outcome = run_command(f"{path}.reid.{command}", *flags, f"--train_dir={tmp_path / 'out'}")
    outcome.refused(checkpoint, "another image size", "sig kernel", "256×128", "32×16")
    assert not (tmp_path / "out").exists()
