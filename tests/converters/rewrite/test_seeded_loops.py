"""Scripts with varied loops migrate whole, and print what the old ones print."""

from pathlib import Path

import pytest

from tests.converters.test_random_loops import printed_by_the_old_script
from tests.support.commands import run_command
from tests.support.projects import assert_same_lines, run_new
from tests.support.random_loops import Script

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_folder")]


@pytest.mark.parametrize("seed", range(24))
def test_the_new_script_prints_what_the_old_one_does(seed):
    Path("loop.py").write_text(Script(seed).plain_text)
    run_command("lockstep", "migrate", "--output=out", "loop.py").check()
    new = run_new("out", "loop.py").stdout.splitlines()
    assert len(new) >= 44
    assert_same_lines(new, printed_by_the_old_script().splitlines())
