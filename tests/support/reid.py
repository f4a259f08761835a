"""Small data and stand-in checkpoints for the tests of `reid`."""

import contextlib
import importlib
from unittest import mock

import numpy as np

from lockstep_common.reid import sample
from lockstep_common.reid.image_sets import GALLERY, QUERY, TRAINING, Entry, write_set
from tests.support.checkpoints import save_tensors

PEOPLE, IMAGES = 5, 20
SIG, LOGITS = "resnet_v1_50/Distributions/sig", "resnet_v1_50/logits"
ROOT = "resnet_v1_50/conv1"
LAST = "resnet_v1_50/block4/unit_3/bottleneck_v1/conv3"
FEATURES = 64
_USERS_OF_FEATURES = [
    *(f"lockstep_common.reid.{name}" for name in ("batches", "evaluation", "program")),
    *(f"{path}.reid.{name}" for path in ("legacy_tf1", "tf2") for name in ("model", "utils")),
    "tf2.reid.describer",
]


def write_sets(folder, size=(32, 16)):
    """Five people to train on. The gallery has junk, a distractor and the queries' three people."""
    folder.mkdir(parents=True, exist_ok=True)
    pictures = [image for _, image in sample.training_images(PEOPLE, IMAGES, seed=0)]
    pixels = [np.asarray(image.resize(size[::-1])) for image in pictures]
    sets = {
        TRAINING: [(row // 4, 1, row) for row in range(IMAGES)],
        QUERY: [(1, 1, 0), (2, 1, 4), (3, 1, 8)],
        GALLERY: [
            (-1, 2, 19),
            (0, 2, 15),
            *((row // 4 + 1, row % 4 + 1, row) for row in range(12)),
        ],
    }
    for name, rows in sets.items():
        images = [
            (Entry(f"{pid}_c{cid}_{row}.jpg", pid, cid), pixels[row]) for pid, cid, row in rows
        ]
        write_set(folder / f"{name}.h5", size, images)
    return folder


def stand_in_checkpoint(prefix, sig=None, classes=PEOPLE, extra=()):
    """The telling names with tiny tensors, for rules that read only names and shapes."""
    shapes = {f"{ROOT}/weights": (1,), f"{LAST}/weights": (1,), f"{LOGITS}/weights": (1, classes)}
    if sig:
        shapes[f"{SIG}/weights"] = (*sig, 1, 1)
    shapes |= dict.fromkeys(extra, (1,))
    return save_tensors(
        prefix, {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    )


@contextlib.contextmanager
def shallow_backbone():
    """Six narrow units instead of sixteen in both paths, for tests of what surrounds them."""
    blocks = ((4, 1, 2), (8, 1, 2), (12, 1, 2), (FEATURES // 4, 3, 1))
    with contextlib.ExitStack() as stack:
        for module in ("legacy_tf1.reid.model", "tf2.reid.resnet"):
            stack.enter_context(mock.patch(f"{module}._BLOCKS", blocks))
        for module in map(importlib.import_module, _USERS_OF_FEATURES):
            stack.enter_context(mock.patch.object(module, "FEATURES", FEATURES))
        yield
