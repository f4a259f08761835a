"""`--model=FILE.py:FACTORY`, right and wrong."""

import pytest

from tests.support.own_models import lockstep

LAYERS = "[keras.layers.Dense(4, 'tanh') for _ in range(3)]"
GOOD = f"import keras\ndef build():\n    return keras.Sequential({LAYERS})\n"
CLASS = "import tensorflow as tf\nclass build(tf.Module):\n    def __init__(self):\n"
CLASS += "        self.w = tf.Variable(tf.ones([7, 7]))\n"


def run(command, saved, tmp_path, spec):
    if command == "convert":
        return lockstep(command, saved.prefix, tmp_path / "out", f"--model={spec}", "--json")
    flags = (f"--graph={saved.prefix}", f"--report={tmp_path}/out/report.html", "--json")
    return lockstep(command, f"--model={spec}", *flags)


@pytest.mark.parametrize("command", ["convert", "compare"])
def test_a_file_may_print_and_import_its_neighbour_when_called(zoo, command, tmp_path):
    (tmp_path / f"{command}_layers.py").write_text(GOOD)
    (tmp_path / "port.py").write_text(
        f"print('hello')\ndef build():\n    import {command}_layers as m\n    return m.build()\n"
        "if __name__ == '__main__':\n    raise SystemExit(3)\n"
    )
    outcome = run(command, zoo("unnamed"), tmp_path, f"{tmp_path}/port.py:build")
    assert outcome.json()
    assert "hello" in outcome.err


@pytest.mark.parametrize("command", ["convert", "compare"])
@pytest.mark.parametrize(
    ("code", "factory", "phrase"),
    [
        (None, ":build", "no file"),
        (GOOD, "", "FILE.py:FACTORY"),
        (GOOD, ":biuld", "Did you mean build?"),
        ("def build(:\n", ":build", "SyntaxError"),
        ("\0\1", ":build", "null bytes"),
        ("import no_such_module\n", ":build", "line 1, raised ModuleNotFoundError"),
        ("def build():\n    1 / 0\n", ":build", "line 2, raised ZeroDivisionError"),
        ("def build(size):\n    pass\n", ":build", "size"),
        ("import sys\nsys.exit(0)\n", ":build", "SystemExit"),
        ("def build():\n    pass\n", ":build", "gives a NoneType"),
        (GOOD.replace("Dense(4, 'tanh')", "ReLU()"), ":build", "variables"),
        (GOOD.replace("Dense(4, 'tanh')", "Conv2D(4, 3)"), ":build", "raised ValueError"),
        (CLASS, ":build", "unfilled"),
    ],
)
def test_a_broken_model_is_refused(zoo, command, code, factory, phrase, tmp_path):
    if code is not None:
        (tmp_path / "port.py").write_text(code)
    run(command, zoo("unnamed"), tmp_path, f"{tmp_path}/port.py{factory}").refused(
        "port.py", phrase
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "flag", "phrase"),
    [
        ("out.npz", "--force", ".weights.h5"),
        ("out", "--to=tf1", "Name the old checkpoint with --like"),
        ("out", "--scope=nowhere", "nowhere"),
        ("out", "--optimizer_state=Adam", "no optimizer Adam"),
        ("out.weights.h5", "--optimizer_state=Adam", "cannot hold"),
    ],
)
def test_flags_that_cannot_be_met(zoo, name, flag, phrase, tmp_path):
    (tmp_path / "port.py").write_text(GOOD)
    model = f"--model={tmp_path}/port.py:build"
    lockstep("convert", zoo("unnamed").prefix, tmp_path / name, model, flag).refused(phrase)
    assert not (tmp_path / name).exists()
