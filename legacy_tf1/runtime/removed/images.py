"""The image functions of `scipy.misc`, which stretched anything but bytes over 0 to 255."""

import numbers
from typing import Any

import numpy as np
from PIL import Image

from lockstep_common.tensors import Array

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "cubic": 3}


def bytescale(
    data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0
) -> Array:
    """Maps `cmin` to `low` and `cmax` to `high`. Bytes are returned as they are."""
    if data.dtype == np.uint8:
        return data
    cmin, cmax = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
    stretched = (data - cmin) * (float(high - low) / float((cmax - cmin) or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    data = np.asarray(arr)
    if data.ndim == 2 and mode == "F":
        return Image.fromarray(data.astype(np.float32))
    if data.ndim == 3 and {3, 4} & set(data.shape):
        # The first axis of a fitting length was taken for the channels.
        first = data.shape.index(3 if 3 in data.shape else 4)
        data = np.moveaxis(data, first if channel_axis is None else channel_axis, -1)
    elif data.ndim != 2:
        raise ValueError(f"An array of shape {data.shape} is no image.")
    pixels = np.ascontiguousarray(bytescale(data, cmin, cmax, high, low))
    image = Image.fromarray(pixels)
    if mode == "P" and image.mode == "L":
        image.putpalette(np.repeat(np.arange(256, dtype=np.uint8), 3).tobytes())
    return image if mode in (None, image.mode) else Image.frombytes(str(mode), image.size, pixels)


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> Array:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode == "L" and im.mode in ("RGB", "RGBA"):  # Pillow rounded down until version 7.
        grey = np.asarray(im)[..., :3] @ np.array([19595, 38470, 7471]) >> 16
        im = Image.fromarray(grey.astype(np.uint8))
    im = im.convert(mode) if mode else im
    return np.array(im.convert("F") if flatten else im.convert("L") if im.mode == "1" else im)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> Array:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Array:
    """Resizes to `(height, width)`, by a factor, or by a whole number of per cent."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        factor = float(size) / 100 if isinstance(size, numbers.Integral) else float(size)
        size = (image.height * factor, image.width * factor)
    # Old Pillow rounded after the rows, and then resized the columns. The new one may swap them.
    image = image.resize((int(size[1]), image.height), _FILTERS[interp])
    return fromimage(image.resize((image.width, int(size[0])), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Array:
    return fromimage(toimage(arr).rotate(angle, Image.Resampling(_FILTERS[interp])))
