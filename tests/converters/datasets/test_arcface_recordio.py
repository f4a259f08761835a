import contextlib
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converters.datasets.arcface_recordio import RecordFile
from lockstep_common.errors import InputError
from tests.support.arcface import MAGIC, write_rec

WRITTEN_BY_MXNET = bytes.fromhex("""
0a23d7ce 1d000000 00000000 0000e040 01000000 00000000 00000000 00000000 61626364 65000000
0a23d7ce 24000020 02000000 00000000 02000000 00000000 00000000 00000000 0000e040 0000803f 7778797a
0a23d7ce 00000040 0a23d7ce 01000060 71000000
0a23d7ce 20000000 02000000 00000000 03000000 00000000 00000000 00000000 0000803f 00004040
0a23d7ce 20000000 02000000 00000000 00000000 00000000 01000000 00000000 00004040 00008040
""")
INDEX = "1\t0\n2\t40\n3\t104\n0\t144\n"
IMAGES = {1: ((7,), b"abcde"), 2: ((7, 1), b"wxyz" + 2 * MAGIC + b"q")}
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("rec") / "train.rec"


def images_of(path, content=None, index=INDEX):
    if content is not None:
        path.write_bytes(content)
        path.with_suffix(".idx").write_bytes(index.encode())
    with open(path, "rb") as file:
        rec = RecordFile(file)
        rec.check_end()
        return {key: rec.read(key) for key in rec.image_keys()}


@pytest.mark.parametrize("index", [INDEX, "\ufeff" + INDEX.replace("\n", "\r\n\r\n")])
def test_reads_what_mxnet_wrote(path, index):
    assert images_of(path, WRITTEN_BY_MXNET, index) == IMAGES


@pytest.mark.parametrize("keys", [(2, 1), (1, 0, 2)], ids=["no key 0", "key 0 is an image"])
def test_without_a_header_every_record_is_an_image(path, keys):
    records = {key: ((key, 9), b"image") for key in keys}
    assert images_of(write_rec(path, records)) == records


@seeded
@given(st.lists(st.lists(st.just(MAGIC) | st.binary(max_size=8)).map(b"".join), min_size=1))
def test_any_data_come_back(path, blobs):
    records = {key: ((key,), blob) for key, blob in enumerate(blobs, start=1)}
    assert images_of(write_rec(path, records)) == records


def test_a_cut_at_any_byte_is_named(path):
    for size in range(len(WRITTEN_BY_MXNET)):
        with pytest.raises(InputError, match=r"train\.rec, record 0 .*cut off"):
            images_of(path, WRITTEN_BY_MXNET[:size])


@seeded
@given(st.integers(0, len(WRITTEN_BY_MXNET) - 1), st.integers(0, 255))
def test_a_damaged_byte_is_refused_or_costs_one_image_at_most(path, place, value):
    content = bytearray(WRITTEN_BY_MXNET)
    content[place] = value
    with contextlib.suppress(InputError):
        found = images_of(path, content)
        assert any(found.get(key) == record for key, record in IMAGES.items())


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("1\t0\n2\tforty\n", r"train\.idx, line 2"),
        ("1\t0\n2\t40\n", r"train\.idx is cut off"),
        ("1\t0\n3\t104\n0\t144\n", "lists 1 images, but record 0 .* counts 2"),
        (INDEX + "2\t0\n", "record 2 two offsets"),
        (INDEX.replace("40", "44"), "record 2 .*no RecordIO record starts here"),
        (INDEX.replace("40", "84"), "record 2 .*out of order"),
    ],
)
def test_a_wrong_index_is_named(path, index, message):
    with pytest.raises(InputError, match=message):
        images_of(path, WRITTEN_BY_MXNET, index)


def test_a_huge_length_is_refused_unread(path):
    with pytest.raises(InputError, match="limit of 64 MiB"):
        images_of(path, MAGIC + struct.pack("<I", 2**29 - 1), "1\t0\n")
