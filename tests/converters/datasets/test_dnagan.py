import numpy as np
import pytest
from PIL import Image

from converters.datasets import dnagan
from lockstep_common.dnagan import alignment, annotations, records, sample
from lockstep_common.formats.records import read_records
from tests.support.commands import run_command


@pytest.fixture
def raw(tmp_path):
    """Three faces as CelebA's PNG edition has them: the lists say .jpg."""
    random = np.random.default_rng(0)
    faces = [sample.draw_face([], random) for _ in range(3)]
    (tmp_path / "images").mkdir()
    for number, face in enumerate(faces):
        Image.fromarray(face.pixels).save(tmp_path / "images" / f"{number}.png")
    (tmp_path / "labels.csv").write_text("id,Bangs,Male\n0.jpg,1,-1\n1.jpg,-1,-1\n2.jpg,-1,1\n")
    rows = [f"{n}.jpg {' '.join(map(str, face.landmarks.flat))}" for n, face in enumerate(faces)]
    (tmp_path / "landmarks.txt").write_text("\n".join(rows))
    return faces


def prepare(folder, *more):
    places = {"images": "images", "labels": "labels.csv", "output": "out"}
    arguments = [f"--{flag}={folder / name}" for flag, name in places.items()]
    return run_command("lockstep", "prepare", "dnagan", *arguments, *more)


def stored(folder):
    return [record for file in records.record_files(folder) for record in read_records(file)]


def test_images_are_stored_raw_with_their_labels_in_shards(raw, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "RECORDS_PER_FILE", 2)
    prepare(tmp_path).check()
    assert len(records.record_files(tmp_path / "out")) == 2
    assert stored(tmp_path / "out")[2] == {
        "image/id_name": [b"2.jpg"],
        "image/height": [218],
        "image/width": [178],
        "image/encoded": [raw[2].pixels.tobytes()],
        "Bangs": [-1],
        "Male": [1],
    }
    listed = (tmp_path / "out" / records.ATTRIBUTE_FILE).read_text()
    assert listed == "3\nBangs Male\n0.jpg  1 -1\n1.jpg -1 -1\n2.jpg -1  1\n"


def test_landmarks_put_the_pupils_on_the_template(raw, tmp_path):
    prepare(tmp_path, f"--landmarks={tmp_path / 'landmarks.txt'}").check()
    found = stored(tmp_path / "out")
    assert len(found) == 3
    for record in found:
        pixels = np.frombuffer(record["image/encoded"][0], np.uint8).reshape(256, 256, 3)
        for x, y in np.rint(alignment.TEMPLATE[:2]).astype(int):
            assert pixels[y, x].max() < 50 < 180 < pixels[y, [x - 12, x + 12]].min()


def test_bad_image_stops_it_or_is_skipped(raw, tmp_path):
    (tmp_path / "images/1.png").write_text("not a picture")
    (tmp_path / "images/2.png").unlink()
    prepare(tmp_path).refused("1.png is not an image", "--skip_bad")
    assert not (tmp_path / "out").exists()
    assert "has no image 2.jpg" in prepare(tmp_path, "--skip_bad").check().err
    listed = annotations.read_attributes(tmp_path / "out" / records.ATTRIBUTE_FILE)
    assert (list(listed.labels), len(stored(tmp_path / "out"))) == (["0.jpg"], 1)


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ("7.jpg" + " 50" * 10, "has no row for 0.jpg"),
        ("0.jpg" + " 900" * 10, "outside its 178×218"),
    ],
)
def test_landmarks_of_other_images_are_refused(raw, tmp_path, row, phrase):
    (tmp_path / "landmarks.txt").write_text(row)
    prepare(tmp_path, f"--landmarks={tmp_path / 'landmarks.txt'}").refused("landmarks.txt", phrase)


def test_ambiguous_image_name_is_refused(raw, tmp_path):
    Image.fromarray(raw[0].pixels).save(tmp_path / "images/0.bmp")
    prepare(tmp_path).refused("0.jpg may be", "0.bmp", "0.png")


def test_source_list_is_never_replaced(raw, tmp_path):
    labels = (tmp_path / "labels.csv").rename(tmp_path / records.ATTRIBUTE_FILE)
    prepare(tmp_path, f"--labels={labels}", f"--output={tmp_path}", "--force").refused(labels)
    assert labels.read_text().startswith("id,Bangs")


def test_sample_is_seeded_and_fills_every_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(dnagan, "_SAMPLE_COUNTS", {"train": 4, "test": 2})

    def faces(name, seed):
        options = [f"--output={tmp_path / name}", f"--seed={seed}", "--attributes=Male"]
        run_command("lockstep", "prepare", "dnagan", "--sample", *options).check()
        splits = (stored(tmp_path / name / split) for split in ("train", "test"))
        return [record["image/encoded"][0] for split in splits for record in split]

    first = faces("first", 0)
    assert faces("again", 0) == first
    assert len({*first, *faces("other", 1)}) == 12
    assert records.stream_lengths(tmp_path / "first/test", [*sample.ATTRIBUTES, "Male"]) == [1] * 10
    assert (tmp_path / "first/faces/bangs_0.png").is_file()


@pytest.mark.parametrize("attribute", sample.ATTRIBUTES)
def test_each_sample_attribute_is_drawn(attribute):
    plain, marked = (sample.draw_face(a, np.random.default_rng(0)) for a in ([], [attribute]))
    assert 0.005 < np.any(plain.pixels != marked.pixels, axis=2).mean() < 0.2
