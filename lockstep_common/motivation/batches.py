"""Which examples and dropout masks a step gets: a function of the seed and the step alone."""

import numpy as np

from lockstep_common.motivation.examples import Examples
from lockstep_common.motivation.settings import HEADS, KEEP_PROBABILITY, Settings
from lockstep_common.seeds import generator
from lockstep_common.tensors import Array


def training_batch(examples: Examples, settings: Settings, step: int) -> dict[str, Array]:
    """Drawn for all towers at once, so that their number does not change it."""
    batch = _sample(examples, settings, "train", step)
    random = generator(settings.seed, "dropout", step)
    for head in HEADS:
        for layer, width in settings.hidden_sizes.items():
            draws = random.random((settings.joined_batch_size, width), np.float32)
            batch[f"dropout/{head}_{layer}"] = (draws < KEEP_PROBABILITY).astype(np.float32)
    return batch


def validation_batch(examples: Examples, settings: Settings, step: int) -> dict[str, Array]:
    """The whole list if it is shorter than a batch."""
    return _sample(examples, settings, "test", step)


def _sample(examples: Examples, settings: Settings, split: str, step: int) -> dict[str, Array]:
    size = min(settings.joined_batch_size, len(examples))
    places = generator(settings.seed, split, step).choice(len(examples), size, replace=False)
    return examples.take(places)
