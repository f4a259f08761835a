"""Randomness as a function of the seed and a position, so that runs can be repeated and resumed."""

import zlib

import numpy as np


def generator(seed: int, *keys: int | str) -> np.random.Generator:
    """Returns an independent stream for each seed and key, such as `(seed, "dropout", step)`."""
    words = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


def derive_seed(seed: int, *keys: int | str) -> int:
    """Returns a seed for a TensorFlow op."""
    return int(generator(seed, *keys).integers(1, 2**31 - 1))
