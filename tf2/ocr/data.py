"""Word records as batches of `images`, `width` and `labels`."""

import tensorflow as tf

from lockstep_common.ocr.records import record_files
from lockstep_common.ocr.settings import HEIGHT, Settings

_FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "shape": tf.io.FixedLenFeature([], tf.string),
    "width": tf.io.FixedLenFeature([], tf.int64),
    "label": tf.io.RaggedFeature(tf.int64),
}
_SHUFFLED_BATCHES = 5


def scale(pixels: tf.Tensor) -> tf.Tensor:
    # A TF1 session turns the division into this product, which differs in the last bit.
    return tf.cast(pixels, tf.float32) * (1 / 255) - 0.5


def word_batches(
    folder: str, settings: Settings, shuffle_seed: int | None = None, skip: int = 0
) -> tf.data.Dataset:
    """Returns one pass, without its first `skip` batches. Without a seed, in file order."""
    size = settings.batch_size
    records = tf.data.TFRecordDataset([str(file) for file in record_files(folder)])
    if shuffle_seed is not None:
        records = records.shuffle(
            _SHUFFLED_BATCHES * size, shuffle_seed, reshuffle_each_iteration=False
        )
    padding = {"images": tf.constant(0, tf.uint8), "width": 0, "labels": -1}
    return (
        records.skip(skip * size)
        .map(lambda record: _parse(record, len(settings.alphabet)))
        .padded_batch(size, padding_values=padding)
        .map(lambda batch: {**batch, "images": scale(batch["images"])})
        .prefetch(2)
    )


def _parse(record: tf.Tensor, num_characters: int) -> dict[str, tf.Tensor]:
    features = tf.io.parse_single_example(record, _FEATURES)
    shape = tf.ensure_shape(tf.io.decode_raw(features["shape"], tf.int32), [3])
    image = tf.reshape(tf.io.decode_raw(features["image"], tf.uint8), shape)
    width, label = features["width"], features["label"]
    sound = [
        width >= 1,
        width <= tf.cast(shape[1], tf.int64),
        tf.size(label) > 0,
        tf.reduce_all((label >= 0) & (label < num_characters)),
    ]
    tf.debugging.Assert(tf.reduce_all(sound), ["A record's width or label is out of range."])
    return {
        "images": tf.ensure_shape(image, [HEIGHT, None, 3]),
        "width": tf.cast(width, tf.int32),
        "labels": tf.cast(label, tf.int32),
    }
