"""One picture in the forms that users' image files take."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

UPRIGHT = Image.fromarray(np.kron([[255, 40], [120, 200]], np.ones((56, 56))).astype(np.uint8))
"""Four grey squares, 112×112 in all. The first is white."""


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def every_form():
    """By file name. All show `UPRIGHT`."""
    exif = Image.Exif()
    exif[0x0112] = 6
    lying = UPRIGHT.convert("RGB").transpose(Image.Transpose.ROTATE_90)
    clear = UPRIGHT.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 56, 56))
    return {
        "grey.jpg": encoded(UPRIGHT, "JPEG", quality=95),
        "rgba.png": encoded(clear),
        "palette.gif": encoded(UPRIGHT.convert("RGB").quantize(), "GIF"),
        "deep.png": encoded(Image.fromarray(np.asarray(UPRIGHT, np.uint16) * 257)),
        "cmyk.jpg": encoded(UPRIGHT.convert("CMYK"), "JPEG", quality=95),
        "turned.JPG": encoded(lying, "JPEG", quality=95, exif=exif),
        "misnamed.jpg": encoded(UPRIGHT, "WEBP", lossless=True),
        "bare": encoded(UPRIGHT, "TIFF"),
    }


def png_claiming(width, height):
    """A header without the pixels."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
