"""The manual's commands, run as they are written, and its links."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from converters.implementations import open_checkpoint
from tests.support.commands import run_command

pytestmark = pytest.mark.usefixtures("without_grappler")
ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def lines_in(page, language):
    blocks = re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S
    )
    return [line for block in blocks for line in block.splitlines()]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs a page's commands beside the examples, and returns what they printed."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def run(program, *words):
        if program == "make":  # These would start the tests again.
            return subprocess.check_output(["make", "--dry-run", *words], cwd=ROOT, text=True)
        if program == "cd":
            monkeypatch.chdir(*words)
            return ""
        if program != "python":
            return run_command(program, *words).check().out
        if words[0] == "-m":
            return run_command(*words[1:]).check().out
        return subprocess.check_output([sys.executable, *words], text=True)

    return lambda page: "".join(
        run(*shlex.split(line, comments=True)) for line in lines_in(page, "sh")
    )


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/migrating.md"])
def test_the_commands_run(page, run_page):
    run_page(page)
    assert "<h1>Equal</h1>" in Path("report.html").read_text("utf-8")
    assert list(Path("new").glob("*.index"))
    assert Path("served/saved_model.pb").exists() == (page == "README.md")
    files = [*Path("examples/forecast").glob("*.py"), *Path().glob("migrated/*.py")]
    shown = "".join(file.read_text() for file in files)
    assert [line for line in lines_in(page, "python") if line.strip(" .") not in shown] == []


def test_the_page_on_programs_has_the_commands_of_the_readme():
    assert set(lines_in("docs/programs.md", "sh")) < set(lines_in("README.md", "sh"))


@pytest.mark.slow
def test_the_page_on_old_scripts(run_page, forked_runtime):
    assert "Adam(learning_rate=0.01" in run_page("docs/old-scripts.md")


@pytest.mark.slow
def test_the_page_on_porting(run_page, forked_runtime):
    Path("loader.py").write_text("\n".join(lines_in("docs/porting.md", "python")))
    printed = run_page("docs/porting.md")
    assert [line for line in lines_in("docs/porting.md", "text") if line not in printed] == []
    assert "19 train_step loss" in printed
    assert open_checkpoint("outputs/back")["global_step"] == 20


def test_the_guide_for_contributors_quotes_real_code():
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("converters/generate/*/*.py"))
    quoted = [*lines_in("CONTRIBUTING.md", "python"), *lines_in("CONTRIBUTING.md", "text")]
    assert quoted and [line for line in quoted if line not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
