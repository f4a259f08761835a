import io

import numpy as np
import pytest
from PIL import Image

from lockstep_common.errors import InputError
from lockstep_common.images import read_rgb


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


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


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_rgb(encoded(Image.new("RGB", (8, 4)), "JPEG", exif=exif)).size == (4, 8)


@pytest.mark.parametrize("content", [b"", b"text", encoded(Image.effect_noise((64, 64), 9))[:200]])
def test_bad_image_is_named(tmp_path, content):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.png"):
        read_rgb(tmp_path / "bad.png")
