"""Each path against TensorFlow 1.15.5, and the two against each other, for every recorded case."""

import shutil

import pytest

from tests.support.checkpoints import assert_same_bits, load_tensors
from tests.support.commands import run_command
from tests.support.reference import FOLDER, ReferenceCase
from tf2.speed import choice

pytestmark = pytest.mark.full_size
# `make test` compares the paths of the larger networks on small versions of them.
CASES = [
    pytest.param(path.stem, marks=[] if path.stem.startswith("ocr") else [pytest.mark.slow])
    for path in sorted(FOLDER.glob("*.json"))
]


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield ReferenceCase(request.param, folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def traces(case):
    return {impl: case.trace(impl) for impl in ("tf1", "tf2")}


@pytest.mark.parametrize("impl", ["tf1", "tf2"])
def test_path_matches_tensorflow_1_15(case, traces, impl):
    assert case.mismatches(case.mapped(traces[impl])) == {}


def test_tf2_matches_without_its_fast_paths_as_on_a_gpu(case, monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, "all")
    assert case.mismatches(case.trace_in_memory("tf2")) == {}


def test_paths_match_each_other(traces):
    outcome = run_command("lockstep", "diff", traces["tf1"], traces["tf2"]).check()
    assert "EQUAL" in outcome.out


def test_checkpoint_returns_from_tf2_bit_for_bit(case):
    there, back = case.folder / "there", case.folder / "back"
    run_command("lockstep", "convert", case.checkpoint, there, *case.flags).check()
    run_command("lockstep", "convert", there, back, "--to=tf1").check()
    assert_same_bits(case.start, load_tensors(back))
