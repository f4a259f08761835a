import json

import numpy as np
import pytest
import tf_keras as k

from tests.support.checkpoints import assert_same_bits, load_tensors, save_tensors
from tests.support.own_models import lockstep, model_flag
from tests.support.zoo import recurrent_port, stack


def port():
    return stack(k, [2], k.layers.Dense(2, name="a"), k.layers.Dense(2, name="b"))


@pytest.fixture
def convert(tmp_path):
    """Converts two layers that nothing but a map tells apart."""
    shapes = {"w": (2, 2), "b": 2}
    names = [f"{layer}/{part}" for layer in ("left", "right") for part in shapes]
    tensors = {name: np.ones(shapes[name[-1]], np.float32) for name in names}
    prefix = save_tensors(tmp_path / "model.ckpt", tensors)
    return lambda *flags: lockstep("convert", prefix, tmp_path / "out", model_flag(port), *flags)


def sources(outcome):
    return [source for row in outcome.json()["map"] for source in row["sources"]]


def as_json(variables, version=1):
    return json.dumps({"format_version": version, "variables": variables}, indent=2)


def test_a_draft_with_gaps_is_written_and_one_entry_completes_it(convert, tmp_path):
    path = tmp_path / "map.json"
    convert(f"--write_map={path}").refused(path)
    draft = json.loads(path.read_text())["variables"]
    assert draft["a/kernel"] == {"from": None, "candidates": ["left/w", "right/w"]}
    path.write_text(as_json(draft | {"a/kernel": "right/w"}))
    assert sources(convert(f"--map={path}", "--json")) == ["right/w", "right/b", "left/w", "left/b"]
    convert(f"--write_map={path}").refused("--force")


@pytest.mark.parametrize("name", ["map.json", "map.csv", "map.tsv"])
def test_a_written_map_gives_the_same_weights(zoo, name, tmp_path):
    command = ("convert", zoo("recurrent").prefix, model_flag(recurrent_port, k), "--json")
    lockstep(*command, tmp_path / "a", f"--write_map={tmp_path / name}").check()
    again = lockstep(*command, tmp_path / "b", f"--map={tmp_path / name}").json()
    assert {row["matched_by"] for row in again["map"]} == {"map"}
    first, second = (load_tensors(tmp_path / side) for side in "ab")
    assert_same_bits(first, second)


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff\n" + as_json({"a/kernel": "right/w:0"})).replace("\n", "\r\n\r\n").encode(),
        as_json({"a/kernel": {"from": ["right/w"]}}).encode("utf-16"),
        b"a/kernel right/w",
        b'\xef\xbb\xbfMy map\r\n\r\n"Variable";"From";"As"\r\n"a/kernel";"right/w";""\r\n;;\r\n',
        b"from\tnote\tvariable\nright/w\tthe encoder\ta/kernel\n",
        b"# b/kernel, right/w\na/kernel, right/w\n",
    ],
)
def test_maps_as_people_save_them(convert, content, tmp_path):
    (tmp_path / "map.txt").write_bytes(content)
    assert sources(convert(f"--map={tmp_path}/map.txt", "--json"))[0] == "right/w"


def test_keep_leaves_a_variable_as_the_model_made_it(convert, tmp_path):
    (tmp_path / "map.json").write_text(as_json({"a/kernel": "left/w", "a/bias": {"as": "keep"}}))
    done = convert(f"--map={tmp_path}/map.json", "--json").json()
    assert done["unused"] == ["left/b"]
    biases = [v for v in load_tensors(tmp_path / "out").values() if v.shape == (2,)]
    assert sorted(bias[0] for bias in biases) == [0, 1]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, "Cannot read"),
        ("", "no row"),
        ('{"format_version": 1,\n"variables": {', "line 2"),
        ("[1]", "format_version"),
        ('{"format_version": 1}', '"variables"'),
        (as_json({}, version=2), "version 2"),
        ("format_version,2\na/kernel,left/w", "version 2"),
        (as_json({"a/kernal": "left/w"}), "Did you mean a/kernel?"),
        ("a/kernal,lift/w\nb/kernel,right/w", "Did you mean a/kernel?"),
        (as_json({"a/kernel": "lift/w"}), "Did you mean left/w?"),
        (as_json({"a/kernel": "left/b"}), "shape [2, 2]"),
        (as_json({"a/kernel": ["left/w", "right/w"]}), "shape [2, 2]"),
        (as_json({"a/kernel": {"from": "left/w", "as": "lstm_kernel"}}), "shape [2, 2]"),
        (as_json({"a/kernel": {"from": "left/w", "as": "flip"}}), "flip"),
        (as_json({"a/kernel": 3}), "quotes"),
        ("a/kernel,left/w\na/kernel,right/w", "two entries"),
    ],
)
def test_a_broken_map_is_refused(convert, content, phrase, tmp_path):
    path = tmp_path / "map.txt"
    if content is not None:
        path.write_text(content)
    convert(f"--map={path}").refused(path, phrase)
    assert not (tmp_path / "out").exists()
