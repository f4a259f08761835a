"""The dictionary and the record loader."""

from __future__ import annotations

from legacy_tf1.compat import tf, without_autotuner
from lockstep_common.checkpoints.record import Position
from lockstep_common.ocr.records import record_files
from lockstep_common.ocr.settings import ALPHABET, HEIGHT
from lockstep_common.runs.seeds import derive_seed


def build_dictionary(alphabet: str = ALPHABET) -> tuple[dict[str, int], dict[int, str], int]:
    """Returns `(char2id, id2char, num_chars)`. The blank is class `num_chars`."""
    id2char = dict(enumerate(alphabet))
    return {char: index for index, char in id2char.items()}, id2char, len(alphabet)


class DataLoader:
    """Reads every `*.tfrecord` in a folder. Run `reset_op()` before each epoch.

    To repeat or resume an epoch, feed that op `shuffle_seed` and `batches_to_skip`.
    """

    def __init__(
        self,
        data_dir: str,
        batch_size: int,
        is_training: bool,
        num_devices: int = 1,
        num_chars: int = len(ALPHABET),
    ) -> None:
        self.num_devices, self.num_chars = num_devices, num_chars
        any_seed = tf.random_uniform([], 1, 2**31, tf.int64)
        self.shuffle_seed = tf.placeholder_with_default(any_seed, [], "shuffle_seed")
        self.batches_to_skip = tf.placeholder_with_default(tf.zeros([], tf.int64), [], "skip")

        # A trace feeds the network directly and has no folder.
        files = [str(file) for file in record_files(data_dir)] if data_dir else []
        dataset = tf.data.TFRecordDataset(tf.constant(files, tf.string))
        if is_training:
            dataset = dataset.shuffle(5 * batch_size, self.shuffle_seed, False)
        dataset = dataset.skip(self.batches_to_skip * batch_size).map(self._parse)
        dataset = dataset.padded_batch(
            batch_size,
            padded_shapes=([None], [3], [HEIGHT, None, 3], []),
            padding_values=(-1, 0, tf.constant(0, tf.uint8), 0),
        )
        self._iterator = tf.data.make_initializable_iterator(without_autotuner(dataset.prefetch(1)))

    def inputs(self) -> list[tuple[tf.SparseTensor, tf.Tensor, tf.Tensor, tf.Tensor]]:
        """Returns one `(labels, shapes, images, width)` per device, each a batch of its own."""
        per_device = []
        for _ in range(self.num_devices):
            labels, shapes, pixels, width = self._iterator.get_next()
            filled = tf.where(labels >= 0)
            shape = tf.shape(labels, out_type=tf.int64)
            sparse = tf.SparseTensor(filled, tf.gather_nd(labels, filled), shape)
            images = tf.cast(pixels, tf.float32) / 255.0 - 0.5
            per_device.append((sparse, shapes, images, tf.identity(width, "width")))
        return per_device

    def reset_op(self) -> tf.Operation:
        return self._iterator.initializer

    def feed_for(self, position: Position, seed: int) -> dict[tf.Tensor, int]:
        """Returns the feed with which `reset_op()` continues an epoch from this position."""
        order = derive_seed(seed, "shuffle", position.epoch)
        return {self.shuffle_seed: order, self.batches_to_skip: position.batch}

    def _parse(self, record: tf.Tensor) -> tuple[tf.Tensor, ...]:
        example = tf.parse_single_example(
            record,
            {
                "label": tf.VarLenFeature(tf.int64),
                "shape": tf.FixedLenFeature([], tf.string),
                "image": tf.FixedLenFeature([], tf.string),
                "width": tf.FixedLenFeature([], tf.int64),
            },
        )
        label, width = example["label"].values, example["width"]
        shape = tf.reshape(tf.decode_raw(example["shape"], tf.int32), [3])
        checks = [
            tf.assert_equal([shape[0], shape[2]], [HEIGHT, 3]),
            tf.assert_positive([width, tf.size(label, out_type=tf.int64)]),
            tf.assert_less_equal(width, tf.cast(shape[1], tf.int64)),
            tf.assert_non_negative(label),
            tf.assert_less(label, tf.constant(self.num_chars, tf.int64)),
        ]
        with tf.control_dependencies(checks):
            image = tf.reshape(tf.decode_raw(example["image"], tf.uint8), [HEIGHT, shape[1], 3])
        return tf.cast(label, tf.int32), shape, image, tf.cast(width, tf.int32)
