import os
from unittest import mock

import pytest

from lockstep_common.dnagan.settings import EditOptions, Settings
from lockstep_common.errors import InputError


def test_critic_bursts_at_multiples_of_500():
    steps = [Settings().critic_steps(iteration) for iteration in (0, 1, 499, 500, 501)]
    assert steps == [100, 1, 1, 100, 1]


def test_gpu_flag_selects_devices_only_if_given():
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES="3"):
        Settings().select_gpus()
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
        Settings(gpu="0,1").select_gpus()
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"attributes": "A,B,C,D,E"}, "5 attributes.*room for 4"),
        ({"attributes": "A,A"}, "A more than once"),
        ({"second_ratio": 0.001}, "none of the code's 512 channels"),
        ({"width": 60}, "--width must be a multiple of 8"),
    ],
)
def test_impossible_network_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        Settings.from_values(values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"target": ""}, "takes one --target, not 0"),
        ({"mode": "matrix"}, "takes 4 --targets, not 1"),
        ({"mode": "interpolation2", "targets": "c.png"}, "two attributes"),
        ({"size": "3"}, "rows and columns"),
        ({"output": "out.txt"}, "End --output in"),
    ],
)
def test_impossible_edit_is_refused(values, message):
    usual = {"input": "a.png", "target": "b.png", "swap_list": "0"}
    with pytest.raises(InputError, match=message):
        EditOptions.from_values(usual | values).check()


def test_swap_list_takes_indices_and_names():
    attributes = ("Bangs", "Smiling")
    assert EditOptions(swap_list="Smiling,0").pieces(attributes) == [1, 0]
    with pytest.raises(InputError, match=r"no attribute '2'\. Choose from 0 \(Bangs\), 1"):
        EditOptions(swap_list="2").pieces(attributes)
    with pytest.raises(InputError, match="more than once"):
        EditOptions(swap_list="0,Bangs").pieces(attributes)
