"""The set-up rules, through the names that both paths' `utils` keep."""

import importlib
import io
import socket
from types import SimpleNamespace

import pytest

from lockstep_common.errors import InputError
from lockstep_common.reid import naming
from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET, RESNET, Settings


@pytest.fixture(params=["legacy_tf1", "tf2"])
def utils(request):
    return importlib.import_module(f"{request.param}.reid.utils")


def test_empty_flags_get_defaults_that_are_printed(utils, capsys):
    done = utils._config_pretrain_model(Settings(model_name=BASELINE, checkpoint_exclude_scopes=""))
    assert done.checkpoint_path == "./pretrained_model/resnet_v1_50.ckpt"
    assert capsys.readouterr().out.splitlines() == [
        f"Set sub_dir to {BASELINE}",
        "Set model scope to resnet_v1_50",
        "Set checkpoint exclude scopes to : verifier",
    ]


def test_resnet_has_its_own_fallback_for_excluded_scopes(utils):
    done = utils._config_pretrain_model(Settings(checkpoint_exclude_scopes=""))
    assert done.checkpoint_exclude_scopes == ("logits", "concat_comb", "fusion", "verifier")


def test_chosen_values_win_silently(utils, capsys):
    chosen = Settings(checkpoint_path="mine.ckpt", sub_dir="run", model_scope="net")
    assert utils._config_pretrain_model(chosen) == chosen
    assert capsys.readouterr().out == ""


def test_only_training_gets_the_pretrained_checkpoint(utils):
    assert utils._config_pretrain_model(Settings(), is_train=False).checkpoint_path is None


def test_a_scripts_own_flags_change_in_place(utils):
    flags = SimpleNamespace(
        model_name=BASELINE, sub_dir="", model_scope="", checkpoint_exclude_scopes=None
    )
    assert utils.config_eval_ckpt_path(flags) == BASELINE
    assert (flags.model_scope, flags.checkpoint_exclude_scopes) == (RESNET, None)
    assert utils._config_pretrain_model(flags).checkpoint_exclude_scopes == ["verifier"]
    with pytest.raises(InputError, match="resnet_v2"):
        utils._config_pretrain_model(SimpleNamespace(model_name="resnet_v2_50"))


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        ({}, "resnet_v1_50_targetmarket"),
        (
            {"set": "bounding_box_train_0.1_0", "standard": True},
            "resnet_v1_50_targetmarket_noise_0.1_0_standard",
        ),
        (
            {"use_clf": False, "imagenet_pretrain": False, "rand_erase": True, "hd_data": True}
            | {"dataset_name": "Duke", "sub_dir": "x", "target": "duke"},
            "x_nclf_ts_re_hd_duke_targetduke",
        ),
        ({"dataset_name": "market", "target": ""}, "resnet_v1_50"),
        (
            {"sampled_ce_loss_weight": 0.5, "sample_number": 2},
            "resnet_v1_50_scelw0.5_sample2_targetmarket",
        ),
        (
            {"model_name": DISTRIBUTION_NET, "sampled_ce_loss_weight": 0, "sample_number": 0},
            f"{DISTRIBUTION_NET}_con_targetmarket",
        ),
        ({"model_name": BASELINE}, f"{BASELINE}_con_targetmarket"),
        (
            {"model_name": DISTRIBUTION_NET, "entropy_loss": True, "standard": True},
            f"{DISTRIBUTION_NET}_con_scelw0.1_sample1_targetmarket_standard_entropy",
        ),
    ],
)
def test_folder_names(flags, folder):
    assert naming.run_folder(Settings(**flags)) == f"./result/{folder}"


def test_a_folder_under_the_first_releases_name_is_still_the_runs(tmp_path):
    settings = Settings(train_dir=tmp_path, dataset_name="market", target="")
    (released := tmp_path / "resnet_v1_50_market_target").mkdir()
    assert naming.run_folder(settings) == str(released)
    (original := tmp_path / "resnet_v1_50").mkdir()
    assert naming.run_folder(settings) == str(original)


def test_the_banner_and_flags_are_printed_and_logged(utils, tmp_path, capsys):
    done = utils.config_and_print_log(Settings(train_dir=tmp_path, rand_erase=True))
    assert done.train_dir == str(tmp_path / "resnet_v1_50_re_targetmarket")
    log = (tmp_path / "logs" / "market_resnet_v1_50_re_train.log").read_text(encoding="utf-8")
    assert capsys.readouterr().out.endswith(log)

    banner, title, *table = log.splitlines()
    assert (banner.strip("= "), title) == (RESNET, "Tensorflow flags:")
    header, *rows, last = [[c.strip() for c in r.split("│")[1:3]] for r in table if r[0] == "│"]
    assert (header, last) == (
        ["FLAG_NAME", "Value"],
        ["HOST_NAME", socket.gethostname().split(".")[0]],
    )
    assert [name for name, _ in rows] == sorted(name.upper() for name in done.values())
    assert ["BATCH_SIZE", "32"] in rows


def test_print_log_appends(utils, tmp_path):
    for rate in (1, 2):
        utils.print_log(f"{tmp_path}/x_", SimpleNamespace(model_name="net", rate=rate))
    assert (tmp_path / "x_train.log").read_text(encoding="utf-8").count("RATE") == 2


def test_tee_writes_through_to_every_file(utils, tmp_path):
    text = io.StringIO()
    with open(tmp_path / "log", "w") as file:
        utils.Tee(text, file).write("line")
        assert (tmp_path / "log").read_text() == text.getvalue() == "line"


def test_pair_types(utils):
    assert (utils.get_pair_type(), utils.get_pair_type(is_training=False)) == ("single", "eval")
