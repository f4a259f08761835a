"""Draws cartoon faces that stand in for a face data set.

A person is a skin colour, a hair colour and a few proportions. Pose, lighting and a cluttered
backdrop change from picture to picture and move far more pixels than the person does, so an
untrained network cannot tell people apart.
"""

import colorsys
import dataclasses
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from lockstep_common.arcface.settings import IMAGE_SIZE
from lockstep_common.runs.seeds import generator

IDENTITIES = 32
_TRAINING_FACES = 1200
_PAIRS = 200

_Colour = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class _Person:
    """What stays the same in every picture of one identity. Lengths are in pixels."""

    skin: _Colour
    hair: _Colour
    half_width: float
    eye_offset: float
    mouth_half_width: float


def training_faces(identities: int, seed: int) -> Iterator[tuple[bytes, int]]:
    random = generator(seed, "arcface sample", "train")
    people = [_invent_person(random) for _ in range(identities)]
    for number in range(_TRAINING_FACES):
        yield _photograph(people[number % identities], random), number % identities


def held_out_pairs(seed: int) -> tuple[list[bytes], list[bool]]:
    """Draws pairs of people whom training never sees, same and different in turn."""
    random = generator(seed, "arcface sample", "pairs")
    images, same = [], [number % 2 == 0 for number in range(_PAIRS)]
    for is_same in same:
        first = _invent_person(random)
        second = first if is_same else _invent_person(random)
        images += [_photograph(first, random), _photograph(second, random)]
    return images, same


def _invent_person(random: np.random.Generator) -> _Person:
    return _Person(
        skin=_colour(random.uniform(), saturation=0.5, value=0.75),
        hair=_colour(random.uniform(), saturation=0.5, value=0.5),
        half_width=random.uniform(28, 36),
        eye_offset=random.uniform(10, 17),
        mouth_half_width=random.uniform(7, 15),
    )


def _photograph(person: _Person, random: np.random.Generator) -> bytes:
    """Draws one JPEG of `person`, in a random pose, light and place."""
    picture = _backdrop(random)
    head = _head(person).rotate(
        random.uniform(-12, 12),
        Image.Resampling.BILINEAR,
        translate=tuple(random.uniform(-6, 6, size=2)),
    )
    picture.paste(head, mask=head)
    encoded = io.BytesIO()
    _light(picture, random).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


def _colour(hue: float, saturation: float, value: float) -> _Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def _backdrop(random: np.random.Generator) -> Image.Image:
    def paint() -> _Colour:
        return _colour(hue=0, saturation=0, value=random.uniform())

    backdrop = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), paint())
    draw = ImageDraw.Draw(backdrop)
    for _ in range(4):
        left, top = random.uniform(-30, IMAGE_SIZE, size=2)
        width, height = random.uniform(20, 70, size=2)
        draw.rectangle((left, top, left + width, top + height), paint())
    return backdrop


def _head(person: _Person) -> Image.Image:
    head = Image.new("RGBA", (IMAGE_SIZE, IMAGE_SIZE))
    draw = ImageDraw.Draw(head)

    def oval(x: float, y: float, half_width: float, half_height: float, fill: _Colour) -> None:
        x += IMAGE_SIZE / 2
        draw.ellipse((x - half_width, y - half_height, x + half_width, y + half_height), fill)

    oval(0, 42, person.half_width + 9, 36, person.hair)
    oval(0, 66, person.half_width, 36, person.skin)
    for side in (-1, 1):
        oval(side * person.eye_offset, 58, 6, 4, (235, 235, 235))
        oval(side * person.eye_offset, 58, 2.5, 2.5, (25, 25, 25))
    oval(0, 84, person.mouth_half_width, 3, (70, 35, 35))
    return head


def _light(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Brightens or dims the picture, more on one side than on the other."""
    rows, columns = np.indices((IMAGE_SIZE, IMAGE_SIZE)) / (IMAGE_SIZE / 2) - 1
    level, down, across = random.uniform(-50, 50, size=3)
    light = level + down * rows + across * columns
    pixels = np.asarray(picture) + light[..., np.newaxis]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
