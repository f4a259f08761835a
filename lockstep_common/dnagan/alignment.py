"""Five-point face alignment to the template of DNA-GAN's published records."""

import math

import numpy as np
from PIL import Image

from lockstep_common.tensors import Array

TEMPLATE_SIZE = 256
TEMPLATE = np.array(
    [[92.75, 105.79], [162.75, 105.62], [127.64, 153.07], [98.74, 190.74], [157.02, 190.19]]
)
"""(x, y) of the left eye, right eye, nose, left mouth corner and right mouth corner."""
_LEAST_CORRELATION = 0.2
"""With the template. Below it, the fit would shrink a vast area into the crop."""


def align(pixels: Array, landmarks: Array, size: int = TEMPLATE_SIZE) -> Array:
    """Returns the `size`×`size` crop in which the five landmarks lie closest to the template's.

    Raises:
      ValueError: The landmarks cannot be those of a face in this image.
    """
    height, width = pixels.shape[:2]
    x, y = landmarks.mean(axis=0)
    if not (0 <= x < width and 0 <= y < height):
        raise ValueError(f"its landmarks lie outside its {width}×{height} pixels")
    if np.ptp(landmarks, axis=0).max() > 2 * max(height, width):
        raise ValueError(f"its landmarks span far more than its {width}×{height} pixels")
    return warp(pixels, fit_similarity(landmarks, TEMPLATE * size / TEMPLATE_SIZE), size, size)


def fit_similarity(source: Array, target: Array) -> Array:
    """Returns the 3×3 rotation, scale and shift that takes `source` closest to `target`."""
    # On complex numbers a similarity is a·z + b, so least squares is a linear regression.
    z, w = source @ np.array([1, 1j]), target @ np.array([1, 1j])
    covariance = np.vdot(z - z.mean(), w - w.mean())
    if np.std(z) < 0.5:
        raise ValueError("its landmarks all lie on one spot")
    if abs(covariance) < _LEAST_CORRELATION * len(z) * np.std(z) * np.std(w):
        raise ValueError("its landmarks are not arranged like a face")
    a = covariance / (len(z) * np.var(z))
    b = w.mean() - a * z.mean()
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]])


def warp(pixels: Array, transform: Array, height: int, width: int) -> Array:
    """Moves pixel (x, y) to `transform` · (x, y, 1), bilinearly. Edge pixels fill the outside."""
    inverse = np.linalg.inv(transform)
    corners = inverse @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    low, high = np.floor(corners[:2].min(axis=1)) - 1, np.ceil(corners[:2].max(axis=1)) + 2
    columns, rows = (np.arange(math.floor(a), math.ceil(b)) for a, b in zip(low, high, strict=True))
    window = pixels.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    # Pillow puts a pixel's centre at +0.5, and landmarks put it at whole numbers.
    inverse[:2, 2] += 0.5 - low - inverse[:2, :2] @ (0.5, 0.5)
    moved = Image.fromarray(window).transform(
        (width, height),
        Image.Transform.AFFINE,
        inverse[:2].ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    return np.asarray(moved)
