"""Lists and arrays as users bring them, sound and not."""

import tracemalloc

import numpy as np
import pytest

from lockstep_common.errors import InputError
from lockstep_common.formats import npz
from lockstep_common.motivation.arrays import read_vectors
from lockstep_common.motivation.examples import open_split, read_list, training_batch
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import Settings
from tests.support import motivation
from tests.support.commands import run_command


@pytest.fixture
def data(tmp_path):
    return motivation.write_sample(tmp_path / "data")


def change(path, key, edit):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {key: edit(arrays[key])})


def row_on_line(data, split, line):
    return read_list(data / "list" / f"{split}.list")[line - 1].row


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg\tto eat\t7\t1\nb.jpg\tto ride route 66\t3\t0\n",
        "\ufeffa.jpg\tto eat\t7\t1\r\n\r\nb.jpg\t\t3\t0",
        'My list\nimage,phrase,row,n\na.jpg,to eat, then sleep,7,1\nb.jpg,"x, y",3.0,0\n',
        "a.jpg to eat a meal 7 1\n# c.jpg gone 9 9\nb.jpg to rest 3 0\n",
        ",image,phrase,row,n\n0,a.jpg,to eat,7.0e+00,1\n1,b.jpg,to rest,3,0\n",
        "a.jpg\tto eat\t7\t1\nb.jpg to rest 3 0\n",
        "a.jpg;to eat;7;1;a note\nb.jpg;to rest;3;0;\n",
    ],
)
def test_lists_are_read_however_they_were_saved(tmp_path, text):
    (tmp_path / "list").write_text(text, encoding="utf-8", newline="")
    assert [entry[1:] for entry in read_list(tmp_path / "list")] == [("a.jpg", 7), ("b.jpg", 3)]


@pytest.mark.parametrize("line", [1, 2])
@pytest.mark.parametrize(
    "bad",
    [
        "b.jpg\tto rest\tthree\t0",
        "b.jpg\t3\t0",
        "b.jpg",
        "b.jpg\tto rest\t66\t3\t0",
        "Total\t\t10\t1",
    ],
)
def test_a_bad_line_is_named_and_never_skipped(tmp_path, bad, line):
    lines = ["a.jpg\tto eat\t7\t1"] * 2
    lines.insert(line - 1, bad)
    (tmp_path / "list").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"list, line {line}: expected"):
        read_list(tmp_path / "list")


@pytest.mark.parametrize("impl", ["tf1", "tf2"])
@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("row", [2048, -1])
def test_a_row_outside_the_arrays_is_refused(data, tmp_path, impl, split, row):
    path = data / "list" / f"{split}.list"
    path.write_text(f"a.jpg\tto eat\t0\t0\nb.jpg\tto rest\t{row}\t0\n")
    outcome = motivation.train(impl, data, tmp_path / "run", "--batch_size=1")
    outcome.refused(f"{path}, line 2", f"row {row} is outside", "skipthoughts.npz")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("impl", ["tf1", "tf2"])
@pytest.mark.parametrize("label", [17, -1, 2.5, np.nan])
def test_a_label_outside_the_classes_is_refused(data, tmp_path, impl, label):
    is_bad = np.arange(2048) == row_on_line(data, "train", 3)
    change(data / "clusters_256.npz", "mc", lambda labels: np.where(is_bad, label, labels))
    outcome = motivation.train(impl, data, tmp_path / "run")
    outcome.refused("train.list, line 3", f"clusters_256.npz is {label}", "0 to 16")


@pytest.mark.parametrize(
    ("file", "key", "edit", "cause"),
    [
        ("skipthoughts.npz", "a", lambda a: a * np.nan, "NaN"),
        ("skipthoughts.npz", "a", lambda a: a[:, :5], "different shapes"),
        ("skipthoughts.npz", "s", lambda a: a.ravel(), "[rows, width]"),
        ("skipthoughts.npz", "m", lambda a: a.astype(object), "pickled objects"),
        ("clusters_100.npz", "ac", lambda a: a[:9], "2048 rows"),
    ],
)
def test_bad_arrays_are_refused(data, tmp_path, file, key, edit, cause):
    change(data / file, key, edit)
    motivation.train("tf2", data, tmp_path / "run").refused(data / file, cause)


