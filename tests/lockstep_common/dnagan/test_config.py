from pathlib import Path

import pytest

from lockstep_common.dnagan.dataset import Config
from lockstep_common.errors import InputError


def test_values_are_the_originals():
    config = Config()
    assert (config.nhwc, config.num_threads, config.shuffle) == ([64, 64, 64, 3], 10, True)
    assert (config.buffer_size, config.max_iter) == (640, 200000)
    assert (config.weight_decay, config.second_ratio) == (5e-5, 0.25)


@pytest.mark.parametrize("name", ["g_lr", "d_lr"])
def test_rates_decay_smoothly(name):
    rate = getattr(Config(), name)
    assert rate() == rate(epoch=50000) == 5e-5
    assert rate(init_lr=1, decay_rate=0.25, epoch=5000) == 0.5
    assert rate(2, 0.5, 10, 30) == 0.25


def test_folders_are_made_on_first_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Config()
    assert not list(tmp_path.iterdir())
    folders = [config.exp_dir, config.model_dir, config.log_dir, config.sample_img_dir]
    expected = [tmp_path / "train_log" / name for name in ("", "model", "logs", "sample_img")]
    assert [Path(folder) for folder in folders] == expected
    assert all(folder.is_dir() for folder in expected)
    assert config.base_dir == str(tmp_path)


def test_missing_data_folder_fails_on_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = Config()
    with pytest.raises(InputError, match=r"Please specify a data dir\."):
        _ = config.data_dir
    (tmp_path / "datasets/celebA").mkdir(parents=True)
    assert config.data_dir == str(tmp_path / "datasets/celebA")
