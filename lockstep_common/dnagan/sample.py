"""Sample faces, drawn with attributes and landmarks and posed like CelebA's photographs."""

import dataclasses
from collections.abc import Collection

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from lockstep_common.dnagan.alignment import TEMPLATE, TEMPLATE_SIZE, warp
from lockstep_common.tensors import Array

ATTRIBUTES = ("Bangs", "Eyeglasses", "Mustache", "Smiling")
PHOTO_HEIGHT, PHOTO_WIDTH = 218, 178

_SKIN_RANGE = ((250, 218, 190), (150, 100, 70))
_HAIR_COLOURS = ((35, 28, 25), (95, 55, 30), (165, 70, 35), (200, 160, 60))
_INK = (25, 22, 30)
_LIPS = (165, 45, 55)
_WHITE = (245, 245, 245)


@dataclasses.dataclass(frozen=True)
class Face:
    pixels: Array
    """uint8 `[218, 178, 3]`."""
    landmarks: Array


def sample_labels(count: int, attribute_count: int, random: np.random.Generator) -> Array:
    """Returns rows of ±1. Each is followed by its opposite, so that even a tiny set fills every
    stream.
    """
    rows = random.choice([1, -1], (count, attribute_count))
    return np.stack([rows, -rows], axis=1).reshape(-1, attribute_count)[:count]


def draw_face(attributes: Collection[str], random: np.random.Generator) -> Face:
    """Draws a face with the given attributes."""
    portrait, pose = _draw_portrait(random, attributes), _random_pose(random)
    landmarks = TEMPLATE @ pose[:2, :2].T + pose[:2, 2]
    return Face(warp(portrait, pose, PHOTO_HEIGHT, PHOTO_WIDTH), landmarks)


def _draw_portrait(random: np.random.Generator, attributes: Collection[str]) -> Array:
    """Draws an upright face whose features lie on the alignment template."""
    skin = _colour(np.average(_SKIN_RANGE, axis=0, weights=random.dirichlet([1, 1])))
    hair = _colour(random.choice(_HAIR_COLOURS) + random.uniform(-15, 15, 3))
    half_width, hair_length = random.uniform(68, 82), random.uniform(140, 250)
    left, right = 128 - half_width, 128 + half_width
    left_eye, right_eye, nose, left_corner, right_corner = TEMPLATE

    canvas = Image.new("RGB", (TEMPLATE_SIZE,) * 2, _colour(random.uniform(110, 235, 3)))
    pen = ImageDraw.Draw(canvas)
    pen.rounded_rectangle((left - 18, 10, right + 18, hair_length), radius=64, fill=hair)
    pen.ellipse((30, 226, 226, 330), fill=_colour(random.uniform(30, 200, 3)))
    pen.ellipse((left, 28, right, 234), fill=skin)
    pen.ellipse(_box(nose, 11, 9), fill=_colour(np.multiply(skin, 0.75)))
    for eye in (left_eye, right_eye):
        pen.ellipse(_box(eye, 16, 10), fill=_WHITE)
        pen.ellipse(_box(eye, 8, 8), fill=_INK)

    mouth = (left_corner + right_corner) / 2
    if "Smiling" in attributes:
        pen.chord(_box(mouth - (0, 6), 36, 30), 0, 180, fill=_WHITE, outline=_LIPS, width=7)
    else:
        pen.line((*left_corner, *right_corner), fill=_LIPS, width=9)
    if "Bangs" in attributes:
        pen.chord((left - 4, 18, right + 4, 150), 180, 360, fill=hair)
    if "Mustache" in attributes:
        pen.chord(_box(mouth - (0, 11), 34, 15), 180, 360, fill=hair)
    if "Eyeglasses" in attributes:
        for eye in (left_eye, right_eye):
            pen.ellipse(_box(eye, 31, 25), outline=_INK, width=8)
        pen.line(_box((left_eye + right_eye) / 2, 7, 0), fill=_INK, width=8)
    return np.asarray(canvas.filter(ImageFilter.GaussianBlur(1.5)))


def _random_pose(random: np.random.Generator) -> Array:
    """Returns a similarity from the template to a photograph, which alignment has to undo."""
    angle, scale = random.uniform(-0.2, 0.2), random.uniform(0.5, 0.6)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = np.array([PHOTO_WIDTH, PHOTO_HEIGHT]) / 2 + random.uniform(-6, 6, 2)
    shift = centre - linear @ np.full(2, TEMPLATE_SIZE / 2)
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 1]])


def _box(centre: Array, half_width: float, half_height: float) -> tuple[float, ...]:
    x, y = centre
    return (x - half_width, y - half_height, x + half_width, y + half_height)


def _colour(channels: Array) -> tuple[int, ...]:
    return tuple(int(channel) for channel in np.clip(channels, 0, 255))
