"""Each original's own calls, made as it makes them."""

import argparse
import importlib
import re
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from absl import flags

from legacy_tf1.compat import tf as v1
from legacy_tf1.motivation import train_step1
from legacy_tf1.ocr import train as ocr_train
from lockstep_common.cli.script_flags import ScriptFlags
from lockstep_common.reid.settings import DISTRIBUTION_NET
from tests.support import arcface, dnagan, motivation, reid

both_paths = pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fresh_flags(monkeypatch, script, name):
    monkeypatch.setattr(script, name, ScriptFlags(script.Settings))
    return getattr(script, name)


def test_ocr_trains_from_its_cfgs(ocr_words, tmp_path, monkeypatch, capsys):
    cfgs = fresh_flags(monkeypatch, ocr_train, "cfgs")
    assert cfgs.batch_size == 64
    cfgs.train_dir, cfgs.n_epochs, cfgs.checkpoint_interval = str(ocr_words), 1, 1
    ocr_train.run_training()
    assert capsys.readouterr().out.splitlines() == ["Finish epoch 0", "Final checkpoint saved"]
    assert [file.stem for file in tmp_path.glob("outputs/*.index")] == ["checkpoint-final.ckpt"]


@both_paths
def test_arcface_takes_its_parsers_namespace(path, tmp_path):
    parser = argparse.ArgumentParser()
    for name, default in {"batch_size": 2, "num_classes": 2, "epoch": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--tfrecords", default=arcface.face_records(tmp_path / "t.tfrecords", 2, 2))
    parser.add_argument("--lr", default=[0.001, 0.0005, 0.0003, 0.0001])
    parser.add_argument("--ckpt_save_dir", default="saved")
    parser.set_defaults(func=importlib.import_module(f"{path}.arcface.train").train)
    parsed = parser.parse_args([])
    with arcface.shallow_network():
        assert parsed.func(parsed).checkpoint.name == "Face_vox_iter_1.ckpt"


def test_motivation_reads_its_flags_and_constants(tmp_path, monkeypatch, capsys):
    FLAGS = fresh_flags(monkeypatch, train_step1, "FLAGS")
    assert (FLAGS.max_steps, FLAGS.batch_size, train_step1.gpu_num) == (40000, 16, 1)
    assert train_step1.model_save_dir == "./models/step1_models"
    FLAGS.data_dir = str(motivation.write_sample(tmp_path / "data"))
    FLAGS.max_steps, FLAGS.fc1_size, FLAGS.fc2_size = 1, 4, 4
    monkeypatch.setattr(train_step1, "model_save_dir", "mine")
    train_step1.main(None)
    figures = re.findall(r"^(\w+_(?:accuracy|loss))", capsys.readouterr().out, re.M)
    assert figures[:4] == ["sc_accuracy", "sc_loss", "ac_accuracy", "ac_loss"]
    assert (tmp_path / "mine" / "model.ckpt-3.index").exists()


def test_motivation_makes_variables_with_and_without_decay():
    with tf.Graph().as_default(), v1.Session() as session:
        ones = train_step1._variable_on_cpu("ones", [2], v1.ones_initializer())
        decayed = train_step1._variable_with_weight_decay("w", [3, 2], 0.5)
        train_step1._variable_with_weight_decay("plain", [2], None)
        session.run(v1.global_variables_initializer())
        weights, (decay,) = session.run((decayed, v1.get_collection("weightdecay_losses")))
    assert "CPU:0" in ones.device
    assert decay == pytest.approx(0.25 * np.square(weights).sum())


@pytest.fixture
def script_flags():
    """Defines flags in `tf.app.flags.FLAGS`, as the original's training script did."""
    defined = []

    def define(**values):
        for name, value in values.items():
            flags.DEFINE(flags.ArgumentParser(), name, None, "", serializer=None)
            flags.FLAGS[name].value = value
            defined.append(name)
        flags.FLAGS.mark_as_parsed()

    yield define
    flags.FLAGS.remove_flag_values(defined)


@both_paths
def test_reids_helpers_read_the_global_flags(path, script_flags):
    utils = importlib.import_module(f"{path}.reid.utils")
    script_flags(opt_epsilon=0.25, train_image_height=6, train_image_width=4, checkpoint_path=None)
    optimizer = utils._configure_optimizer(0.1)
    assert getattr(optimizer, "epsilon" if path == "tf2" else "_epsilon") == 0.25
    assert utils.get_img_func(is_training=False)(np.zeros([1, 9, 9, 3])).shape == (1, 6, 4, 3)
    assert utils._get_init_fn() is None
    chosen = SimpleNamespace(model_name="resnet_v1_50", sub_dir="run", model_scope="")
    assert utils.config_eval_ckpt_path(chosen, flag=1) == "run"


def test_reid_builds_its_losses_and_warm_start_from_the_global_flags(script_flags, tmp_path):
    from legacy_tf1.reid import utils

    start = reid.stand_in_checkpoint(tmp_path / "start.ckpt")
    script_flags(
        model_name=DISTRIBUTION_NET,
        entropy_loss=True,
        label_smoothing=0.0,
        sampled_ce_loss_weight=0.5,
        trainable_scopes=reid.LAST,
        checkpoint_path=str(start),
        resume_train=False,
        model_scope="resnet_v1_50",
        checkpoint_exclude_scopes=["Distributions", "block4"],
    )
    with tf.Graph().as_default(), v1.Session() as session:
        kernels = [v1.Variable([0.0], name=f"{scope}/weights") for scope in (reid.ROOT, reid.LAST)]
        logits, sig = tf.zeros([1, 2]), tf.zeros([1, 2048])
        returned = (logits, [logits], {"PreLogits_mean": sig, "PreLogits_sig": sig})
        utils.build_graph((None, [[1.0, 0.0]], "cameras"), lambda images: returned)
        utils.loss_entropy(sig, sig, 2.0, label_smoothing=0.1, scope="own", loss_collection="own")
        shortfall = np.log(5 / np.log(2))
        expected = [np.log(2), 0.5 * np.log(2), 0.001 * shortfall]
        assert session.run(v1.losses.get_losses()) == pytest.approx(expected, rel=1e-4)
        assert session.run(v1.get_collection("own")) == pytest.approx([2 * shortfall], rel=1e-4)
        assert utils._get_variables_to_train() == kernels[1:]
        session.run(v1.global_variables_initializer())
        utils._get_init_fn()(session)
        assert session.run(kernels) == [1, 0]


@both_paths
def test_dnagan_has_its_class_attributes_and_lists(path, tmp_path):
    module = importlib.import_module(f"{path}.dnagan.dataset")

    class Small(module.Config):
        nhwc = (2, 8, 8, 3)

    assert (module.Config.nhwc, module.Config.max_iter) == ([64, 64, 64, 3], 200000)
    folder = dnagan.write_data(tmp_path / "datasets" / "celebA")
    celeba = module.Dataset(["Bangs", "Smiling"], nhwc=Small().nhwc)
    assert (celeba.n_feat, celeba.tfrecords_dir) == (2, str(folder / "align_5p_tfrecords"))
    image, values = celeba.parse_fn(next(iter(tf.data.TFRecordDataset(celeba.filenames))))
    assert (image.shape, type(values)) == ((8, 8, 3), list)
    assert celeba.filter_fn(feat_id=1, pos=False, image=image, feature_val=values)
    assert not celeba.filter_fn(feat_id=1, pos=True, image=image, feature_val=values)
