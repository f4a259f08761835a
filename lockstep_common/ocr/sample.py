"""Sample words, drawn in the font that comes with Pillow."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lockstep_common.ocr.settings import HEIGHT
from lockstep_common.runs.seeds import generator

STORED_WIDTH = 64
# Few characters and short words, so that a minute on a CPU is enough to start reading.
_CHARACTERS = 10  # The last of the alphabet, which by default are the digits.
_LENGTHS = (2, 3, 4)


def sample_words(
    count: int, alphabet: str, seed: int, split: str
) -> Iterator[tuple[Image.Image, str]]:
    characters = list(alphabet[-_CHARACTERS:])
    random = generator(seed, "ocr sample", split)
    fonts = [ImageFont.load_default(size) for size in (20, 22, 24)]
    for _ in range(count):
        text = "".join(random.choice(characters, random.choice(_LENGTHS)))
        font = fonts[random.integers(len(fonts))]
        margin = int(random.integers(1, 5))
        width = min(STORED_WIDTH, round(font.getlength(text)) + 2 * margin)
        image = Image.new("RGB", (width, HEIGHT), _colour(random, 190, 256))
        middle = HEIGHT // 2 + int(random.integers(-2, 3))
        ImageDraw.Draw(image).text((margin, middle), text, _colour(random, 0, 80), font, "lm")
        yield image, text


def _colour(random: np.random.Generator, low: int, high: int) -> tuple[int, ...]:
    return tuple(int(channel) for channel in random.integers(low, high, 3))
