import subprocess
import sys

import pytest

from converters import api
from converters.cli import COMMANDS
from tests.support.own_models import model_flag
from tests.support.zoo import unnamed_port


def test_each_command_has_a_function_that_needs_no_tensorflow_to_import():
    code = "import sys, converters.api; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert set(COMMANDS) <= set(api.__all__)


def test_convert_takes_the_commands_flags(zoo, tmp_path):
    import tf_keras

    source, model = zoo("unnamed").prefix, model_flag(unnamed_port, tf_keras).partition("=")[2]
    assert api.convert(source, tmp_path / "plain").kind == "tf2"
    assert api.convert(tmp_path / "plain", tmp_path / "back", to="tf1").kind == "tf1"
    assert len(api.convert(source, tmp_path / "filled", model=model).map) == 6
    with pytest.raises(api.InputError, match="--map needs --model"):
        api.convert(source, tmp_path / "other", map="map.json")
