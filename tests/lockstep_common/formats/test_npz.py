import contextlib
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from lockstep_common.errors import InputError
from lockstep_common.formats import npz

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
SOUND = {"step0/loss": np.arange(6.0).reshape(3, 2), "name": np.array("ocr")}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("npz") / "trace.npz"


def read(path):
    with contextlib.closing(npz.NpzFile(path)) as file:
        return dict(file)


@seeded
@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_reads_what_numpy_wrote(path, array):
    np.savez(path, x=array)
    found = read(path)["x"]
    assert (found.dtype, found.shape, found.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


@seeded
@given(st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_a_damaged_byte_is_refused_or_changes_no_value(path, save, data):
    save(path, **SOUND)
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        for key, array in read(path).items():
            np.testing.assert_array_equal(array, SOUND[key], strict=True)


def test_a_shape_that_the_file_cannot_hold_is_refused_unread(path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (2**14, 2**14)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match=r"trace\.npz: x .*0 bytes are not float32\[16384"):
        read(path)


def test_an_array_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(npz, "MAX_ARRAY_BYTES", 40)
    np.savez_compressed(path, **SOUND)
    with pytest.raises(InputError, match="step0/loss has 48 bytes, over the limit"):
        read(path)
