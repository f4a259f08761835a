"""The original's `Config` and `Dataset`. As a script, it times 100 batches.

Usage: python -m legacy_tf1.dnagan.dataset [--data_dir=FOLDER] [--attributes=Bangs,Smiling]
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from legacy_tf1.compat import tf, without_autotuner
from lockstep_common import cli
from lockstep_common.dnagan import records
from lockstep_common.dnagan.dataset import Config, Streams, settings_to_time, time_batches
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.program import diagnosing
from lockstep_common.runs.seeds import derive_seed

__all__ = ["Config", "Dataset", "config"]

config = Config()


class Dataset(Streams):
    """Two endless streams for each attribute: the faces with it, then the faces without it.

    Arguments that are left out come from `config`.
    """

    config = config

    @classmethod
    def from_settings(cls, settings: Settings, folder: Path) -> Dataset:
        order = (settings.num_threads, settings.shuffle, settings.buffer_size, settings.seed)
        return cls(settings.attributes, folder, settings.nhwc, *order)

    def parse_fn(self, serialized_example: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Returns the resized image, from 0 to 255, and ±1 for each attribute of `feature_list`."""
        integers = ["image/height", "image/width", *self.feature_list]
        features = tf.parse_single_example(
            serialized_example,
            {
                "image/encoded": tf.FixedLenFeature([], tf.string),
                **{name: tf.FixedLenFeature([], tf.int64) for name in integers},
            },
        )
        shape = tf.stack([features["image/height"], features["image/width"], 3])
        image = tf.reshape(tf.decode_raw(features["image/encoded"], tf.uint8), shape)
        image = tf.image.resize_bilinear([image], [self.height, self.width])[0]
        labels = tf.cast(tf.stack([features[name] for name in self.feature_list]), tf.float32)
        with tf.control_dependencies([tf.assert_equal(tf.abs(labels), 1.0)]):
            return image, tf.unstack(tf.identity(labels))

    def input(self, start: int = 0) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Returns a batch of images and a batch of labels from each stream, from iteration `start`
        on.

        As in the original these are two reads, so the labels are those of the following batch.
        """
        streams = records.streams(len(self.feature_list))
        places = [(0, 0)] * len(streams)
        if start:
            lengths = records.stream_lengths(self.data_dir, self.feature_list)
            places = [divmod(2 * start * self.batch_size, length) for length in lengths]
        images, labels = [], []
        for stream, (passes, skipped) in zip(streams, places, strict=True):
            dataset = tf.data.Dataset.counter(passes).flat_map(self._get_pass_fn(*stream))
            dataset = dataset.skip(skipped).batch(self.batch_size, drop_remainder=True)
            iterator = tf.data.make_one_shot_iterator(without_autotuner(dataset.prefetch(2)))
            images.append(iterator.get_next()[0])
            with tf.control_dependencies(images[-1:]):
                labels.append(iterator.get_next()[1])
        return images, labels

    def faces(self) -> tf.data.Dataset:
        """Returns a dataset of every record, parsed."""
        return tf.data.TFRecordDataset(self.filenames).map(self._parse_stacked, self.num_threads)

    def find_bad_record(self) -> None:
        records.find_bad_record(self.data_dir, self.feature_list)

    def _parse_stacked(self, record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Parses a record, and stacks its labels.

        TF 1.3 stacked the list of labels by itself. Today's `map` would keep a tuple.
        """
        image, labels = self.parse_fn(record)
        return image, tf.stack(labels)

    def _get_pass_fn(self, feature_id: int, positive: bool) -> Callable[..., tf.data.Dataset]:
        """Returns a function from a pass's number to that pass over one stream.

        Each pass has its own seed, so that a stream can resume within any of them.
        """
        seed = derive_seed(self.seed, "shuffle", feature_id, int(positive))

        def one_pass(number: tf.Tensor) -> tf.data.Dataset:
            dataset = self.faces()
            if self.shuffle:
                tf.set_random_seed(seed)  # Of this function's own graph.
                dataset = dataset.shuffle(self.buffer_size, number, reshuffle_each_iteration=False)
            return dataset.filter(self.get_filter_fn(feature_id, positive))

        return one_pass


def main(arguments: list[str]) -> None:
    settings = settings_to_time(arguments, __doc__)
    dataset = Dataset.from_settings(settings, settings.data_folder)
    with (
        tf.Graph().as_default(),
        tf.Session() as session,
        diagnosing(tf.errors.OpError, dataset.find_bad_record),
    ):
        time_batches(functools.partial(session.run, dataset.input()))


if __name__ == "__main__":
    cli.launch(main)
