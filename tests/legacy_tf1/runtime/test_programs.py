import re

import pytest

from converters.implementations import open_checkpoint
from tests.support import old_scripts
from tests.support.commands import run_command
from tests.support.old_scripts import assert_near, copy_of, files_in, in_process_of_its_own

NUMBER = re.compile(r"-?\d+\.\d+")
AFRESH = "char_lstm"


@pytest.mark.parametrize(
    "name",
    [n if n == AFRESH else pytest.param(n, marks=pytest.mark.slow) for n in old_scripts.NAMES],
)
def test_a_program_prints_and_saves_what_it_did_on_tf1(name, tmp_path, monkeypatch, forked_runtime):
    work = copy_of(name, tmp_path)
    before = {path: content for path, content in files_in(work).items() if path.suffix == ".py"}
    monkeypatch.chdir(work)
    words = "run", "train.py", "--train_dir=run", "--steps=4"

    done = in_process_of_its_own(*words) if name == AFRESH else run_command("lockstep", *words)

    printed, expected = done.check().out, "\n".join(old_scripts.recorded(name)[0]["printed"])
    assert NUMBER.sub("#", printed).strip() == NUMBER.sub("#", expected)
    assert_near(NUMBER.findall(printed), NUMBER.findall(expected), 1e-4)
    old_scripts.assert_ends_as_on_tf1(name, open_checkpoint(work / "run"))
    assert all(path.read_bytes() == content for path, content in before.items())
    assert not list(work.rglob("__pycache__"))
