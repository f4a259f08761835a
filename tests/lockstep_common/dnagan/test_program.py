from pathlib import Path
from types import SimpleNamespace

import pytest

from lockstep_common.dnagan.program import PROGRAM, check_data
from lockstep_common.dnagan.settings import Settings
from lockstep_common.errors import InputError
from lockstep_common.tensors import TensorInfo
from tests.support.dnagan import write_data


def checkpoint(name="model_000500.ckpt", features=8192, recorded=None):
    layout = dict.fromkeys(["encoder/conv1/W", "decoder/deconv1/W"], TensorInfo(()))
    return SimpleNamespace(
        prefix=Path(name),
        layout=layout | {"D/fct/W": TensorInfo((features, 2))},
        record=recorded and SimpleNamespace(settings=recorded),
    )


@pytest.mark.parametrize(
    ("name", "step"), [("model_000500.ckpt", 501), ("model.ckpt", 200000), ("best", 0)]
)
def test_file_name_gives_the_step(name, step):
    assert PROGRAM.guess_position(checkpoint(name), Settings(max_iter=7))[0].step == step


def test_shapes_give_the_attribute_count_and_a_square_size(capsys):
    settings = PROGRAM.settings_for(Settings(), checkpoint(features=32768))
    assert (len(settings.attributes), settings.height, settings.width) == (2, 128, 128)
    assert "does not name its attributes" in capsys.readouterr().err


def test_stand_in_names_must_and_may_be_replaced(tmp_path):
    unnamed = PROGRAM.settings_for(Settings(), checkpoint())
    with pytest.raises(InputError, match="Pass --attributes"):
        check_data(write_data(tmp_path), unnamed)
    converted = checkpoint(recorded=unnamed.values())
    assert PROGRAM.settings_for(Settings(attributes="A,B"), converted).attributes == ("A", "B")


@pytest.mark.parametrize(
    ("values", "recorded", "message"),
    [
        ({"attributes": "A"}, None, "trained on 2 attributes"),
        ({"attributes": "B,A"}, {"attributes": ["A", "B"]}, "has attributes=A,B"),
        ({"second_ratio": 0.1}, {"second_ratio": 0.25}, "has second_ratio=0.25"),
        ({"height": 32}, None, "not trained on images of 32×64"),
    ],
)
def test_flags_against_the_checkpoint_are_refused(values, recorded, message):
    with pytest.raises(InputError, match=message):
        PROGRAM.settings_for(Settings.from_values(values), checkpoint(recorded=recorded))
