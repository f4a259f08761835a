"""Seeded drawings of pedestrians, named and split as Market-1501 is.

Only clothes tell people apart. The street, the light and the pose change with every picture and
cover more pixels, so an untrained network, which sees mostly those, ranks badly.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from lockstep_common.runs.seeds import generator

# So small that a CPU trains the whole ResNet-50 in minutes.
STORED_SIZE = (32, 16)
TRAINING_PEOPLE, TRAINING_IMAGES = 150, 4800

_TEST_PEOPLE, _QUERIES_EACH, _GALLERY_EACH = 40, 2, 10
_DISTRACTORS, _JUNK = 40, 10
_CAMERAS = 6
_HEIGHT, _WIDTH = 128, 64
_SKIN = ((244, 208, 177), (208, 160, 120), (150, 104, 72), (96, 64, 44))

Colour = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class _Person:
    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour
    wears_shorts: bool


def training_images(people: int, count: int, seed: int) -> Iterator[tuple[str, Image.Image]]:
    """Yields file names and pictures of the even identities. Testing takes the odd ones."""
    each = max(count // people, 1)
    for identity in range(2, 2 * people + 1, 2):
        yield from _pictures(identity, range(each), seed)


def query_images(seed: int) -> Iterator[tuple[str, Image.Image]]:
    for identity in range(1, 2 * _TEST_PEOPLE, 2):
        yield from _pictures(identity, range(_GALLERY_EACH, _GALLERY_EACH + _QUERIES_EACH), seed)


def gallery_images(seed: int) -> Iterator[tuple[str, Image.Image]]:
    """Yields empty streets as junk (-1), strangers as distractors (0), and the queried people."""
    random = generator(seed, "reid strangers")
    for frame in range(_JUNK):
        yield _name(-1, frame), _street(random)
    for frame in range(_DISTRACTORS):
        yield _name(0, frame), _photograph(_person(random), random)
    for identity in range(1, 2 * _TEST_PEOPLE, 2):
        yield from _pictures(identity, range(_GALLERY_EACH), seed)


def _pictures(identity: int, frames: range, seed: int) -> Iterator[tuple[str, Image.Image]]:
    person = _person(generator(seed, "reid person", identity))
    for frame in frames:
        random = generator(seed, "reid picture", identity, frame)
        yield _name(identity, frame), _photograph(person, random)


def _name(identity: int, frame: int) -> str:
    number = f"{identity:04d}" if identity >= 0 else identity
    return f"{number}_c{frame % _CAMERAS + 1}s1_{frame:06d}_00.jpg"


def _colour(random: np.random.Generator, low: int = 0, high: int = 256) -> Colour:
    red, green, blue = random.integers(low, high, 3).tolist()
    return red, green, blue


def _person(random: np.random.Generator) -> _Person:
    shade = int(random.integers(10, 140))
    return _Person(
        skin=_SKIN[random.integers(len(_SKIN))],
        hair=(shade, shade * 3 // 4, shade // 2),
        shirt=_colour(random, 40, 216),
        trousers=_colour(random, 40, 216),
        wears_shorts=bool(random.random() < 0.3),
    )


def _street(random: np.random.Generator) -> Image.Image:
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), _colour(random))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, random.uniform(50, 100), _WIDTH, _HEIGHT), fill=_colour(random))
    for _ in range(4):
        left, top = random.uniform(-10, _WIDTH), random.uniform(-10, _HEIGHT)
        box = (left, top, left + random.uniform(6, 24), top + random.uniform(6, 40))
        draw.rectangle(box, fill=_colour(random))
    return picture


def _draw_person(picture: Image.Image, person: _Person, random: np.random.Generator) -> None:
    draw = ImageDraw.Draw(picture)
    centre, waist = _WIDTH / 2 + random.uniform(-4, 4), 68 + random.uniform(-4, 4)
    scale, stride = random.uniform(0.85, 1.0), random.uniform(0, 6)

    def at(*points: tuple[float, float]) -> list[tuple[float, float]]:
        return [(centre + scale * x, waist + scale * y) for x, y in points]

    for side in (-1, 1):
        hip, knee = (side * 7, 0), (side * (7 + stride / 2), 30)
        foot = (side * (7 + stride), 54)
        draw.line(
            at(knee, foot), fill=person.skin if person.wears_shorts else person.trousers, width=11
        )
        draw.line(at(hip, knee), fill=person.trousers, width=15)
        hand = (side * random.uniform(17, 22), 0)
        draw.line(at((side * 15, -40), hand), fill=person.shirt, width=8)
        draw.ellipse(at((hand[0] - 3, -2), (hand[0] + 3, 6)), fill=person.skin)
    draw.rounded_rectangle(at((-15, -43), (15, 2)), radius=4, fill=person.shirt)
    draw.ellipse(at((-8, -62), (8, -43)), fill=person.skin)
    draw.chord(at((-8, -63), (8, -45)), 180, 360, fill=person.hair)


def _photograph(person: _Person, random: np.random.Generator) -> Image.Image:
    picture = _street(random)
    _draw_person(picture, person, random)
    light = random.uniform(0.9, 1.1) * random.uniform(0.97, 1.03, 3)
    pixels = np.asarray(picture) * light + random.normal(0, 4, (_HEIGHT, _WIDTH, 3))
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
