import json

import numpy as np
import pytest

from converters.datasets import motivation as motivation_clusters
from converters.datasets.motivation_table import read_phrases
from lockstep_common.motivation.examples import read_list
from tests.support import motivation
from tests.support.commands import run_command

ROWS = 60
GROUPS = {"a": np.arange(ROWS) % 3, "s": np.arange(ROWS) % 4, "m": np.arange(ROWS) % 5}
COUNTS = ("--ac_classes=3", "--sc_classes=4", "--mc_classes=5")


@pytest.fixture
def raw(tmp_path):
    """Two rows to an image, and vectors in well-separated groups."""
    random = np.random.default_rng(0)
    vectors = {k: np.eye(9)[g] + random.normal(0, 0.02, (ROWS, 9)) for k, g in GROUPS.items()}
    np.savez(tmp_path / "vectors.npz", **vectors)
    lines = [
        f"café {i // 2}.jpg\tdo {a}\tplace {s}\tto get {m}"
        for i, (a, s, m) in enumerate(zip(*GROUPS.values(), strict=True))
    ]
    (tmp_path / "table.tsv").write_text("\n".join(lines), encoding="utf-8")
    return tmp_path


def prepare(raw, *flags, output="out"):
    files = [f"--table={raw / 'table.tsv'}", f"--vectors={raw / 'vectors.npz'}"]
    arguments = ["motivation", *files, f"--output={raw / output}", "--json", *flags]
    return run_command("lockstep", "prepare", *arguments)


def edit_table(raw, edit):
    lines = (raw / "table.tsv").read_text(encoding="utf-8").splitlines()
    (raw / "table.tsv").write_text("\n".join(edit(lines)), encoding="utf-8")


def lists(folder):
    return [read_list(folder / "list" / f"{split}.list") for split in ("train", "test")]


def test_clusters_follow_the_vectors_and_the_result_trains(raw):
    prepare(raw, *COUNTS).check()
    labels = {**np.load(raw / "out/clusters_100.npz"), **np.load(raw / "out/clusters_256.npz")}
    names = json.loads((raw / "out/classes.json").read_text())["names"]
    for head, phrase in {"ac": "do", "sc": "place", "mc": "to get"}.items():
        assert [names[head][n] for n in labels[head]] == [f"{phrase} {g}" for g in GROUPS[head[0]]]
    train, test = lists(raw / "out")
    assert sorted(entry.row for entry in train + test) == list(range(ROWS))
    assert all(entry.image == f"café {entry.row // 2}.jpg" for entry in train + test)
    assert len(test) == 16
    assert not {entry.image for entry in train} & {entry.image for entry in test}
    motivation.train("tf2", raw / "out", raw / "run", "--max_steps=1").check()
    assert motivation.state(raw / "run")["var_name/beta_learn"].shape == (5, 3)


def test_centres_fitted_to_a_sample_still_label_every_row(raw, monkeypatch):
    monkeypatch.setattr(motivation_clusters, "MAX_FITTED_BYTES", 30 * 9 * 4)
    prepare(raw, *COUNTS).check()
    labels = np.load(raw / "out/clusters_256.npz")["mc"]
    assert len(set(zip(labels, GROUPS["m"], strict=True))) == len(set(labels)) == 5


def test_the_seed_decides_clusters_and_split(raw):
    def result(seed, output):
        prepare(raw, "--mc_classes=12", f"--seed={seed}", output=output).check()
        return np.load(raw / output / "clusters_256.npz")["mc"].tolist(), lists(raw / output)

    first, again, other = result(1, "first"), result(1, "again"), result(2, "other")
    assert first == again
    assert first[0] != other[0]
    assert first[1] != other[1]


def test_fewer_distinct_vectors_than_classes_each_get_their_own(raw):
    np.savez(raw / "vectors.npz", **{key: np.eye(9)[groups] for key, groups in GROUPS.items()})
    assert prepare(raw).json()["counts"]["motivation classes used"] == 5
    assert len(json.loads((raw / "out/classes.json").read_text())["names"]["mc"]) == 256


def test_a_split_column_decides_the_lists(raw):
    def with_split(lines):
        marked = [f"{line}\t{'Test' if i < 3 else 'train'}" for i, line in enumerate(lines)]
        return ["image\taction\tscene\tmotivation\tsplit", *marked]

    edit_table(raw, with_split)
    prepare(raw).check()
    assert [entry.row for entry in lists(raw / "out")[1]] == [0, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        'a.jpg,run,the park,"to get fit, fast"\n',
        "A title of four\n\nScene;Motivation;ID;Image path;Action\r\n"
        "the park;to get fit, fast;7;a.jpg;run\r\n",
        "\ufeffname\tactions\tscenes\tmotivations\na.jpg\trun\tthe  park\tto get fit, fast",
    ],
)
def test_tables_are_read_however_they_were_saved(tmp_path, text):
    (tmp_path / "table").write_text(text, encoding="utf-8", newline="")
    assert [row.fields for row in read_phrases(tmp_path / "table")] == [
        {"image": "a.jpg", "action": "run", "scene": "the park", "motivation": "to get fit, fast"}
    ]


def test_a_bad_row_is_named_or_left_out_with_its_vectors(raw):
    edit_table(raw, lambda lines: [*lines[:4], lines[4].rpartition("\t")[0], *lines[5:]])
    prepare(raw).refused("table.tsv, line 5", "motivation is empty", "--skip_bad")
    assert not (raw / "out").exists()
    assert prepare(raw, "--skip_bad").json()["skipped"] == 1
    kept = np.delete(np.load(raw / "vectors.npz")["a"], 4, axis=0).astype(np.float32)
    np.testing.assert_array_equal(np.load(raw / "out/skipthoughts.npz")["a"], kept)


def test_inputs_that_do_not_fit_are_refused(raw):
    prepare(raw, "--test_share=0").refused("table.tsv", "no row to test on")
    prepare(raw, "--sample").refused("either")
    np.savez(raw / "vectors.npz", **dict.fromkeys("asm", np.full((ROWS, 2), np.inf)))
    prepare(raw).refused("table.tsv, line 1", "vectors.npz holds NaN or infinity")
    edit_table(raw, lambda lines: lines[1:])
    prepare(raw).refused("table.tsv has 59 rows", "vectors.npz has 60")
    assert not (raw / "out").exists()


def test_the_source_is_never_replaced(raw):
    source = (raw / "vectors.npz").rename(raw / "skipthoughts.npz")
    before = source.read_bytes()
    prepare(raw, f"--vectors={source}", "--force", output=".").refused("would replace", source)
    assert source.read_bytes() == before
