"""The log line, summary tags and strips of a training run."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from lockstep_common import console
from lockstep_common.dnagan.settings import Settings
from lockstep_common.formats.guard import SOFTWARE
from lockstep_common.formats.outputs import staged_file
from lockstep_common.tensors import Array


def to_bytes(pixels: Array) -> Array:
    """Rounds pixels from 0 to 255 to uint8."""
    return np.rint(np.clip(np.nan_to_num(pixels), 0, 255)).astype(np.uint8)


def tile(rows: Sequence[Sequence[Array]]) -> Array:
    """Joins equally sized images into one uint8 picture."""
    return to_bytes(np.concatenate([np.concatenate(row, axis=1) for row in rows]))


def write_picture(path: Path, picture: Array) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SOFTWARE
    with staged_file(path) as staged:
        # JPEG's default halves the colour resolution, which smears faces this small.
        Image.fromarray(picture).save(staged, quality=95, subsampling=0, exif=exif)


IMAGE_KINDS = ("Ax", "Be", "Ae", "Bx", "Ax2", "Be2")
"""In the order of a strip."""
STRIPS_PER_ATTRIBUTE = 5
IMAGES_PER_SUMMARY = 3
SUMMARY_TAGS = {
    "loss_G/cycle_A": "cycle_A",
    "loss_G/cycle_B": "cycle_B",
    "loss_G/Bx": "adversarial_Bx",
    "loss_G/Ae": "adversarial_Ae",
    "loss_D/x": "d_loss_x",
    "loss_D/e": "d_loss_e",
    "loss_G": "g_loss",
    "loss_D": "d_loss",
    "loss_G_nodecay": "g_loss_nodecay",
    "loss_G_decay": "g_loss_decay",
}
"""Each tag, and the output of a step that it shows."""


def log_iteration(iteration: int, losses: Mapping[str, float]) -> None:
    g_loss, d_loss = losses["g_loss"], losses["d_loss"]
    console.say(f"iter: {iteration:06d}, g_loss: {g_loss:f}, d_loss: {d_loss:f}")


def summary_scalars(
    settings: Settings, iteration: int, losses: Mapping[str, float]
) -> dict[str, float]:
    scalars = {tag: float(losses[name]) for tag, name in SUMMARY_TAGS.items()}
    return scalars | settings.rates(iteration)


def image_tag(kind: str, attribute: str) -> str:
    return f"{kind}/{_plain(attribute)}"


def write_strips(settings: Settings, iteration: int, images: Sequence[Mapping[str, Array]]) -> None:
    """Writes sample strips. `images` holds, for each attribute, a batch of each kind."""
    for attribute, batches in zip(settings.attributes, images, strict=True):
        for j in range(min(STRIPS_PER_ATTRIBUTE, len(batches["Ax"]))):
            path = settings.strip_folder / f"iter_{iteration:06d}_{j}_{_plain(attribute)}.jpg"
            write_picture(path, tile([[batches[kind][j] for kind in IMAGE_KINDS]]))


def _plain(attribute: str) -> str:
    return re.sub(r"[^\w.-]", "_", attribute)
