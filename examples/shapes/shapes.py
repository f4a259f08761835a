"""Noisy pictures of a horizontal bar, a vertical bar or a cross. The step decides the batch."""

import numpy as np

SIZE, CLASSES = 12, 3


def batch(step, count=32):
    generator = np.random.RandomState(step)
    images = generator.normal(0, 0.3, (count, SIZE, SIZE, 1)).astype(np.float32)
    labels = generator.randint(CLASSES, size=count).astype(np.int32)
    for image, label in zip(images, labels):  # noqa: B905 (this also runs on TF1's Python 3.7)
        row, column = generator.randint(SIZE, size=2)
        image[row, :] += label != 1
        image[:, column] += label != 0
    return images, labels
