"""Scripts with varied loops are ported and migrated, and then repeat the old calls."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from converters.api import GenerateOptions, RunOptions, port, run
from converters.generate.trainer_side import imported
from tests.support.commands import run_command
from tests.support.old_scripts import clean_environment
from tests.support.random_loops import Script

pytestmark = pytest.mark.usefixtures("forked_runtime")
QUICK = 3
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= QUICK)) for seed in range(60)]


def printed_by_the_old_script():
    """Runs it on real TensorFlow 1.15 where that is at hand."""
    if python := os.environ.get("LOCKSTEP_TF1_PYTHON"):
        return subprocess.check_output([python, "loop.py"], env=clean_environment(), text=True)
    return run_command("lockstep", "run", "loop.py").check().out


def logged_calls():
    printed = printed_by_the_old_script()
    calls = [json.loads(line[4:]) for line in printed.splitlines() if line.startswith("CALL")]
    return list(itertools.dropwhile(lambda call: call[0] != "TRAIN", calls))


def entry_for(names, line, feed):
    entries = [*names["steps"].values(), names["predict"]]
    fitting = [
        entry
        for entry in entries
        if f"loop.py:{line}" in entry.get("places", ())
        if all(feed.get(tensor, value) == value for tensor, value in entry["switches"].items())
    ]
    return max(fitting, key=lambda entry: len(entry["outputs"]))


def assert_same(got, expected, what):
    np.testing.assert_allclose(
        np.reshape(got, np.shape(expected)), expected, 2e-3, 2e-4, err_msg=what
    )


def replayed(train, names, calls, saves):
    """Makes the same calls of the new code. Returns the methods in the order in which they ran."""
    trainer, methods = train.load(), []
    for kind, line, feed, got in calls:
        if kind == "save":
            saved = trainer.save(saves)
        elif kind == "restore":
            trainer.restore(saved)
        elif kind == "end":
            for tensor, value in got.items():
                if variable := names["variables"].get(tensor.removesuffix(":0")):
                    code = variable["attribute"]
                    assert_same(eval(code, {}, vars(trainer)).numpy(), value, tensor)
        else:
            entry = entry_for(names, line, feed)
            if kind == "SET":
                feed = dict(zip(entry["inputs"], feed.values(), strict=True))
            arguments = {key: feed[t] for t, key in entry["inputs"].items() if t in feed}
            results = getattr(trainer, entry["method"])(**arguments)
            for tensor, value in got.items():
                assert_same(results[entry["outputs"].get(tensor, "loss")], value, f"line {line}")
            methods.append(entry["method"])
    return methods


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_called_equal_repeats_the_whole_run(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("converters.generate.pipeline._report", lambda *_: None)
    script = Script(seed)
    Path("loop.py").write_text(script.text)

    run("loop.py", [], RunOptions(capture="capture", capture_calls=2))
    found = port("capture", "out", GenerateOptions(keras=2 + seed % 2)).comparison

    assert found.word == ("EQUAL" if script.is_coverable else "INCOMPLETE"), found.verdict()
    if not script.is_coverable:
        assert "in the middle of the run" in found.verdict()
        return
    calls, names = logged_calls(), json.loads(Path("out/port.json").read_text())
    assert len(calls) >= 40
    assert len({len(call[2].get("Placeholder:0", ())) for call in calls}) > 5
    with imported(tmp_path / "out") as train:
        methods = replayed(train, names, calls, tmp_path / "saves")
        cycle = [name for count, steps in train.SCHEDULE for name in steps * count]
    scheduled = [name for name in methods if name in cycle]
    assert scheduled == list(itertools.islice(itertools.cycle(cycle), len(scheduled)))
    if cycle:
        assert not script.features & {"phases", "head", "rollback"}