def test_damaged_and_missing_files_are_refused(data, tmp_path):
    path = data / "clusters_100.npz"
    path.write_bytes(path.read_bytes()[:-40])
    motivation.train("tf2", data, tmp_path / "run").refused(path, "cut off")
    np.savez(path, other=[1])
    motivation.train("tf2", data, tmp_path / "run").refused(path, "no array named sc")
    path.unlink()
    motivation.train("tf2", data, tmp_path / "run").refused(path, "No such file")


def test_a_batch_larger_than_the_list_is_refused(data, tmp_path):
    outcome = motivation.train("tf2", data, tmp_path / "run", "--batch_size=800", "--gpu_num=2")
    outcome.refused("train.list", "1536 examples", "--batch_size")


def test_data_that_do_not_fit_the_checkpoint_are_refused(data, tmp_path):
    checkpoint = motivation.write_original(tmp_path / "start.ckpt")
    np.savez(data / "skipthoughts.npz", **dict.fromkeys("asm", np.ones((2048, 5))))
    flags = [f"--data_dir={data}", f"--checkpoint={checkpoint}"]
    run_command("legacy_tf1.motivation.evaluate", *flags).refused("skipthoughts.npz", "size=5")


def test_doubles_and_column_labels_read_the_same(data):
    before = open_split(Settings(data_dir=data), "test")[1].take(slice(None))
    change(data / "skipthoughts.npz", "a", lambda a: a.astype(np.float64))
    change(data / "clusters_100.npz", "sc", lambda a: a[:, None].astype(np.float32))
    after = open_split(Settings(data_dir=data), "test")[1].take(slice(None))
    for name, array in before.items():
        np.testing.assert_array_equal(after[name], array, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda a: a.astype(">f8")])
def test_vectors_are_read_by_row_however_they_are_stored(tmp_path, save, arrange):
    stored = dict(zip("asm", np.arange(36, dtype=np.float32).reshape(3, 4, 3), strict=True))
    save(tmp_path / "v.npz", **{key: arrange(array) for key, array in stored.items()})
    rows = np.array([3, 0, 3])
    for head, vectors in read_vectors(tmp_path / "v.npz").items():
        np.testing.assert_array_equal(vectors[rows], stored[head[0]][rows], strict=True)


def test_vectors_stay_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "_BLOCK_BYTES", 2**16)
    np.savez(tmp_path / "v.npz", **dict.fromkeys("asm", np.ones((2000, 1000), np.float32)))
    tracemalloc.start()
    read_vectors(tmp_path / "v.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_each_step_draws_a_fresh_sample_without_replacement(data):
    settings, examples = open_split(Settings(data_dir=data, batch_size=200), "train")
    first, second = (training_batch(examples, settings, step) for step in (0, 1))
    assert len(np.unique(first["scenes"], axis=0)) == 200
    assert all(not np.array_equal(first[name], second[name]) for name in first)
    assert first["dropout/sc_fc1"].mean() == pytest.approx(0.5, abs=0.01)
    assert not np.array_equal(first["dropout/sc_fc1"], first["dropout/ac_fc1"])


@pytest.mark.parametrize(
    ("edit", "towers", "cause"),
    [
        ({"ac_labels": np.array([0, 100, 0])}, 1, r"ac_labels\[1\] is 100"),
        ({"dropout/sc_fc2": np.full((3, 2), 2.0)}, 1, "not a mask"),
        ({}, 2, "do not split evenly"),
    ],
)
def test_a_bad_feed_is_refused(edit, towers, cause):
    feed = {f"{head}_labels": np.zeros(3, int) for head in motivation.HEADS}
    with pytest.raises(InputError, match=f"feed.npz: .*{cause}"):
        PROGRAM.check_feed(feed | edit, Settings(gpu_num=towers), "feed.npz")
