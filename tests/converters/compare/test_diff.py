import base64
import re

import numpy as np
import pytest

from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command


def diff(*arguments):
    return run_command("lockstep", "diff", *arguments)


def traces(folder, first, second):
    np.savez(folder / "a.npz", **first)
    np.savez(folder / "b.npz", **second)
    return folder / "a.npz", folder / "b.npz"


def test_first_difference_follows_the_order_of_computation(tmp_path):
    keys = ["final/w", "step10/loss", "step2/loss", "step2/layer/z", "step2/layer/a", "step1/loss"]
    files = traces(
        tmp_path, dict.fromkeys(keys, 1.0), dict.fromkeys(keys, 2.0) | {"step1/loss": 1.0}
    )
    first = diff(*files, "--json").json(status=1)["first_difference"]
    assert (first["phase"], first["layer"]) == ("step 2", "z")
    diff(*files, "--tolerance=0.6").check()


def test_checkpoints_by_value_or_by_move(tmp_path):
    start, a, b = (
        save_tensors(tmp_path / f"{name}.ckpt", {"net/w": np.float32(value)})
        for name, value in (("start", 1), ("a", 1.1), ("b", 1.1001))
    )
    assert "bit for bit" in diff(a, a).check().out
    assert "net/w" in diff(a, b).check(1).out
    diff(a, b, f"--start={start}").check()
    wider = save_tensors(tmp_path / "wider.ckpt", {"net/w": np.float64(np.float32(1.1))})
    assert "float64" in diff(a, wider).check(1).out


def test_report_is_self_contained_and_names_stay_text(tmp_path):
    name = "step0/layer/<script>alert(1)</script>$\\frac$"
    report = tmp_path / "report.html"
    diff(*traces(tmp_path, {name: 1.0}, {name: np.nan}), f"--report={report}").check(1)
    page = report.read_text()
    assert re.search(r"<body>\s*<header class=\"different\">\s*<h1>Different", page)
    assert "<script" not in page and "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 2
    for source in sources:
        kind, _, content = source.partition(",")
        assert kind == "data:image/svg+xml;base64"
        assert b"<svg" in base64.b64decode(content)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "cut off"),
        (lambda path: np.savez(path, x=np.array([{}], object)), "not a readable array"),
        (lambda path: np.savez(path, **{"meta/format_version": 99}), "Upgrade"),
    ],
)
def test_bad_trace(tmp_path, write, cause):
    a, b = traces(tmp_path, {"x": 1.0}, {"x": 1.0})
    write(b)
    diff(a, b).refused("b.npz", cause)


def test_nothing_to_compare_is_not_equality(tmp_path):
    a, b = traces(tmp_path, {}, {})
    diff(a, b).refused("no tensors")
    diff(a, save_tensors(tmp_path / "m.ckpt", {"w": 1.0})).refused("two of one kind")
