from pathlib import Path

import pytest

from tests.support.commands import run_command
from tf2.startup import load_tensorflow


def pytest_configure():
    load_tensorflow()
    import tensorflow as tf

    # Devices are fixed once TensorFlow starts, and the tests of distribution need two.
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


@pytest.fixture(scope="session")
def shared():
    """Finds material that is too large for the repository or not ours, or skips the test."""

    def find(name):
        path = Path(__file__).resolve().parents[2] / "shared" / name
        if not path.exists():
            pytest.skip(f"../shared/{name} is not here")
        return path

    return find


@pytest.fixture(scope="session")
def ocr_sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ocr") / "sample"
    run_command("lockstep", "prepare", "ocr", "--sample", f"--output={folder}").check()
    return folder
