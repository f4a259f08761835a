"""Face records as tensors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from lockstep_common.dnagan.records import record_files
from lockstep_common.dnagan.settings import Settings
from lockstep_common.tensors import Array
from tf2.dnagan.record_index import RecordIndex
from tf2.faithful import resize_bilinear

Face = tuple[tf.Tensor, tf.Tensor]


def parse_face(record: tf.Tensor, attributes: Sequence[str], size: tuple[int, int]) -> Face:
    integer = tf.io.FixedLenFeature([], tf.int64)
    wanted = dict.fromkeys(["image/height", "image/width", *attributes], integer)
    features = tf.io.parse_single_example(
        record, wanted | {"image/encoded": tf.io.FixedLenFeature([], tf.string)}
    )
    shape = [features["image/height"], features["image/width"], 3]
    pixels = tf.reshape(tf.io.decode_raw(features["image/encoded"], tf.uint8), shape)
    labels = tf.cast([features[name] for name in attributes], tf.float32)
    tf.debugging.assert_equal(tf.abs(labels), 1.0)
    return resize_bilinear(pixels, size), labels


def each_face_once(folder: Path, settings: Settings) -> tf.data.Dataset:
    """Returns batches of images with their own labels, in file order."""
    size = settings.height, settings.width
    return (
        tf.data.TFRecordDataset([str(file) for file in record_files(folder)])
        .map(lambda record: parse_face(record, settings.attributes, size), settings.num_threads)
        .batch(settings.batch_size)
        .prefetch(1)
    )


def record_numbers(
    members: Array, buffer_size: int | None, seed: int, skip: int
) -> tf.data.Dataset:
    """Returns one endless stream without its first `skip`.

    `members` says which records belong to it.
    A shuffle does not look at its elements, so this is the order in which the original's shuffle
    would give the records themselves.
    """

    def one_pass(pass_number: tf.Tensor) -> tf.data.Dataset:
        numbers = tf.data.Dataset.range(len(members))
        if buffer_size is not None:
            tf.random.set_seed(seed)  # Of this traced function alone, in place of the global one.
            numbers = numbers.shuffle(buffer_size, pass_number, reshuffle_each_iteration=False)
        return numbers.batch(1024).map(lambda some: some[tf.gather(members, some)]).unbatch()

    passes, skipped = divmod(skip, int(members.sum()))
    return tf.data.Dataset.counter(passes).flat_map(one_pass).skip(skipped)


def face_batches(
    orders: Sequence[tf.data.Dataset],
    index: RecordIndex,
    shape: tuple[int, int, int, int],
    threads: int,
) -> tf.data.Dataset:
    """Reads the images of the first half of each batch of numbers, and the labels of the last."""
    batch_size, height, width, _ = shape

    def read(numbers: Array) -> Array:
        images = np.empty(shape, np.float32)
        for image, number in zip(images, numbers, strict=True):
            image[:] = _resized(index.pixels(number), height, width)
        return images

    def faces(numbers: tf.Tensor) -> Face:
        images = tf.numpy_function(read, [numbers[:batch_size]], tf.float32, stateful=False)
        return tf.ensure_shape(images, shape), tf.gather(index.labels, numbers[-batch_size:])

    # Each thread fills a whole batch, so more than two for a stream would only take memory.
    streams = tf.data.Dataset.zip(tuple(order.map(faces, min(threads, 2)) for order in orders))
    return streams.map(lambda *batches: tuple(zip(*batches, strict=True))).prefetch(2)


def _resized(pixels: Array, height: int, width: int) -> Array:
    """Resizes as TF1 did, by plain slicing where a side shrinks by a whole factor."""
    if pixels.shape[0] % height or pixels.shape[1] % width:
        return resize_bilinear(pixels, (height, width)).numpy()
    return pixels[:: pixels.shape[0] // height, :: pixels.shape[1] // width]
