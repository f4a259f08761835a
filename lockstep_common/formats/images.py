"""Image files of any common format and mode as 8-bit RGB."""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.image_names import is_image_name

MAX_PIXELS = 2**27

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_image_file(path: Path) -> bool:
    """Returns whether this is an image, by name or else by content. Hidden files are not."""
    if path.name.startswith(".") or path.is_dir():
        return False
    if is_image_name(path.name):
        return True
    with contextlib.suppress(InputError):
        if path.is_file():
            with _opened(path, str(path)):
                return True
    return False


def read_rgb(source: Path | bytes, origin: str | None = None) -> Image.Image:
    """Reads an image upright, with transparency laid over white. `origin` names bytes in errors."""
    origin = origin or ("the image" if isinstance(source, bytes) else str(source))
    with _opened(source, origin) as image:
        image.load()
        turn = _turn_of(image)
        return _to_rgb(image if turn is None else image.transpose(turn))


def readable_images(
    paths: Sequence[str | Path], skip_bad: bool, read: Callable[[Path], object] = read_rgb
) -> list[str | Path]:
    """Reads each once, so that a bad one is named before a model is loaded."""
    bad, kept = BadItems(skip_bad), []
    note_inputs(*paths)
    for path in console.progress(paths, unit="image"):
        with bad.guard():
            if Path(path).is_dir():
                raise InputError(
                    f"{path} is a folder. Name its images, as in {Path(path, '*.jpg')}."
                )
            read(Path(path))
            kept.append(path)
    bad.conclude(len(kept), "the list of images")
    return kept


def is_plain_jpeg(data: bytes) -> bool:
    """Returns whether a decoder that ignores EXIF and colour spaces sees what `read_rgb` sees."""
    with _opened(data, "the image") as image:
        return image.format == "JPEG" and image.mode in ("RGB", "L") and _turn_of(image) is None


@contextlib.contextmanager
def _opened(source: Path | bytes, origin: str) -> Iterator[Image.Image]:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About metadata, or a size that is checked here.
            with Image.open(file, formats=_readable_formats()) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except UnidentifiedImageError:
        raise InputError(
            f"{origin} is not an image in a common format. Save it as PNG or JPEG, or remove it."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(
            f"{origin} is over the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from None
    except Exception as error:  # A decoder can raise anything for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {origin}: {cause}. Check the path and the file.") from error


@functools.cache
def _readable_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """Returns the rotation that the EXIF data ask for.

    Pillow's `exif_transpose` also rewrites the metadata, and fails where they are damaged.
    """
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips deep pixels at 255 and turns the picture white.
        pixels = np.nan_to_num(np.asarray(image, np.float32))
        peak = pixels.max()
        white = 65535 if image.mode.startswith("I;16") or peak > 255 else 255 if peak > 1 else 1
        image = Image.fromarray(np.rint(np.clip(pixels / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
