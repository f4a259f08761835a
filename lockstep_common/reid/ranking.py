"""Each query's closest gallery images, given a path's describer."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lockstep_common import console
from lockstep_common.formats.images import read_rgb
from lockstep_common.reid import naming, retrieval
from lockstep_common.reid.image_sets import GALLERY, QUERY, ImageSet
from lockstep_common.reid.retrieval import JUNK, Sightings
from lockstep_common.reid.settings import RankingOptions, Settings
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
    """Draws one row for each query, followed by its closest neighbours."""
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


SHOWN = 10
PICTURES = "ranking-*.png"
_UNKNOWN = JUNK - 1  # No gallery image has this identity, so none is dropped or counted a match.

Describe = Callable[[Array], Mapping[str, Array]]


@dataclasses.dataclass(frozen=True)
class Neighbour:
    name: str
    identity: int
    distance: float
    is_match: bool | None
    """None where the query's identity is unknown."""
    uncertainty: float | None


@dataclasses.dataclass(frozen=True)
class Ranking:
    query: str
    uncertainty: float | None
    """DistributionNet's mean deviation over the feature's channels."""
    neighbours: list[Neighbour]
    picture: str
    """The name of the file that shows it."""


class _Queries:
    """Image files if there are any, or else rows of the query set."""

    def __init__(self, files: Sequence[str | Path], settings: Settings, limit: int | None) -> None:
        self._files = [Path(file) for file in files]
        self._batch_size = settings.batch_size
        if files:
            self.names = [str(file) for file in files]
            self.identities = self.cameras = np.full(len(files), _UNKNOWN)
            return
        self._set = images = ImageSet(naming.set_path(settings, QUERY))
        count = min(limit or len(images), len(images))
        self._rows = rows = np.arange(count) * len(images) // count
        self.names = [images.names[row] for row in rows]
        self.identities, self.cameras = images.identities[rows], images.cameras[rows]

    def batches(self) -> Iterable[Array]:
        if self._files:
            return (np.asarray(read_rgb(file), np.float32)[None] for file in self._files)
        return self._set.in_order(self._batch_size, self._rows)

    def caption(self, index: int) -> str:
        return "query" if self._files else f"query id {self.identities[index]}"


def rank_and_draw(
    describe: Describe,
    files: Sequence[str | Path],
    settings: Settings,
    options: RankingOptions,
    folder: Path,
) -> list[Ranking]:
    gallery = ImageSet(naming.set_path(settings, GALLERY))
    queries = _Queries(files, settings, options.max_queries)
    asked, asked_uncertainty = _described(describe, queries.batches())
    known, known_uncertainty = _described(describe, gallery.in_order(settings.batch_size))
    searches = retrieval.nearest(
        Sightings(asked, queries.identities, queries.cameras),
        Sightings(known, gallery.identities, gallery.cameras),
        SHOWN,
    )
    query_pixels = (image for batch in queries.batches() for image in batch)

    rankings: list[Ranking] = []
    sheet: list[list[Tile]] = []
    for index, ((rows, distances), pixels) in enumerate(zip(searches, query_pixels, strict=True)):
        neighbours = [
            Neighbour(
                name=gallery.names[row],
                identity=int(gallery.identities[row]),
                distance=float(distance),
                is_match=None
                if files
                else bool(gallery.identities[row] == queries.identities[index]),
                uncertainty=known_uncertainty[row],
            )
            for row, distance in zip(rows, distances, strict=True)
        ]
        picture = PICTURES.replace("*", f"{index // options.queries_per_picture + 1:04d}")
        rankings.append(
            Ranking(queries.names[index], asked_uncertainty[index], neighbours, picture)
        )
        tiles = [
            Tile(image[0], f"id {found.identity}", found.uncertainty, found.is_match)
            for found, image in zip(neighbours, gallery.read(rows[:, None]), strict=True)
        ]
        sheet.append([Tile(pixels, queries.caption(index), asked_uncertainty[index]), *tiles])
        if len(sheet) == options.queries_per_picture or len(rankings) == len(queries.names):
            draw_rankings(sheet).save(folder / picture)
            sheet = []
    return rankings


def _described(describe: Describe, batches: Iterable[Array]) -> tuple[Array, list[float | None]]:
    features: list[Array] = []
    uncertainties: list[float | None] = []
    for pixels in console.progress(batches, unit="batch"):
        found = describe(pixels)
        features.append(found["feature"])
        has_uncertainty = "uncertainty" in found
        uncertainties += found["uncertainty"].tolist() if has_uncertainty else [None] * len(pixels)
    return np.concatenate(features), uncertainties
