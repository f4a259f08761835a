from pathlib import Path

import pytest

from lockstep_common.motivation.settings import Settings


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, ("default", 0)),
        ({"gpu_num": 4}, ("mirrored", 4)),
        ({"gpu_num": 4, "strategy": "mirrored", "replicas": 2}, ("mirrored", 2)),
        ({"gpu_num": 4, "strategy": "default"}, ("default", 0)),
    ],
)
def test_towers_map_onto_a_strategy(flags, expected):
    assert Settings.from_values(flags).distribution() == expected


def test_a_list_is_looked_for_beside_the_data_unless_it_is_named(tmp_path):
    (tmp_path / "list").mkdir()
    (tmp_path / "list" / "train.list").touch()
    settings = Settings(data_dir=tmp_path)
    assert settings.list_path("train") == tmp_path / "list" / "train.list"
    assert settings.list_path("test") == Path("list/test.list")
    named = settings.updated(train_list="./list/train.list")
    assert named.list_path("train") == Path("list/train.list")
