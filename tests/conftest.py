from pathlib import Path

import pytest

from tests.support.ocr import train, write_words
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
def ocr_words(tmp_path_factory):
    """Ten small words of uneven width: batches of 4, 4 and 2."""
    return write_words(tmp_path_factory.mktemp("words"), count=10)


@pytest.fixture(scope="session")
def ocr_run(tmp_path_factory, ocr_words):
    """A folder in which `legacy_tf1.ocr` trained for four steps, into its second epoch."""
    folder = tmp_path_factory.mktemp("ocr_run")
    train("legacy_tf1", ocr_words, folder, "--step_limit=4").check()
    return folder
