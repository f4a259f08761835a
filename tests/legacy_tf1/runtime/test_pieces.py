"""Each piece that the runtime writes or patches, against TensorFlow 1.15.5 and SciPy 1.2."""

import numpy as np
import pytest

from tests.support.old_scripts import in_process_of_its_own
from tests.support.real_tf1 import SCRIPTS, run_in_tf1

pytestmark = pytest.mark.slow


def by_case(path):
    cases = {}
    with np.load(path) as file:
        for key in file:
            case, _, name = key.partition(":")
            cases.setdefault(case, {})[name] = file[key]
    return cases


RECORDED = by_case(SCRIPTS / "contrib_pieces.npz")


def assert_same(found, expected):
    assert "error" not in found, str(found["error"])
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert (found[name].shape, found[name].dtype.kind) == (value.shape, value.dtype.kind), name
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, 1e-4, 1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], value, name)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("pieces") / "found.npz"
    in_process_of_its_own("run", SCRIPTS / "contrib_pieces.py", path).check()
    return by_case(path)


@pytest.mark.parametrize("case", RECORDED)
def test_names_outputs_and_gradients_are_the_recorded_ones(ours, case):
    assert_same(ours[case], RECORDED[case])


def test_the_record_is_what_real_tf1_gives(tmp_path):
    run_in_tf1("contrib_pieces.py", tmp_path / "found.npz")

    found = by_case(tmp_path / "found.npz")
    assert found.keys() == RECORDED.keys()
    for case, expected in RECORDED.items():
        assert_same(found[case], expected)


def test_every_public_name_of_tf1_is_there_or_named_as_missing(tmp_path):
    (tmp_path / "names.txt").write_text(run_in_tf1("public_names.py"))

    done = in_process_of_its_own("run", SCRIPTS / "public_names.py", tmp_path / "names.txt")

    assert len((tmp_path / "names.txt").read_text().split()) > 2000
    assert done.check().out.split() == (SCRIPTS / "public_names_missing.txt").read_text().split()
