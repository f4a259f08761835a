"""Draws queries beside their closest gallery images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lockstep_common.tensors import Array

_WIDTH, _HEIGHT = 64, 128
_FRAME, _GAP, _QUERY_GAP, _LINE = 3, 12, 20, 14
# Blue and orange stay apart for colour-blind readers.
FRAME_COLOURS = {True: "#0072b2", False: "#e69f00", None: "#999999"}
_LEGEND = "Query, then its closest gallery images. Blue: the same person. Orange: someone else."


class Tile(NamedTuple):
    pixels: Array
    caption: str
    uncertainty: float | None
    is_match: bool | None = None
    """None for a query, and where the query's identity is unknown."""


def draw_rankings(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    """Each row is a query and then its neighbours, the closest first."""
    font = ImageFont.load_default(11)
    lines = 1 if rows[0][0].uncertainty is None else 2
    column_width, row_height = _WIDTH + _GAP, _HEIGHT + _GAP + lines * _LINE
    header = _GAP + _LINE
    tiles_width = _QUERY_GAP + max(map(len, rows)) * column_width
    width = _GAP + max(tiles_width, int(font.getlength(_LEGEND)) + _GAP)
    picture = Image.new("RGB", (width, header + len(rows) * row_height), "white")
    draw = ImageDraw.Draw(picture)
    draw.text((_GAP, _FRAME), _LEGEND, "black", font)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            left = _GAP + column * column_width + (_QUERY_GAP if column else 0)
            top = header + row * row_height
            frame = (left, top, left + _WIDTH - 1, top + _HEIGHT - 1)
            picture.paste(_thumbnail(tile.pixels), (left, top))
            draw.rectangle(frame, outline="white", width=_FRAME + 2)
            draw.rectangle(frame, outline=FRAME_COLOURS[tile.is_match], width=_FRAME)
            draw.text((left, top + _HEIGHT + 1), tile.caption, "black", font)
            if tile.uncertainty is not None:
                position = (left, top + _HEIGHT + _LINE)
                draw.text(position, f"sigma {tile.uncertainty:.2f}", "#555555", font)
    return picture


def _thumbnail(pixels: Array) -> Image.Image:
    image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
    return image.resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)
