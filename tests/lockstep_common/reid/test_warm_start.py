import pytest

from lockstep_common.errors import InputError
from lockstep_common.reid.settings import BASELINE, Settings
from lockstep_common.reid.starting import find_warm_start
from tests.support.reid import LOGITS, ROOT, SIG, stand_in_checkpoint
from tf2.checkpoints.reading import open_checkpoint


def find(**flags):
    return find_warm_start(Settings(**flags), open_checkpoint)


@pytest.fixture
def first_stage(tmp_path):
    return stand_in_checkpoint(tmp_path / "first" / "model.ckpt-9")


def test_without_checkpoint_path_there_is_none(first_stage, capsys):
    assert find(model_name=BASELINE, imagenet_pretrain=False, checkpoint_path2=first_stage) is None
    assert "--checkpoint_path2 is ignored" in capsys.readouterr().err


def test_resume_train_reads_the_second_path_and_a_folder_means_its_latest(first_stage):
    stand_in_checkpoint(first_stage.with_name("model.ckpt-2"))
    warm = find(model_name=BASELINE, checkpoint_path="unread", checkpoint_path2=first_stage.parent)
    assert warm.checkpoint.prefix == first_stage


def test_only_model_variables_outside_the_excluded_scopes_load(first_stage):
    warm = find(checkpoint_path=first_stage)
    loaded = [f"{ROOT}/weights", f"{ROOT}/BatchNorm/moving_mean"]
    left = [f"{LOGITS}/weights", f"{SIG}/biases", "instance/weights", "global_step", "beta1_power"]
    left += [f"{ROOT}/weights/Adam", f"{ROOT}/weights/ExponentialMovingAverage"]
    assert [name for name in loaded + left if warm.loads(name)] == loaded


def test_missing_variables_can_be_ignored(first_stage):
    flags = {"model_name": BASELINE, "checkpoint_path2": first_stage}
    with pytest.raises(InputError, match=f"lacks {SIG}/weights.*--ignore_missing_vars"):
        find(**flags, checkpoint_exclude_scopes="")
    warm = find(**flags, checkpoint_exclude_scopes="", ignore_missing_vars=True)
    assert warm.loads(f"{LOGITS}/weights")
    assert not warm.loads(f"{SIG}/weights")


def test_heads_that_do_not_fit_are_named(tmp_path):
    path = stand_in_checkpoint(tmp_path / "model.ckpt", sig=(2, 2))
    with pytest.raises(InputError, match=r"5 classes, but the set has 7.*add logits"):
        find(model_name=BASELINE, checkpoint_path2=path, num_classes=7)
    with pytest.raises(InputError, match="another image size"):
        find(model_name=BASELINE, checkpoint_path2=path, checkpoint_exclude_scopes="logits")


def test_missing_sources_name_the_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"resnet_v1_50.ckpt is missing.*--noimagenet_pretrain"):
        find()
    with pytest.raises(InputError, match="--checkpoint_path2"):
        find(model_name=BASELINE)
