"""The proof of a model whose weights lie on disk, and of steps that XLA compiles."""

from pathlib import Path

import numpy as np
import pytest

from converters.proving import proof, timing
from converters.rewrite import program
from lockstep_common.call_logs import LogWriter, records_in
from tests.support.projects import run_new

pytestmark = pytest.mark.usefixtures("own_folder")
WIDE = """
h = tf.nn.dropout(tf.layers.dense(tf.layers.dense(x, 300), 300, name="wide"), 0.9)
loss = mse(tf.layers.dense(h, 1))
train = tf.train.MomentumOptimizer(0.01, 0.5).minimize(loss)
s = start()
for i in range(3): print('%.4f' % s.run([train, loss], feed())[1])
"""


def test_a_log_gives_back_large_and_small_arrays():
    arrays = {"large": np.arange(2**17.0).reshape(2, -1), "small": np.float32([1, 2])}
    with open("log", "wb") as file:
        writer = LogWriter(file)
        for _ in range(2):
            writer.write({"after": {name: writer.stored(own) for name, own in arrays.items()}})
    records = list(records_in("log"))
    assert len(records) == 2 and not isinstance(records[1]["after"]["large"], np.ndarray)
    assert all(np.array_equal(r["after"][name], arrays[name]) for r in records for name in arrays)


@pytest.mark.slow
def test_a_wrong_update_of_a_weight_on_disk_is_found(migrated, monkeypatch):
    rewrite = program.rewrite

    def with_a_fault(*arguments):
        rewritten = rewrite(*arguments)
        frozen = rewritten.files["s.py"].replace(
            'name="wide"', 'name="wide", kernel_constraint=abs'
        )
        rewritten.files["s.py"] = frozen
        return rewritten

    monkeypatch.setattr(program, "rewrite", with_a_fault)
    monkeypatch.setattr("converters.migration._Migration._with_steps", lambda _, found, __: found)
    assert "update wide/kernel" in migrated(WIDE).check(1).out


@pytest.mark.slow
@pytest.mark.parametrize("is_right", [True, False])
def test_a_mark_for_xla_stays_only_if_the_step_proves_equal(is_right, migrated, monkeypatch):
    def with_marks(files, gains):
        number = next(n for n, own in enumerate(files["s.py"].split("\n"), 1) if ".step(" in own)
        gains["s.py", number] = 2.0
        marked = timing.with_marks(files, gains)
        return marked if is_right else marked | {"s.py": marked["s.py"].replace("0.5", "0.6")}

    monkeypatch.setattr(proof, "with_marks", with_marks)
    migrated(WIDE).check()
    text = Path("out/s.py").read_text()
    assert ("@faithful.jit_compile\n@faithful.step" in text) == is_right
    assert text.startswith("import ported") and len(run_new("out", "s.py").stdout.split()) == 3
