import numpy as np
import pytest

from converters.compare.findings import Comparison, Kind
from converters.compare.judge import Judge, Tolerances

JUDGE = Judge(Tolerances(), ("A", "B"))
VALUES = np.random.default_rng(0).normal(size=600_000).astype(np.float32)


def changed(values, index, to):
    values = values.copy()
    values[index] = to
    return values


def output(first, second):
    return JUDGE.value(Kind.OUTPUT, "x", first, second)


def test_one_wrong_element_among_many_is_found():
    finding = output(VALUES, changed(VALUES, 500_000, VALUES[500_000] + 0.01))
    assert not finding.passes
    assert finding.error == pytest.approx(0.01 / np.abs(VALUES).max(), rel=1e-3)
    assert "element [500000]" in finding.detail
    assert not JUDGE.gradient("w", VALUES, changed(VALUES, 7, 6.0), floor=0).passes


def test_equal_means_are_not_equality():
    assert not output(VALUES, VALUES[::-1]).passes


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_error_is_relative_to_the_scale(scale):
    assert output(VALUES * scale, VALUES * scale * (1 + 1e-6)).passes
    assert not output(VALUES * scale, VALUES * scale * (1 + 1e-3)).passes


@pytest.mark.parametrize(
    ("first", "second", "detail"),
    [
        (np.ones(2), None, "missing from B"),
        (None, np.ones(2), "missing from A"),
        (np.ones((2, 1)), np.ones(2), "shape is (2, 1) in A and (2,) in B"),
        (np.ones(2), np.array([1, np.nan]), "element [1] is 1.0 in A and nan in B"),
        (np.array(np.inf), np.array(-np.inf), "inf in A and -inf in B"),
        (np.array([2**60]), np.array([2**60 + 1]), "element [0]"),
        (np.array([b"a"]), np.array([b"b"]), "element [0]"),
    ],
)
def test_what_cannot_be_compared_differs(first, second, detail):
    finding = output(first, second)
    assert not finding.passes
    assert detail in finding.detail


def test_same_nan_on_both_sides_warns_and_hides_nothing():
    values = np.array([np.nan, np.inf, 1.0])
    assert output(values, values).passes
    assert output(values, values).warning
    assert not output(values, changed(values, 2, 2.0)).passes


def test_an_update_is_judged_by_its_move():
    moved, short = VALUES + np.float32(1e-4), VALUES + np.float32(0.9e-4)
    assert output(moved, short).passes
    assert not JUDGE.update("w", moved, short, VALUES, None).passes
    assert not JUDGE.outcome("w", moved, VALUES, VALUES).passes
    assert JUDGE.update("w", moved, np.nextafter(moved, np.inf), VALUES, None).passes


def test_a_flipped_tiny_gradient_excuses_its_own_element_only():
    start, gradient = np.zeros(3, np.float32), np.array([1, 1, 1e-9], np.float32)
    gradients = (gradient, changed(gradient, 2, -1e-9))
    step = np.full(3, -1e-3, np.float32)
    assert JUDGE.update("w", step, changed(step, 2, 1e-3), start, gradients).passes
    assert not JUDGE.update("w", step, changed(step, 0, -0.99e-3), start, gradients).passes


def test_gradients_below_the_floor_are_noise():
    assert JUDGE.gradient("b", VALUES * 1e-9, VALUES * -1e-9, floor=1e-5).passes
    assert not JUDGE.gradient("b", VALUES * 1e-6, VALUES * -1e-6, floor=1e-5).passes


def test_the_real_error_stands_beside_its_allowance():
    moved = VALUES + np.float32(1e-4)
    finding = JUDGE.update("w", moved, np.nextafter(moved, np.inf), VALUES, None)
    assert finding.passes and finding.allowance > 0
    assert finding.error == pytest.approx(np.spacing(np.abs(moved).max()) / 1e-4, rel=0.02)
    assert Comparison({}, [finding]).summary()[0][3:5] == ("4.7e-03", finding.allowed)
