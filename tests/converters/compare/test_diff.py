import base64
import re

import numpy as np
import pytest
import tensorflow as tf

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


X, Y = np.random.default_rng(0).standard_normal((2, 8, 10)).astype(np.float32)


def masked(values, mask, columns=1):
    return np.concatenate([values[:, columns:], np.full((8, columns), mask, np.float32)], 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"y": masked(X, -1e9)}, {"y": masked(Y, -1e9)}),
        ({"y": masked(X, -1e4, 9)}, {"y": masked(X + 0.5, -1e4, 9)}),
        ({"y": masked(X, -1e9) / 1e3}, {"y": masked(X * 1.01, -1e9) / 1e3}),
        ({"y": X + masked(0 * X, -1e4)}, {"y": X * 1.01 + masked(0 * X, -1e4)}),
        ({"ids": [50000, 1]}, {"ids": [50000.0, 2.0]}),
        ({"start/logits": X}, {"start/logits": Y}),
        ({"a": X, "meta/loss": X}, {"a": X, "meta/loss": Y}),
        ({"start/w": X, "final/w": X + 1}, {"start/w": Y, "final/w": X + 1}),
        ({"z": X + 1j * Y}, {"z": X - 1j * Y}),
        ({"h": np.float16(X)}, {"h": np.float16(X * 1.02)}),
    ],
)
def test_nothing_hides_a_difference(first, second, tmp_path):
    diff(*traces(tmp_path, first, second)).check(1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (masked(X, -1e9), masked(X * (1 + 1e-6), -1e9)),
        (np.float32([5e4, 3e4, 7e4, 0.01]), np.float32([5e4, 3e4, 7e4, 0.012])),
        (np.complex64(X + 1j * Y), np.complex64((X + 1j * Y) * (1 + 2e-7))),
        (np.float16(X), np.nextafter(np.float16(X), np.float16(9))),
        (X.astype(tf.bfloat16.as_numpy_dtype), (X * 1.004).astype(tf.bfloat16.as_numpy_dtype)),
        (np.array(["é".encode()]), np.array(["é"])),
        (np.array([True]), np.array([True])),
    ],
)
@pytest.mark.parametrize("key", ["y", "step0/grad/w"])
def test_rounding_and_spelling_are_no_difference(key, first, second, tmp_path):
    diff(*traces(tmp_path, {key: first}, {key: second})).check()


@pytest.mark.parametrize(
    ("first", "second", "gap"),
    [
        ({}, {}, "updates"),
        ({"meta/note": "a"}, {"meta/note": "b"}, "meta/note"),
        ({"empty": X[:0]}, {"empty": X[:0]}, "empty"),
        (
            {"step0/grad/a": X * 1e3, "step0/grad/b": Y * 1e-5},
            {"step0/grad/a": X * 1e3, "step0/grad/b": Y * -1e-5},
            "gradient b",
        ),
        ({"start/w": X, "final/w": np.nextafter(X, np.float32(9))}, {"final/w": X}, "update w"),
        (
            {"final/bn/moving_mean": X * 1e-8, "final/bn/moving_variance": np.abs(X)},
            {"final/bn/moving_mean": Y * 1e-8, "final/bn/moving_variance": np.abs(X)},
            "bn/moving_mean",
        ),
    ],
)
def test_gaps_stand_in_the_console_the_json_and_the_report(first, second, gap, tmp_path):
    files = traces(tmp_path, first | {"step0/loss": 1.0}, second | {"step0/loss": 1.0})
    printed = diff(*files, f"--report={tmp_path}/r.html").check().out
    assert gap in printed.partition("Not judged:")[2]
    assert (
        gap in (tmp_path / "r.html").read_text().partition("Not judged:")[2].partition("</ul>")[0]
    )
    found = diff(*files, "--json").json()
    assert "loss" in found["judged"] and any(gap in line for line in found["not_judged"])


@pytest.mark.parametrize(
    ("first", "second"), [({"a": X}, {"b": X}), ({"a": X[:0]},) * 2, ({"a": X * np.nan},) * 2]
)
def test_no_evidence_is_no_verdict(first, second, tmp_path):
    diff(*traces(tmp_path, first, second)).refused("nothing to compare")


def free_run(first_layer=0.0, last_layer=0.0, logits=0.0, first_gradient=0.0):
    """A trace of three steps, with these relative errors."""
    trace = {"step0/logits": 1.0, "step1/logits": 1.0, "step2/logits": 1 + logits}
    for name, error in (("first/kernel", first_layer), ("last/kernel", last_layer)):
        trace |= {f"start/{name}": 1.0, f"final/{name}": 1 + 0.01 * (1 + error)}
        trace |= {f"step0/grad/{name}": 1 + first_gradient, f"final/{name}/Adam": 1 + error}
    return trace


def test_what_a_flipped_relu_does_to_later_steps_is_no_difference(tmp_path):
    files = traces(tmp_path, free_run(), free_run(first_layer=0.03, logits=2e-4))
    assert "output logits (rounding had parted the two runs)" in diff(*files).check().out
    diff(*files, "--tolerance=1e-4").check(1)


@pytest.mark.parametrize(
    "errors",
    [
        {"first_layer": 0.03, "last_layer": 0.03},  # Another update rule.
        {"first_layer": 0.2},
        {"logits": 2e-4},  # The weights agree, so they explain nothing.
        {"first_layer": 0.03, "logits": 1e-2},
        {"first_layer": 0.03, "first_gradient": 0.05},
    ],
)
def test_what_no_flip_explains_is_a_difference(errors, tmp_path):
    diff(*traces(tmp_path, free_run(), free_run(**errors))).check(1)
