import signal
import subprocess

import pytest

from legacy_tf1.runtime.python2.detection import python_2_evidence
from tests.support.commands import run_command
from tests.support.old_scripts import LOCKSTEP, clean_environment, in_process_of_its_own, run_text
from tests.support.real_tf1 import SCRIPTS


def test_arguments_streams_and_status_are_the_scripts_own(tmp_path):
    source = "import sys\nprint(__name__, sys.argv, input())\nsys.stderr.write('own')\nsys.exit(7)"

    done = run_text(tmp_path, source, "--help", "--force", "a b", stdin="typed\n").check(7)

    assert done.out == "__main__ ['script.py', '--help', '--force', 'a b'] typed\n"
    assert done.err == "own"


def test_a_module_runs_with_its_package(tmp_path):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text("VALUE = 3")
    (tmp_path / "pack/__main__.py").write_text("from . import VALUE\nprint(VALUE, __name__)")

    assert in_process_of_its_own("run", "-m", "pack", cwd=tmp_path).check().out == "3 __main__\n"
    in_process_of_its_own("run", "-m", "other", cwd=tmp_path).refused("no module other")


def test_a_traceback_shows_only_the_scripts_lines(tmp_path):
    (tmp_path / "helper.py").write_text("print 'old'\n\n1 / 0\n")

    done = run_text(tmp_path, "import helper\n").check(1)

    assert 'helper.py", line 3' in done.err
    assert "legacy_tf1" not in done.err


def test_a_signal_reaches_the_script(tmp_path):
    (tmp_path / "a.py").write_text("import time\nprint('ready', flush=True)\ntime.sleep(60)")
    command = [*LOCKSTEP, "run", tmp_path / "a.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=clean_environment()) as process:
        process.stdout.readline()
        process.terminate()

    assert process.returncode == -signal.SIGTERM


def test_a_missing_script_is_named():
    run_command("lockstep", "run", "nowhere.py").refused("nowhere.py")
    run_command("lockstep", "run", "--python=2").refused("SCRIPT")


@pytest.mark.parametrize(
    ("script", "record"),
    [("python2/main.py", "python2/printed.txt"), ("python2/meanings.py", "python2/meanings.txt")],
)
def test_python_2_prints_what_it_did_on_2_7(script, record):
    done = in_process_of_its_own("run", SCRIPTS / script).check()

    assert done.out == (SCRIPTS / record).read_text("utf-8")
    assert "Running as Python 2" in done.err


def test_numpy_and_pillow_compute_what_they_did():
    done = in_process_of_its_own("run", SCRIPTS / "old_numpy.py").check()

    assert done.out == (SCRIPTS / "old_numpy.txt").read_text()


@pytest.mark.parametrize(("flag", "printed"), [("--python=2", "3\n"), ("--python=3", "3.5\n")])
def test_the_flag_decides_where_nothing_shows_the_version(tmp_path, flag, printed):
    assert run_text(tmp_path, "print(7 / 2)", flags=[flag]).check().out == printed


@pytest.mark.parametrize(
    ("source", "is_old"),
    [
        ("for i in xrange(3): pass", True),
        ("both = a.values() + b.values()", True),
        ("first = map(int, words)[0]", True),
        ("import cPickle", True),
        ("from six.moves import xrange\nxrange(3)", False),
        ("try:\n    import cPickle\nexcept ImportError:\n    pass", False),
        ("import sys\nif sys.version_info < (3,):\n    unicode", False),
        ("print(7 / 2)", False),
    ],
)
def test_the_version_is_told_from_any_file_of_the_program(tmp_path, source, is_old):
    (tmp_path / "main.py").write_text("import helper")
    (tmp_path / "helper.py").write_text(source)

    assert bool(python_2_evidence(tmp_path / "main.py", tmp_path)) == is_old


def test_libraries_and_the_users_own_modules_keep_their_meaning(tmp_path):
    (tmp_path / "commands.py").write_text("OWN = True")
    source = "import commands, statistics, sys, numpy\nprint commands.OWN, statistics.mean([1, 2])"

    done = run_text(tmp_path, source + ", numpy.float(2), hasattr(sys.modules['numpy'], 'float')")

    assert done.check().out == "True 1.5 2.0 False\n"


OLD_WORLD = """
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib.layers.python.layers import layers, utils
from tensorflow.contrib.framework.python.ops import arg_scope
from tensorflow.python.ops import control_flow_ops
flags = tf.app.flags
flags.DEFINE_integer("steps", 1e3, "")
flags.DEFINE_string("log_dir", "logs", "")
flags.FLAGS._parse_flags()
flags.FLAGS.added = 4
print(sorted(flags.FLAGS.__flags.items()))
x = tf.concat(0, [tf.pack([tf.mul(2.0, 3.0)]), [1.0]])
print(tf.Variable(1.0).op.type, x.shape[0].value, layers.conv2d is slim.conv2d, tf.__version__)
print(control_flow_ops.cond(x[0] > 0, lambda: x, lambda: -x).op.type, tf.Session().run(x))
tf.contrib.cudnn_rnn.CudnnLSTM
"""


@pytest.mark.slow
def test_tensorflow_is_tf1_and_what_is_missing_is_named(tmp_path):
    done = run_text(tmp_path, OLD_WORLD, "--unknown=1").check(1)

    assert done.out.splitlines() == [
        "[('added', 4), ('log_dir', 'logs'), ('steps', 1000.0)]",
        "VariableV2 2 True 1.15.5",
        "Merge [6. 1.]",
    ]
    last = done.err.splitlines()[-1]
    assert "script.py, line 16: tensorflow.contrib.cudnn_rnn.CudnnLSTM is not" in last
    assert "CudnnCompatibleLSTMCell" in last


@pytest.mark.slow
def test_one_call_does_the_same_in_a_notebook():
    cell = "import legacy_tf1.runtime as r; r.activate(); import tensorflow as tf; "
    cell += "print(tf.contrib.layers.fully_connected(tf.zeros([1, 2]), 3).op.name)"

    printed = subprocess.check_output([LOCKSTEP[0], "-c", cell], env=clean_environment(), text=True)

    assert printed == "fully_connected/Relu\n"


def test_a_latex_preamble_may_be_a_list(tmp_path):
    source = "import matplotlib as m\nm.rcParams['pgf.preamble'] = ['a', 'b']\n"

    assert run_text(tmp_path, source + "print(m.rcParams['pgf.preamble'])").check().out == "a\nb\n"


@pytest.mark.slow
def test_a_channels_first_script_trains_on_any_processor(tmp_path):
    source = """import tensorflow as tf
maps = tf.layers.conv2d(tf.ones([2, 3, 8, 8]), 4, 3, data_format="channels_first")
pooled = tf.layers.max_pooling2d(maps, 2, 2, data_format="channels_first")
train, session = tf.train.AdamOptimizer().minimize(pooled), tf.Session()
session.run(tf.global_variables_initializer())
print(session.run([pooled * 2, train])[0].shape)
"""
    assert run_text(tmp_path, source).check().out == "(2, 4, 3, 3)\n"
