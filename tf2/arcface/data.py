"""Face records as batches of `images` and `labels`."""

import tensorflow as tf

from lockstep_common.arcface.records import record_files
from lockstep_common.arcface.settings import IMAGE_SIZE, SHUFFLE_BUFFER, Settings

_FEATURES = {
    "image_raw": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def decode_face(encoded: tf.Tensor) -> tf.Tensor:
    """One encoded face as BGR in about ±1."""
    pixels = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    pixels = tf.ensure_shape(pixels, [IMAGE_SIZE, IMAGE_SIZE, 3])
    return (tf.cast(tf.reverse(pixels, axis=[-1]), tf.float32) - 127.5) / 128


def face_batches(settings: Settings, seed: int, skip: int = 0) -> tf.data.Dataset:
    """One shuffled and randomly mirrored pass, without its first `skip` batches."""

    def parse(index: tf.Tensor, record: tf.Tensor) -> dict[str, tf.Tensor]:
        features = tf.io.parse_single_example(record, _FEATURES)
        encoded, label = features["image_raw"], features["label"]
        is_sound = tf.io.is_jpeg(encoded) & (label >= 0) & (label < settings.num_classes)
        tf.debugging.Assert(is_sound, ["A record has no JPEG, or a label outside the classes."])
        image = decode_face(encoded)
        draw = tf.random.stateless_uniform([], tf.stack([tf.constant(seed, tf.int64), index]))
        return {"images": tf.where(draw < 0.5, tf.reverse(image, axis=[1]), image), "labels": label}

    # Shuffling before decoding gives the original's order without its 1.5 GB buffer.
    return (
        tf.data.TFRecordDataset([str(file) for file in record_files(settings.tfrecords)])
        .enumerate()
        .shuffle(SHUFFLE_BUFFER, seed, reshuffle_each_iteration=False)
        .skip(skip * settings.batch_size)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(settings.batch_size)
        .prefetch(2)
    )
