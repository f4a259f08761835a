"""The training graph of `arcface`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from legacy_tf1.arcface.data import RecordIterator
from legacy_tf1.arcface.loss import arcface_loss
from legacy_tf1.arcface.model import resnet50
from legacy_tf1.compat import building, tf
from legacy_tf1.training import TrainingGraph
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import IMAGE_SIZE, Settings
from lockstep_common.checkpoints.record import Position
from lockstep_common.seeds import derive_seed
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        settings = self.settings
        self.images = tf.placeholder(tf.float32, [None, IMAGE_SIZE, IMAGE_SIZE, 3], "image_inputs")
        self.labels = tf.placeholder(tf.int64, [None], "labels_inputs")
        global_step = tf.Variable(0, trainable=False, name="global_step", dtype=tf.int32)

        layers: dict[str, Any] = {}
        embedding = resnet50(self.images, True, layers, settings.zero_init_residual)
        logits = arcface_loss(
            embedding, self.labels, settings.num_classes, tf.glorot_normal_initializer()
        )
        self.loss = tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.labels, logits=logits)
        )
        is_right = tf.equal(tf.argmax(logits, axis=1), self.labels)
        self.accuracy = tf.reduce_mean(tf.cast(is_right, tf.float32))

        rate = tf.train.piecewise_constant(global_step, settings.rate_boundaries, list(settings.lr))
        optimizer = tf.train.MomentumOptimizer(rate, momentum=0.9)
        gradients = optimizer.compute_gradients(self.loss)
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            update = optimizer.apply_gradients(gradients, global_step)
        # The original's second increment. There it raced with the reading of the rate.
        with tf.control_dependencies([update]):
            self.train_op = tf.assign_add(global_step, 1).op

        outputs = {
            "embedding": embedding,
            "logits": logits,
            "loss": self.loss,
            "accuracy": self.accuracy,
            "learning_rate": rate,
        }
        self.training = Computed(outputs, layers, {v.op.name: g for g, v in gradients})

    def feeds(self, position: Position) -> Iterator[Feed]:
        records, seed = self._records, derive_seed(self.settings.seed, "epoch", position.epoch)
        with self.naming_bad_data(), contextlib.suppress(tf.errors.OutOfRangeError):
            self.session.run(
                records.initializer, {records.seed: seed, records.batches_to_skip: position.batch}
            )
            while True:
                yield self.session.run(records.next_batch)

    def feed_dict(self, feed: Feed) -> dict[Any, Any]:
        return {self.images: feed["images"], self.labels: feed["labels"]}

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, self.feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        return self.session.run((self.training, self.train_op), self.feed_dict(feed))[0]

    # Added on first use: a trace has no records, and training needs no second network.

    @functools.cached_property
    def _records(self) -> RecordIterator:
        with self.graph.as_default():
            return RecordIterator(self.settings)

    @functools.cached_property
    def _inference(self) -> Computed:
        layers: dict[str, Any] = {}
        with building(self.graph), tf.variable_scope(tf.get_variable_scope(), reuse=True):
            return Computed({"embedding": resnet50(self.images, False, layers)}, layers, {})
