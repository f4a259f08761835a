"""Each training step's images and random choices, from the seed and the step's number alone."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from lockstep_common.reid.image_sets import ImageSet
from lockstep_common.reid.naming import set_path
from lockstep_common.reid.settings import FEATURES, KEEP_PROBABILITY, Settings
from lockstep_common.runs.seeds import generator
from lockstep_common.tensors import Array

_ERASING_ATTEMPTS = 100


def training_set(settings: Settings) -> ImageSet:
    return ImageSet(set_path(settings, settings.set))


def stored_batches(settings: Settings, first_step: int) -> Iterator[dict[str, Array]]:
    """Endless `pixels` and `labels`, with the step's augmentation and the network's noise."""
    images, size = training_set(settings), settings.images_per_step
    to_read, to_label = itertools.tee(training_rows(len(images), size, settings.seed, first_step))
    for step, pixels, rows in zip(itertools.count(first_step), images.read(to_read), to_label):
        random = generator(settings.seed, "noise", step)
        mirror, erasure = draw_augmentation(pixels.shape, settings.rand_erase, random)
        batch = {"pixels": pixels, "labels": images.labels[rows].astype(np.int32), "mirror": mirror}
        if settings.rand_erase:
            batch["erasure"] = erasure
        if settings.has_sig:
            kept = random.random((size, FEATURES)) < KEEP_PROBABILITY
            batch["dropout"] = kept.astype(np.float32)
        for i in range(settings.draws):
            batch[f"sample/{i}"] = random.standard_normal((size, FEATURES), np.float32)
        yield batch


def training_rows(count: int, batch_size: int, seed: int, first_step: int) -> Iterator[Array]:
    """Yields each step's rows. An epoch is a permutation whose last batch wraps round."""
    steps = math.ceil(count / batch_size)
    first_epoch, skipped = divmod(first_step, steps)
    for epoch in itertools.count(first_epoch):
        order = generator(seed, "shuffle", epoch).permutation(count)
        yield from np.resize(order, (steps, batch_size))[skipped:]
        skipped = 0


def draw_augmentation(
    shape: Sequence[int], erase: bool, random: np.random.Generator | None = None
) -> tuple[Array, Array]:
    """Draws which images of a batch to mirror, and the noise to lay over them.

    The noise is -1 wherever an image stays as it is.
    """
    random = random or np.random.default_rng()
    mirror = random.random(shape[0]) < 0.5
    erasure = np.full(shape if erase else (1, 1, 1, 1), -1, np.float32)
    for overlay in erasure if erase else ():
        if random.random() < 0.5:
            box = overlay[_random_box(shape[1], shape[2], random)]
            box[...] = random.uniform(0, 255, box.shape)
    return mirror, erasure


def _random_box(height: int, width: int, random: np.random.Generator) -> tuple[slice, slice]:
    """Draws a box of 2% to 40% of the area, at an aspect from 0.3 to 1 / 0.3, or an empty one."""
    for _ in range(_ERASING_ATTEMPTS):
        area, aspect = random.uniform(0.02, 0.4) * height * width, random.uniform(0.3, 1 / 0.3)
        rows, columns = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if rows <= height and columns <= width:
            top, left = random.integers([height - rows + 1, width - columns + 1])
            return slice(top, top + rows), slice(left, left + columns)
    return slice(0), slice(0)
