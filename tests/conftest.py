import contextlib
import functools
import gc
import os
from pathlib import Path
from unittest import mock

import pytest

from tests.support import migrations
from tests.support.forked import ForkingSubprocess
from tests.support.ocr import train, write_words
from tests.support.shallow import narrow_networks
from tf2.startup import load_tensorflow

# The longest files start first, so that neither worker is left alone with one at the end.
LONGEST = (
    "test_random_graphs",
    "test_reference",
    "test_random_loops",
    "test_programs",
    "test_seeded_loops",
    "test_verdicts",
    "test_migration",
    "test_eight_programs",
    "test_cluster",
    "test_demo",
    "test_reid",
    "test_killed",
    "test_arcface",
)

# For the workers: no fast bins, which graphs leave fragmented, and a heap that grows in huge pages.
_MALLOC = "glibc.malloc.mxfast=0:glibc.malloc.top_pad=67108864:glibc.malloc.hugetlb=1"


def pytest_collection_modifyitems(items):
    def rank(item):
        return next((i for i, name in enumerate(LONGEST) if item.path.stem.startswith(name)), 99)

    items.sort(key=rank)


def pytest_configure(config):
    os.fsync = lambda descriptor: None  # No test outlives a power cut, and some write gigabytes.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("GLIBC_TUNABLES", _MALLOC)
        return  # This process only hands out tests.
    gc.set_threshold(100_000)  # A graph is many small objects that stay alive.
    load_tensorflow()
    import tensorflow as tf
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager import context
    from tensorflow.python.util import tf_stack

    # Each op would note the whole Python stack, which is deep under pytest. One note serves all.
    tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)
    # Devices are fixed once TensorFlow starts, and the tests of distribution need two.
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    # TensorFlow wraps each eager op in a function. The same kernel starts far sooner without.
    context.ensure_initialized()
    pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, False)


@pytest.fixture(scope="module", autouse=True)
def settled_heap():
    """Spares the garbage collector what the earlier files have left alive."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def network_size(request):
    """Narrows `ocr` and `dnagan`, except in a file that is marked `full_size`."""
    is_full = request.node.get_closest_marker("full_size")
    with contextlib.nullcontext() if is_full else narrow_networks():
        yield


@pytest.fixture(scope="module")
def without_grappler():
    """Skips TensorFlow's graph optimiser, for tests of files and messages around a training run."""
    import tensorflow as tf

    from tests.support.own_models import unoptimised

    usual = tf.compat.v1.Session.__init__

    def start(self, target="", graph=None, config=None):
        usual(self, target, graph, unoptimised(config))

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    with mock.patch.object(tf.compat.v1.Session, "__init__", start):
        yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture
def forked_runtime(monkeypatch):
    """Spares `run`, `audit` and `migrate` the import of TensorFlow in their second process."""
    monkeypatch.setattr("converters.old_scripts.subprocess", ForkingSubprocess)


@pytest.fixture
def own_folder(tmp_path, monkeypatch, forked_runtime):
    """Gives a script a folder of its own, and spares its report the plots."""
    monkeypatch.chdir(tmp_path)
    for plot in ("error_by_layer", "error_by_step", "loss_curve"):
        monkeypatch.setattr(f"converters.compare.plots.{plot}", lambda _: None)


@pytest.fixture
def ported(own_folder):
    return migrations.port_steps


@pytest.fixture
def migrated(own_folder):
    return migrations.migrate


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
    with narrow_networks():
        train("legacy_tf1", ocr_words, folder, "--step_limit=4").check()
    return folder
