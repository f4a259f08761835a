import dataclasses
import shutil

import pytest

from lockstep_common.registry import NAMES, program_named
from tests.support.arcface import shallow_network
from tests.support.commands import run_command
from tests.support.reid import shallow_backbone

pytestmark = pytest.mark.usefixtures("without_grappler")
SMALL = {
    "reid": {"batch_size": 4},
    "motivation": {"fc1_size": 32, "fc2_size": 24},
    "dnagan": {"height": 16, "width": 16, "attributes": ("Bangs",)},
}


@pytest.mark.slow
@pytest.mark.parametrize("program", NAMES)
def test_demo_hands_over_and_ends_with_the_verdict(tmp_path, program, monkeypatch):
    kind = type(program_named(program))
    usual = kind.sample

    def small(self, folder):
        sample = usual(self, folder)
        return dataclasses.replace(sample, flags=sample.flags | SMALL.get(program, {}))

    monkeypatch.setattr(kind, "sample", small)
    flags = [f"--output={tmp_path}", "--steps=2", "--compare_steps=1"]
    with shallow_network(), shallow_backbone():
        lines = run_command("lockstep", "demo", program, *flags).check().out.splitlines()
    report = tmp_path / program / "report.html"
    assert [line.split()[:2] for line in lines[3:7]] == [
        ["TF1", "1-1"],
        ["TF1", "2-2"],
        ["TF2", "3-3"],
        ["TF2", "4-4"],
    ]
    assert "bit for bit" in lines[-3]
    assert lines[-2].startswith("Verdict: EQUAL")
    assert lines[-1] == f"Report: {report}"
    assert report.read_text().count("<img") == 3
    shutil.rmtree(tmp_path)


def test_demo_keeps_out_of_other_peoples_folders(tmp_path):
    (tmp_path / "ocr" / "data").mkdir(parents=True)
    run_command("lockstep", "demo", f"--output={tmp_path}").refused("no demo wrote")
    assert (tmp_path / "ocr" / "data").exists()
