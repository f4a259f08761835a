import json
import struct

import pytest
from PIL import Image

from lockstep_common.formats.records import read_records
from lockstep_common.ocr.settings import ALPHABET
from tests.support.commands import run_command
from tests.support.ocr import train
from tf2.checkpoints.reading import open_checkpoint


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    (folder / "1").mkdir(parents=True)
    for name in ("a.png", "b é.JPG", "1/115_Lube_45484.jpg", "1/7_x_9.jpg"):
        Image.new("L", (120, 64), 200).save(folder / name)
    return folder


def prepare(images, table, *flags, encoding="utf-8"):
    (images / "labels.txt").write_bytes(table.encode(encoding))
    output = images.parent / "records"
    return run_command(
        "lockstep", "prepare", "ocr", f"--images={images}", f"--output={output}", *flags
    )


def words(images, alphabet=ALPHABET):
    records = read_records(images.parent / "records" / "words-00000.tfrecord")
    return ["".join(alphabet[index] for index in record["label"]) for record in records]


@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        ("a.png,007\nb é.JPG,NA\n", "utf-8"),
        ("a.png\t007\r\n\r\nb é.JPG\tNA", "utf-8-sig"),
        ("My words\n\nPath;Text\na.png; 007;\nb é.JPG; NA;\n;;\n", "utf-16"),
        ('"a.png" "007"\n"b é.JPG"   NA\n', "utf-8"),
        ("id,Label,file,size\n1,007,a.png,3\n2,NA,b é.JPG,4\n", "utf-8"),
        ("a.png 007\n# gone.png old\nb é.JPG NA\n", "utf-8"),
        ("007 a.png\nNA b é.JPG\n", "utf-8"),
        ("word list\nA.PNG\t007\nB e\u0301.jpg\tNA\n", "utf-8"),
        ("007,a.png\nNA,b é.JPG\n", "utf-8"),
        ("007|a.png\n# a note\nNA|b é.JPG\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(images, table, encoding):
    prepare(images, table, encoding=encoding).check()
    assert words(images) == ["007", "NA"]


def test_mjsynth_annotations(images):
    prepare(images, "./1/115_Lube_45484.jpg 45484\n./1/7_x_9.jpg 9\n").check()
    assert words(images) == ["Lube", "x"]


@pytest.mark.parametrize(("width", "stored", "used"), [(0, 60, 60), (100, 100, 60), (40, 40, 40)])
def test_widths(images, width, stored, used):
    prepare(images, "a.png,a\n", f"--width={width}").check()
    (record,) = read_records(images.parent / "records" / "words-00000.tfrecord")
    assert (struct.unpack("<3i", record["shape"][0]), record["width"]) == ((32, stored, 3), [used])
    assert set(record["image"][0][: used * 3]) == {200}
    assert set(record["image"][0][used * 3 : stored * 3]) <= {0}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.png,a", "gone.png"),
        ("labels.txt,a", "not an image"),
        ("a.png,ü", "U WITH DIAERESIS"),
        ("a.png,", "empty"),
        ("a.png,x,y", "more fields"),
        ("a.p", "expected an image's path"),
    ],
)
def test_bad_row_stops_or_is_skipped(images, row, cause):
    prepare(images, f"a.png,ok\n{row}\n").refused("labels.txt, line 2", cause, "--skip_bad")
    assert not (images.parent / "records").exists()
    assert prepare(images, f"a.png,ok\n{row}\n", "--skip_bad", "--json").json()["skipped"] == 1
    assert words(images) == ["ok"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "no row"),
        ("a.png,x,y\n", "which of"),
        ("a.png,x\na.png,x,y\n", "more fields"),
        ("a.png,x\ntotal,1\n", "line 2"),
    ],
)
def test_ambiguous_table(images, table, cause):
    prepare(images, table).refused("labels.txt", cause)


@pytest.mark.slow
def test_alphabet_travels_from_records_to_checkpoint_to_prediction(images, tmp_path):
    prepare(images, "a.png,αβ\na.png,β α\n", "--alphabet=αβ ").check()
    assert words(images, "αβ ") == ["αβ", "β α"]
    description = json.loads((tmp_path / "records" / "dataset.json").read_text())
    assert description == {"format_version": 1, "program": "ocr", "alphabet": "αβ "}
    train("tf2", tmp_path / "records", tmp_path / "run", "--step_limit=1").check()
    assert open_checkpoint(tmp_path / "run")["block5/conv5_3/bias"].shape == (4,)
    flags = [f"--checkpoint={tmp_path / 'run'}", "--json", images / "a.png"]
    assert set(run_command("tf2.ocr.predict", *flags).json()[0]["text"]) <= set("αβ ")
    train("tf2", tmp_path / "records", tmp_path / "other", "--alphabet=ab").refused("alphabet=αβ")
