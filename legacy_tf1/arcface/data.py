"""Decoding faces, and the iterator over training records."""

from __future__ import annotations

from legacy_tf1.compat import tf
from lockstep_common.arcface.records import record_files
from lockstep_common.arcface.settings import IMAGE_SIZE, SHUFFLE_BUFFER, Settings


def preprocess(encoded: tf.Tensor) -> tf.Tensor:
    """One encoded face as BGR in about ±1. `decode_jpeg` reads a PNG too."""
    image = tf.ensure_shape(tf.image.decode_jpeg(encoded, channels=3), [IMAGE_SIZE, IMAGE_SIZE, 3])
    red, green, blue = tf.split(image, 3, axis=-1)
    return (tf.cast(tf.concat([blue, green, red], axis=-1), tf.float32) - 127.5) * 0.0078125


def parse_function(
    example_proto: tf.Tensor, mirror: bool | tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """A record's image and label. Unless `mirror` decides, the image is mirrored at random."""
    features = tf.parse_single_example(
        example_proto,
        {"image_raw": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)},
    )
    is_jpeg = tf.Assert(tf.image.is_jpeg(features["image_raw"]), ["The image is not a JPEG."])
    with tf.control_dependencies([is_jpeg]):
        image = preprocess(features["image_raw"])
    if mirror is None:
        mirror = tf.random_uniform([]) < 0.5
    return tf.where(mirror, tf.image.flip_left_right(image), image), features["label"]


class RecordIterator:
    """Feed `seed` and `batches_to_skip` to `initializer`, then fetch `next_batch`."""

    def __init__(self, settings: Settings) -> None:
        self.seed = tf.placeholder(tf.int64, [], "epoch_seed")
        self.batches_to_skip = tf.placeholder(tf.int64, [], "batches_to_skip")

        def parse(index: tf.Tensor, record: tf.Tensor) -> dict[str, tf.Tensor]:
            draw = tf.random.stateless_uniform([], tf.stack([self.seed, index]))
            image, label = parse_function(record, draw < 0.5)
            is_known = tf.logical_and(label >= 0, label < settings.num_classes)
            with tf.control_dependencies([tf.Assert(is_known, ["No such class:", label])]):
                return {"images": image, "labels": tf.identity(label)}

        files = [str(file) for file in record_files(settings.tfrecords)]
        dataset = tf.data.TFRecordDataset(files).enumerate().map(parse)
        dataset = dataset.shuffle(SHUFFLE_BUFFER, self.seed, reshuffle_each_iteration=False)
        dataset = dataset.batch(settings.batch_size).skip(self.batches_to_skip)
        iterator = tf.data.make_initializable_iterator(dataset)
        self.initializer, self.next_batch = iterator.initializer, iterator.get_next()
