"""Train the face embedding as the TF1 original did.

Usage: python -m legacy_tf1.arcface.train --tfrecords=RECORDS --ckpt_save_dir=FOLDER [flags]
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from legacy_tf1.arcface.loss import arcface_loss
from legacy_tf1.arcface.model import resnet50
from legacy_tf1.compat import building, tf, without_autotuner
from legacy_tf1.training import SessionState, begin
from lockstep_common import cli
from lockstep_common.arcface import reporting
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.records import record_files
from lockstep_common.arcface.settings import IMAGE_SIZE, SHUFFLE_BUFFER, Settings
from lockstep_common.checkpoints.record import Position
from lockstep_common.cli.script_flags import settings_from
from lockstep_common.runs.run import Run, TrainingResult
from lockstep_common.runs.seeds import derive_seed
from lockstep_common.tensors import Array, Computed, Feed


def preprocess(encoded: tf.Tensor) -> tf.Tensor:
    """Decodes one JPEG or PNG face to BGR in about ±1."""
    image = tf.ensure_shape(tf.image.decode_jpeg(encoded, channels=3), [IMAGE_SIZE, IMAGE_SIZE, 3])
    red, green, blue = tf.split(image, 3, axis=-1)
    return (tf.cast(tf.concat([blue, green, red], axis=-1), tf.float32) - 127.5) * 0.0078125


def parse_function(
    example_proto: tf.Tensor, mirror: bool | tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a record's image and label.

    Unless `mirror` decides, the image is mirrored at random.
    """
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
        dataset = tf.data.TFRecordDataset(files).enumerate().map(parse, tf.data.AUTOTUNE)
        dataset = dataset.shuffle(SHUFFLE_BUFFER, self.seed, reshuffle_each_iteration=False)
        dataset = dataset.batch(settings.batch_size).skip(self.batches_to_skip)
        iterator = tf.data.make_initializable_iterator(without_autotuner(dataset.prefetch(1)))
        self.initializer, self.next_batch = iterator.initializer, iterator.get_next()
        self._run_seed = settings.seed

    def batches(self, sess: tf.Session, position: Position) -> Iterator[Feed]:
        """Yields the rest of this position's epoch."""
        seed = derive_seed(self._run_seed, "epoch", position.epoch)
        sess.run(self.initializer, {self.seed: seed, self.batches_to_skip: position.batch})
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                yield sess.run(self.next_batch)


class Ops(NamedTuple):
    images: tf.Tensor
    labels: tf.Tensor
    computed: Computed
    train_op: tf.Operation

    def feed_dict(self, batch: Feed) -> dict[tf.Tensor, Array]:
        return {self.images: batch["images"], self.labels: batch["labels"]}


def build_graph(args: Settings) -> Ops:
    """Adds the network, the margin head, the schedule and Momentum to the default graph."""
    images = tf.placeholder(tf.float32, [None, IMAGE_SIZE, IMAGE_SIZE, 3], "image_inputs")
    labels = tf.placeholder(tf.int64, [None], "labels_inputs")
    layers: dict[str, Any] = {}
    embedding = resnet50(images, True, layers, args.zero_init_residual)
    logits = arcface_loss(embedding, labels, args.num_classes, tf.glorot_normal_initializer())
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    outputs = {"embedding": embedding, "logits": logits, "loss": tf.reduce_mean(losses)}

    global_step = tf.Variable(0, trainable=False, name="global_step", dtype=tf.int32)
    rate = tf.train.piecewise_constant(global_step, args.rate_boundaries, [*args.lr], "lr_schedule")
    optimizer = tf.train.MomentumOptimizer(rate, momentum=0.9)
    gradients = optimizer.compute_gradients(outputs["loss"])
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        update = optimizer.apply_gradients(gradients, global_step)
    # The original counted each batch twice, and this increment raced with reading the rate.
    with tf.control_dependencies([update]):
        train_op = global_step.assign_add(1, name="increment_global_step", read_value=False)

    is_right = tf.equal(tf.argmax(logits, axis=1), labels)
    outputs |= {"accuracy": tf.reduce_mean(tf.cast(is_right, tf.float32)), "learning_rate": rate}
    computed = Computed(outputs, layers, {v.op.name: gradient for gradient, v in gradients})
    return Ops(images, labels, computed, train_op)


def train(args: Settings | argparse.Namespace) -> TrainingResult:
    """Trains with these settings, or with the namespace that the original's parser returned."""
    start = begin(PROGRAM, settings_from(Settings, args))
    args = start.settings
    with building(tf.Graph()):
        tf.set_random_seed(args.seed)
        ops = build_graph(args)
        records = RecordIterator(args)
        saver = tf.train.Saver(max_to_keep=None)  # `run.save` calls it, and keeps the last three.
        config = tf.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        with tf.Session(config=config) as sess:
            sess.run(tf.global_variables_initializer())
            with SessionState(sess, saver).tracking(PROGRAM, start) as run:
                reporting.before_training(args)
                while run.position.epoch < args.epoch and not run.should_stop:
                    _train_epoch(sess, ops, records.batches(sess, run.position), run, args)
    return run.result()


def _train_epoch(
    sess: tf.Session, ops: Ops, batches: Iterator[Feed], run: Run, args: Settings
) -> None:
    fetches = (ops.train_op, ops.computed.outputs["loss"], ops.computed.outputs["accuracy"])
    # As in the original, each batch is fetched to NumPy and fed back.
    for batch in batches:
        if run.should_stop:
            return
        _, loss, accuracy = sess.run(fetches, ops.feed_dict(batch))
        run.finish_step(loss)
        reporting.after_step(run, args, loss, accuracy)
    run.finish_epoch()
    reporting.after_epoch(run)


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
