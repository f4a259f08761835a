"""Encoded face images, checked and brought into a form that TensorFlow decodes as meant."""

import io
from pathlib import Path
from typing import Any, Literal

from PIL import Image, ImageOps

from lockstep_common.arcface.settings import IMAGE_SIZE
from lockstep_common.errors import InputError
from lockstep_common.formats.images import is_plain_jpeg, read_rgb

_SIZE = (IMAGE_SIZE, IMAGE_SIZE)
_JPEG_START = b"\xff\xd8\xff"
_ENCODER_OPTIONS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {}}


def encoded_face(
    source: Path | bytes,
    origin: str | None = None,
    *,
    resize: bool = False,
    otherwise: Literal["JPEG", "PNG"] = "PNG",
) -> bytes:
    """An upright 112×112 JPEG byte for byte, and any other image encoded as `otherwise`."""
    image = read_rgb(source, origin)
    if image.size == _SIZE:
        data = source if isinstance(source, bytes) else source.read_bytes()
        if is_plain_jpeg(data):
            return data
    elif resize:
        image = ImageOps.fit(image, _SIZE, Image.Resampling.LANCZOS)
    else:
        raise InputError(
            f"{origin or str(source)} {_wrong_size(image)}. Align the face to that size, or pass "
            "--resize."
        )
    encoded = io.BytesIO()
    image.save(encoded, otherwise, icc_profile=None, **_ENCODER_OPTIONS[otherwise])
    return encoded.getvalue()


def jpeg_fault(data: bytes) -> str | None:
    """Why training cannot take these bytes, as the rest of a sentence about the image."""
    if not data.startswith(_JPEG_START):
        return "is not a JPEG"
    try:
        image = read_rgb(data)
    except InputError:
        return "is a damaged JPEG"
    return None if image.size == _SIZE else _wrong_size(image)


def _wrong_size(image: Image.Image) -> str:
    return f"is {image.width}×{image.height}, not {IMAGE_SIZE}×{IMAGE_SIZE}"
