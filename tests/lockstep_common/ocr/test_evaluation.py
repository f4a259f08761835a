import math

import pytest

from lockstep_common.ocr.evaluation import score


def test_figures_worked_by_hand():
    found = score(["hello", "abc", "x"], ["helo", "abc", "yz"], [1.0, 3.0, math.inf], False)
    assert (found.words, found.correct, found.infeasible_words) == (3, 1, 1)
    assert found.mean_ctc_loss == 2
    assert found.mean_edit_distance == 1
    assert found.word_error_rate == pytest.approx(2 / 3)
    assert found.character_error_rate == pytest.approx(3 / 9)
