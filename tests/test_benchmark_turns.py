"""The benchmark's processes take turns, and time only their own steps."""

import pytest

from benchmarks.turns import WARM_UP_STEPS, taking_turns

STEPS = """
import json, sys
from benchmarks.turns import Stopwatch
watch = Stopwatch(100)
while not watch.is_done:
    with open(sys.argv[1], "a") as log:
        log.write(sys.argv[2])
    watch.end_step()
print(json.dumps(watch.figures()))
"""


def test_a_process_steps_only_when_it_is_its_turn(tmp_path):
    log = tmp_path / "log"
    with (
        taking_turns(["-c", STEPS, str(log), "a"], 3) as first,
        taking_turns(["-c", STEPS, str(log), "b"], 2) as second,
    ):
        for runner in (first, second, second, first, first):
            runner.step()
        assert [len(runner.finish()["seconds"]) for runner in (first, second)] == [3, 2]
    assert log.read_text() == "a" * WARM_UP_STEPS + "b" * WARM_UP_STEPS + "abbaa"


def test_a_process_that_fails_gives_its_message():
    failing = taking_turns(["-c", "raise SystemExit('no ' + 'data')"], 1)
    with pytest.raises(RuntimeError, match="no data"), failing:
        pass
