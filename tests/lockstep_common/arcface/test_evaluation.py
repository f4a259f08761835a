"""Pair files and the report, with a face's own pixels standing in for the network."""

import io

import numpy as np
import pytest
from PIL import Image

from lockstep_common.arcface.bin_file import write_bin
from lockstep_common.arcface.evaluation import evaluate_with, show
from lockstep_common.arcface.pairs import read_pairs
from lockstep_common.arcface.settings import EvaluationOptions, Settings
from lockstep_common.errors import InputError
from tests.support.arcface import encoded

ROWS = ["Al/Al_0001.jpg Al/Al_0002.jpg 1", "Al/Al_0001.jpg Bo/Bo_0001.jpg 0"] * 5
IMAGES, SAME = [encoded(seed) for seed in (0, 0, 0, 1)] * 5, [True, False] * 5


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("Al/Al_0001.jpg", 0), ("Al/Al_0002.jpg", 0), ("Bo/Bo_0001.jpg", 1)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(seed))
    (tmp_path / "Bo/at home.jpg").write_bytes(encoded(1))
    write_bin(tmp_path / "lfw.bin", IMAGES, SAME)
    return tmp_path


def pairs_of(folder, lines):
    (folder / "pairs.txt").write_bytes("\n".join(lines).encode())
    return read_pairs(EvaluationOptions(datasets=folder / "pairs.txt"))


def embed_pixels(faces):
    rows = np.stack([np.asarray(Image.open(io.BytesIO(face))).ravel() - 127.5 for face in faces])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def evaluate(embed=embed_pixels, **options):
    options = EvaluationOptions(datasets="lfw.bin", **options)
    return evaluate_with(lambda *_: embed, Settings(checkpoint="run", batch_size=3), options)


@pytest.mark.parametrize(
    "lines",
    [
        ROWS,
        ["\ufeffMy pairs\r", "first;second;same\r", *(r.replace(" ", ";") + "\r" for r in ROWS)],
        [row.replace("/", "\\").replace(" 1", " TRUE").replace(" 0", " False") for row in ROWS],
        [f"{row[-1]} {row[:-2]}" for row in ROWS],
        ["10\t300", *["Al\t1\t2", "Al\t1\tBo\t1"] * 5],
        [",a,b,same", *(f"{number},{row.replace(' ', ',')}" for number, row in enumerate(ROWS))],
        [f"{row.upper().replace(' ', ';')};checked" for row in ROWS],
        [row.replace("Bo/Bo_0001", "Bo/at home") for row in ROWS],
    ],
    ids=["plain", "spreadsheet", "windows", "verdict first", "lfw", "pandas", "remarks", "spaces"],
)
def test_lists_as_people_write_them(folder, lines):
    pairs = pairs_of(folder, lines)
    assert (next(pairs.batches(20)), pairs.same.tolist()) == (IMAGES, SAME)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*ROWS, "Al/Al_0001.jpg gone.jpg 1"], r"pairs\.txt, line 11: .* no image gone\.jpg"),
        ([*ROWS, "Al/Al_0001.jpg Al/Al_0002.jpg maybe"], r"pairs\.txt, line 11"),
        (["Al/Al_0001.jpg Al/Al_0002.jpg maybe", *ROWS], r"pairs\.txt, line 1:"),
        (ROWS[:9], "at least 10 pairs"),
        (ROWS[:1] * 10, "needs both kinds"),
    ],
)
def test_a_bad_list_is_named(folder, lines, message):
    with pytest.raises(InputError, match=message):
        pairs_of(folder, lines)


def test_bad_pairs_are_skipped_whole_and_counted(folder, capsys):
    lines = ["Al/Al_0001.jpg Al/Al_0002.jpg ?", *ROWS, "Al/Al_0001.jpg gone.jpg 1"]
    (folder / "Bo/cut.jpg").write_bytes(encoded(1)[:900])
    (folder / "pairs.txt").write_text("\n".join([*lines, "Al/Al_0001.jpg Bo/cut.jpg 0"]))
    pairs = read_pairs(EvaluationOptions(datasets="pairs.txt", skip_bad=True))
    assert (next(pairs.batches(99)), pairs.same.tolist()) == (IMAGES, SAME)
    assert "left out: 3" in capsys.readouterr().err


def test_a_wrong_size_in_a_bin_is_named_or_resized(folder):
    write_bin(folder / "lfw.bin", [*IMAGES[:-1], encoded(1, (96, 112))], SAME)
    with pytest.raises(InputError, match=r"lfw\.bin, image 20 is 96×112"):
        evaluate()
    assert evaluate(resize=True, roc="").accuracy == 1


def test_pairs_survive_odd_batches_and_get_a_plot(folder, capsys):
    found = evaluate(dataset_name="LFW")
    assert (found.accuracy, found.true_accept_rate, found.false_accept_rate) == (1, 1, 0)
    assert Image.open(folder / "LFW_roc.png").size == (540, 540)
    show(found, as_json=False)
    assert "1.0000 ± 0.0000" in capsys.readouterr().out


def test_embeddings_that_are_not_finite_give_no_figure():
    with pytest.raises(InputError, match="run gives embeddings that are not finite"):
        evaluate(lambda faces: np.full((len(faces), 2), np.nan))


@pytest.mark.parametrize("option", [{"roc": "lfw.bin"}, {"ckpt_restore_dir": "another"}])
def test_wrong_options_are_refused(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))}"):
        evaluate(**option)
