import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from lockstep_common.arcface.bin_file import read_bin
from lockstep_common.formats.records import read_records
from tests.support.arcface import encoded, picture, write_rec
from tests.support.commands import run_command


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def people(tmp_path):
    for number, name in enumerate(["Zoë Ray/1.jpg", "Al/2.JPG", "Al/more/1.jpg"]):
        path = tmp_path / "people" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(number))
    return tmp_path / "people"


def prepare(output, *flags):
    return run_command("lockstep", "prepare", "arcface", f"--output={output}", "--json", *flags)


def faces_in(output):
    return [(r["image_raw"][0], r["label"][0]) for r in read_records(output / "train.tfrecords")]


def test_folders_become_classes_and_jpegs_stay_as_they_are(people, output):
    (people / "Al" / "._2.JPG").write_bytes(b"resource fork")
    (people / "Empty").mkdir()
    assert prepare(output, f"--images={people}").json()["counts"] == {"records": 3, "classes": 2}
    assert set(faces_in(output)) == {(encoded(0), 1), (encoded(1), 0), (encoded(2), 0)}
    description = json.loads((output / "train.tfrecords.json").read_text())
    assert description["identities"] == ["Al", "Zoë Ray"]


@pytest.mark.parametrize("form", ["RGBA", "CMYK", "rotated", "large"])
def test_other_images_become_upright_jpegs(tmp_path, output, form):
    path = tmp_path / "people" / "Al" / "1.jpg"
    path.parent.mkdir(parents=True)
    if form == "rotated":
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        picture(0).rotate(90).save(path, exif=exif)
    elif form == "large":
        picture(0, (250, 250)).save(path)
    else:
        picture(0).convert(form).save(path, "PNG" if form == "RGBA" else "JPEG")
    prepare(output, f"--images={tmp_path / 'people'}", "--resize").check()
    image = Image.open(io.BytesIO(faces_in(output)[0][0]))
    assert (image.format, image.mode) == ("JPEG", "RGB")
    assert np.abs(np.asarray(image, int) - np.asarray(picture(0))).mean() < 4


@pytest.mark.parametrize(
    ("data", "cause"), [(b"text", "not an image"), (encoded(0, (96, 112)), "96×112")], ids=range(2)
)
def test_a_bad_image_is_named_or_skipped(people, output, data, cause):
    (people / "Al" / "3.jpg").write_bytes(data)
    prepare(output, f"--images={people}").refused(people / "Al" / "3.jpg", cause)
    assert not output.exists()
    done = prepare(output, f"--images={people}", "--skip_bad").json()
    assert (done["counts"]["records"], done["skipped"]) == (3, 1)


def test_rec_is_shuffled_and_loses_its_bookkeeping(tmp_path, output):
    images = {key: ((key // 3, 0.5), encoded(key)) for key in range(1, 9)}
    rec = write_rec(tmp_path / "train.rec", {**images, 9: ((1, 3), b""), 0: ((9, 10), b"")})
    assert prepare(output, f"--rec={rec}").json()["counts"] == {"records": 8, "classes": 3}
    shuffled = faces_in(output)
    prepare(output, f"--rec={rec}", "--noshuffle", "--force").check()
    assert faces_in(output) == [(data, labels[0]) for labels, data in images.values()] != shuffled
    assert sorted(shuffled) == sorted(faces_in(output))


def test_a_cut_off_rec_is_named_or_salvaged(tmp_path, output):
    rec = write_rec(tmp_path / "train.rec", {key: ((0,), encoded(key)) for key in (1, 2, 3)})
    rec.write_bytes(rec.read_bytes()[:-100])
    prepare(output, f"--rec={rec}").refused(rec, "record 3", "cut off")
    assert not output.exists()
    assert prepare(output, f"--rec={rec}", "--skip_bad").json()["skipped"] == 1


@pytest.mark.parametrize("label", [-1, 0.5, float("nan")])
def test_a_rec_label_that_is_no_class_is_named(tmp_path, output, label):
    rec = write_rec(tmp_path / "train.rec", {4: ((label,), encoded(0))})
    prepare(output, f"--rec={rec}").refused(rec, "record 4", "not a class")


def test_exactly_one_source_is_needed(people, output):
    prepare(output).refused("--images, --rec and --sample")
    prepare(output, "--sample", f"--images={people}").refused("one of")
    prepare(output, f"--images={people / 'Zoë Ray'}").refused("no folder with images")


def test_sample_fits_the_class_count_and_holds_its_pairs_out(output):
    prepare(output, "--sample", "--num_classes=3").check()
    jpegs, labels = zip(*faces_in(output), strict=True)
    images, same = read_bin(output / "pairs.bin")
    assert set(labels) == {0, 1, 2}
    assert not set(map(bytes, images)) & set(jpegs)
    assert np.mean(same) == 0.5
