import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep_common.dnagan import annotations
from lockstep_common.errors import InputError

PUBLISHED = "2\nBangs Smiling \n000001.jpg -1  1\n000002.jpg  1 -1\n"
HEADER = " ".join(annotations.LANDMARK_COLUMNS)


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "list.txt").write_bytes(text.encode())
        return tmp_path / "list.txt"

    return write


def plain(entries):
    return {name: values.tolist() for name, values in entries.items()}


@pytest.mark.parametrize(
    "text",
    [
        PUBLISHED,
        "\ufeff" + PUBLISHED.replace("\n", "\r\n\r\n"),
        "image_id,Bangs,Smiling\n000001.jpg,-1,1\n000002.jpg,1,-1\n",
        ",Bangs,Smiling\n000001.jpg,-1.0,1.0\n000002.jpg,+1,-1\n",
        'Our faces\n"file";"Bangs";"Smiling"\n"000001.jpg";0;1\n"000002.jpg";1;0\n',
        ",image_id,Bangs,Smiling,note\n0,000001.jpg,-1,1,ok\n1,000002.jpg,1,-1,\n",
        "Bangs;Smiling;file\n−1;1;000001.jpg\n1;−1;000002.jpg\n",
        "file,Bangs,Smiling\n000001.jpg,FALSE,TRUE\n000002.jpg,TRUE,FALSE\n",
        "Image_ID Bangs Smiling\n000001.jpg -1 1\n000002.jpg 1 -1\n",
        "Bangs Smiling\n000001.jpg\t-1\t1\n000002.jpg\t1\t-1\n",
    ],
)
def test_attribute_list_in_its_usual_forms(file, text):
    found = annotations.read_attributes(file(text))
    assert found.names == ("Bangs", "Smiling")
    assert plain(found.labels) == {"000001.jpg": [-1, 1], "000002.jpg": [1, -1]}


def test_file_name_may_hold_spaces(file):
    found = annotations.read_attributes(file("Bangs\nRenée at home.jpg 1\n7 -1\n"))
    assert plain(found.labels) == {"Renée at home.jpg": [1], "7": [-1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no row"),
        ("2\na.jpg 1 -1\n", "line 1: expected the names of 2 attributes"),
        ("Bangs Big Nose\na.jpg 1 -1\n", "line 1: has 3 names for 2 attributes"),
        ("Bangs Bangs\na.jpg 1 -1\n", "Bangs heads two columns"),
        (PUBLISHED + "c.jpg 1\n", "line 5: expected a file name and 2 numbers"),
        (PUBLISHED + "c.jpg maybe 1\n", "line 5: expected a file name and 2 numbers"),
        (PUBLISHED + "c.jpg 2 1\n", "line 5: Bangs is 2"),
        (PUBLISHED + "c.jpg 1 0\n", "line 5: Smiling is 0"),
        (PUBLISHED + "000001.jpg 1 1\n", "already on line 3"),
    ],
)
def test_bad_attribute_list_is_named(file, text, message):
    with pytest.raises(InputError, match=rf"list\.txt.*{message}"):
        annotations.read_attributes(file(text))


def test_list_shorter_than_its_count_warns(file, capsys):
    annotations.read_attributes(file("9" + PUBLISHED[1:]))
    assert "announces 9 images but lists 2" in capsys.readouterr().err


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.sampled_from([1, -1]), min_size=3, max_size=3), min_size=1))
def test_written_list_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.txt"
    labels = {f"{number}.jpg": np.array(row) for number, row in enumerate(rows)}
    annotations.write_attributes(path, annotations.AttributeList(("A", "B", "C"), labels))
    found = annotations.read_attributes(path)
    assert (found.names, plain(found.labels)) == (("A", "B", "C"), plain(labels))


@pytest.mark.parametrize(
    "text",
    [
        f"1\n{HEADER}\na.jpg 0  1  2  3  4  5  6  7  8  9\n",
        "a.jpg,0,1,2,3,4,5,6,7,8,9.0\n",
        "a.jpg;0;1;2;3;4;5;6;7;8,0;9,00\n",
        f"{','.join(HEADER.split())},age,file\n0,1,2,3,4,5,6,7,8,9,31,a.jpg\n",
        f"id,{','.join(reversed(HEADER.upper().split()))}\na.jpg,9,8,7,6,5,4,3,2,1,0\n",
    ],
)
def test_landmarks_in_their_usual_forms(file, text):
    found = annotations.read_landmarks(file(text))
    assert plain(found) == {"a.jpg": [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]}


def test_first_landmark_row_that_is_short_is_not_taken_for_a_header(file):
    with pytest.raises(InputError, match="line 2: expected a file name and 10 numbers"):
        annotations.read_landmarks(file(f"{HEADER}\na.jpg 1 2 3\nb.jpg 0 1 2 3 4 5 6 7 8 9\n"))
