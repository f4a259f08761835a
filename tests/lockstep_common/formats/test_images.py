import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from lockstep_common.errors import InputError
from lockstep_common.formats.images import is_image_file, read_rgb
from tests.support.images import UPRIGHT, encoded, every_form, png_claiming


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (Image.new("L", (4, 2), 100), "PNG", (100, 100, 100)),
        (Image.new("1", (4, 2), 1), "PNG", (255, 255, 255)),
        (Image.new("RGB", (4, 2), (255, 0, 0)).convert("P"), "GIF", (255, 0, 0)),
        (Image.new("RGBA", (4, 2), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("I;16", (4, 2), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("CMYK", (4, 2), (255, 0, 0, 0)), "TIFF", (0, 255, 255)),
    ],
)
def test_any_mode_becomes_rgb(image, format, expected):
    pixels = np.asarray(read_rgb(encoded(image, format)))
    assert pixels.shape == (2, 4, 3)
    assert tuple(pixels[0, 0]) == expected


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    noise = Image.effect_noise((8, 4), 50).convert("RGB")
    content = encoded(noise, "PNG", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(read_rgb(content), expected)


def test_a_turned_tiff_is_turned_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_rgb(encoded(Image.new("RGB", (8, 4)), "TIFF", exif=exif)).size == (4, 8)


def test_damaged_metadata_do_not_cost_the_picture():
    content = encoded(Image.new("RGB", (8, 4)), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    assert read_rgb(content).size == (8, 4)


@pytest.mark.parametrize("side", [12_000, 2**20])
def test_too_many_pixels_are_refused_unread(side):
    with pytest.raises(InputError, match="over the limit of 134,217,728 pixels"):
        read_rgb(png_claiming(side, side))


def test_a_folder_is_searched_by_content_too(tmp_path):
    for name in ("photo", "photo.dat", "._photo.png"):
        (tmp_path / name).write_bytes(encoded(UPRIGHT))
    for name in ("Thumbs.db", "broken.JPG"):
        (tmp_path / name).write_text("text")
    found = {file.name for file in tmp_path.iterdir() if is_image_file(file)}
    assert found == {"photo", "photo.dat", "broken.JPG"}


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(sorted(every_form().items())), st.integers(0, 199), st.integers(0, 255))
def test_a_damaged_byte_is_refused_or_still_gives_rgb(form, place, value):
    content = bytearray(form[1])
    content[place % len(content)] = value
    with contextlib.suppress(InputError):
        assert read_rgb(bytes(content)).mode == "RGB"


@pytest.mark.parametrize("content", [b"", b"text", encoded(Image.effect_noise((64, 64), 9))[:200]])
def test_bad_image_is_named(tmp_path, content):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.png"):
        read_rgb(tmp_path / "bad.png")
