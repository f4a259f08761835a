import contextlib
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep_common.arcface import bin_file
from lockstep_common.arcface.bin_file import read_bin
from lockstep_common.errors import InputError
from tests.support.commands import run_command

IMAGES, SAME = [b"\xff\xd8a", b"\xff\xd8b", b"\x00\x80", b"\xfed" * 130], [True, False]
ARRAYS = [np.frombuffer(image, np.uint8).reshape(-1, 1).copy() for image in IMAGES]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("bin") / "lfw.bin"


def read(path, content):
    path.write_bytes(content)
    images, same = read_bin(path)
    return [bytes(image) for image in images], same


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "content",
    [
        (IMAGES, SAME),
        (ARRAYS, np.array(SAME)),
        (IMAGES, list(np.array(SAME))),
        (IMAGES, np.array(SAME, ">i4")),
    ],
    ids=["bytes", "arrays", "scalars", "integers"],
)
def test_reads_every_spelling(path, content, protocol):
    assert read(path, pickle.dumps(content, protocol)) == (IMAGES, SAME)


def test_reads_numpy_1_names(path):
    content = pickle.dumps((ARRAYS, list(np.array(SAME))), 2).replace(b"numpy._core", b"numpy.core")
    assert read(path, content) == (IMAGES, SAME)


def test_reads_python_2_strings(path):
    content = b"\x80\x02](U\x03\xff\xd8aT\x02\x00\x00\x00\x80\x81e]\x88a\x86."
    assert read(path, content) == ([b"\xff\xd8a", b"\x80\x81"], [True])


@pytest.mark.parametrize("command", ["tf2.arcface.evaluate", "legacy_tf1.arcface.evaluate"])
def test_another_global_is_named_and_not_called(path, tmp_path, command):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path.write_bytes(pickle.dumps(([MakesFolder()], SAME)))
    run_command(command, f"--datasets={path}", "--checkpoint=unused").refused(path, "mkdir")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((np.array(IMAGES, object), SAME), "the NumPy type 'O8'"),
        ({"images": IMAGES}, "does not hold a list"),
        ((IMAGES[:3], SAME), "3 images for 2 pairs"),
        (([*IMAGES[:3], "d.jpg"], SAME), "image 4 is not an encoded image"),
        ((IMAGES, [True, 7]), "pair 2 is marked neither"),
    ],
)
def test_other_content_is_named(path, content, message):
    with pytest.raises(InputError, match=rf"lfw\.bin.*{message}"):
        read(path, pickle.dumps(content))


def test_a_cut_at_any_byte_is_refused(path):
    content = pickle.dumps((ARRAYS, SAME), 4)
    for size in range(len(content)):
        with pytest.raises(InputError, match="cut off"):
            read(path, content[:size])


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.data())
def test_a_damaged_byte_is_refused_or_still_gives_pairs(path, data):
    content = bytearray(pickle.dumps((ARRAYS, SAME), 2))
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(InputError):
        images, same = read(path, content)
        assert [type(image) for image in images] == [bytes] * 2 * len(same)


@pytest.mark.parametrize("code", [pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.FRAME])
def test_a_huge_length_is_refused_unread(path, code):
    with pytest.raises(InputError, match="cut off"):
        read(path, b"\x80\x05" + code + (2**36).to_bytes(8, "little") + b"abc")


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_images_stay_on_the_disk(path, protocol):
    images = [np.full(100_000, number, np.uint8) for number in range(100)]
    path.write_bytes(pickle.dumps((images, [True] * 50), protocol))
    tracemalloc.start()
    found, _ = read_bin(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert bytes(found[7]) == images[7].tobytes()


def test_a_file_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(bin_file, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(path, pickle.dumps((IMAGES, SAME)))
