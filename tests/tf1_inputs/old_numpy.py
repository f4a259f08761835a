"""Prints what old NumPy and Pillow computed otherwise. old_numpy.txt is its output on 1.18.5 and 6.2.2."""
import io
import warnings
import zlib

import numpy as np
from PIL import Image
from scipy import misc

warnings.simplefilter("ignore")
TYPES = [np.bool_, np.uint8, np.int8, np.int16, np.int32, np.uint32, np.int64, np.float16, np.float32, np.float64]
SCALARS = [True, 2, -3, 200, 300, 70000, 0.5, 1e5, 1e40, 2j] + [kind(100) for kind in TYPES]


def in_place(a, b):
    box = [a.copy() if isinstance(a, np.ndarray) else a]
    box[0] += b
    return box[0]


def outcome(operation, a, b):
    try:
        result = np.asarray(operation(a, b))
    except TypeError:
        return "error"
    return "%s %.3e" % (result.dtype, abs(complex(result.ravel()[0])))


for kind in TYPES:
    for left in kind(100), np.full(2, 100, kind):
        operations = [lambda a, b: a + b, lambda a, b: b * a, lambda a, b: a / b, lambda a, b: b - a, in_place]
        digests = [zlib.crc32(" ".join(outcome(o, left, right) for right in SCALARS).encode()) for o in operations]
        print(kind.__name__.rstrip("_"), np.ndim(left), *digests)

pixels, total = np.array([200, 100, 50], np.uint8), 0
for pixel in pixels:
    total += pixel
print(int(total), int(sum(pixels)), int(pixels[2] - 128), int(pixels[0] << 8 | pixels[1]), (pixels ** 2).tolist())
grid, index = np.arange(9).reshape(3, 3), [[0, 1], [1, 2]]
grid[index] += 10
print(grid[index].tolist(), grid[[slice(1), 0]].tolist(), grid[[0, 1]].shape)
history = np.zeros((2, 2))
history[0, 1] = np.array([3.0])
history[1][0] += np.array([[4.0]])
print(history.tolist())
labels = np.kron([[0, 10], [20, 0]], np.ones((4, 4))).astype(np.uint8)
print(np.array(Image.fromarray(labels).resize((5, 5))).tolist(), misc.imresize(labels, (3, 3), "nearest", mode="P").tolist())
weights, one, several = [np.ones((3, 2)), np.ones(2)], io.BytesIO(), io.BytesIO()
np.save(one, weights), np.savez(several, weights, named=weights), one.seek(0), several.seek(0)
print([w.shape for w in np.load(one, allow_pickle=True)], np.load(several, allow_pickle=True)["named"].shape)
