import csv
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep_common.errors import InputError
from lockstep_common.formats import tables
from lockstep_common.formats.image_names import ImageFolder

TEXT = st.text("aé7 ,;|\"'#", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    rows=st.lists(st.tuples(TEXT.map("a{}.png".format), TEXT), min_size=1, max_size=4),
    heading=st.sampled_from([[], [["path", "text"]], [["My words"], [], ["path", "text"]]]),
    separator=st.sampled_from("\t,;| "),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_reads_what_csv_wrote(
    tmp_path_factory, rows, heading, separator, ending, quoting, encoding
):
    path = tmp_path_factory.getbasetemp() / "table"
    with open(path, "w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows([*heading, *rows])
    table = tables.read_table(path, lambda c: len(c) == 2 and c[0].endswith(".png"), "a row")
    assert [tuple(row.cells) for row in table.rows] == rows


def test_a_pipe_loses_nothing():
    reading, writing = os.pipe()
    os.write(writing, b"first\nsecond\n")
    os.close(writing)
    assert list(tables.read_lines(f"/dev/fd/{reading}")) == [(1, "first"), (2, "second")]
    os.close(reading)


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "table").write_text("a\n" + "b" * 2**21)
    with pytest.raises(InputError, match="line 2: reaches the limit"):
        list(tables.read_lines(tmp_path / "table"))


@pytest.mark.parametrize(
    ("cell", "number"),
    [("−1", -1), ("12,5", 12.5), ("1E+02", 100), ("1,234", None), ("nan", None), ("1_0", None)],
)
def test_numbers(cell, number):
    assert tables.number_in(cell) == number


def test_an_image_is_found_under_another_spelling(tmp_path):
    (tmp_path / "Été").mkdir()
    (tmp_path / "Été/a.png").touch()
    assert ImageFolder(tmp_path).find(".\\e\u0301te\u0301\\A.PNG").samefile(tmp_path / "Été/a.png")
    assert ImageFolder(tmp_path, any_suffix=True).find("Été/a.jpg").name == "a.png"
    with pytest.raises(InputError, match=r"has no image Été/a\.jpg"):
        ImageFolder(tmp_path).find("Été/a.jpg")
