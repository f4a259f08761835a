"""Each call of the old API gives what TensorFlow 1.15.5, or Keras 2.2.4 on it, was recorded to."""

import pytest

from tests.support.api_records import differences, read_record
from tests.support.old_scripts import in_process_of_its_own
from tests.support.real_tf1 import SCRIPTS

pytestmark = pytest.mark.slow
UNDEFINED_IN_TF1 = {
    # Whether NaN won depended on its place.
    "tf.reduce_max(nans, 1)",
    "tf.reduce_min(nans, 1)",
    # A pole, or 0/0, which gave NaN.
    "tf.digamma(mask)",
    "tf.reduce_prod(ties)",
    "tf.reduce_prod(zeros, axis=1)",
    "tf.cumprod(ties, 1)",
    "tf.norm(zeros, axis=1)",
    "tf.nn.weighted_moments(m, [1], mask)",
    *(
        f"tf.nn.embedding_lookup_sparse(m, sparse_ids, {weights}, combiner='{combiner}')"
        for weights in ("sparse_weights", "sparse_weights.__mul__(0.)")
        for combiner in ("mean", "sqrtn")
    ),
}


@pytest.mark.parametrize(
    ("keras", "record", "excused"),
    [("own", "api_calls.npz", UNDEFINED_IN_TF1), ("separate", "keras_calls.npz", set())],
)
def test_only_what_tf1_left_undefined_differs(keras, record, excused, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS", keras)
    in_process_of_its_own("run", SCRIPTS / "api_calls.py", tmp_path / "found.npz").check()

    found, expected = read_record(tmp_path / "found.npz"), read_record(SCRIPTS / record)
    assert found.keys() == expected.keys()
    differing = {call: d for call in expected if (d := differences(found[call], expected[call]))}
    assert {call: differing[call] for call in differing.keys() - excused} == {}
    assert excused <= differing.keys()
