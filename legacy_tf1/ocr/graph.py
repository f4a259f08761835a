"""The training graph of `ocr`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from legacy_tf1.compat import tf
from legacy_tf1.ocr.data import DataLoader
from legacy_tf1.ocr.model import build_total_loss, fcn
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import Settings
from lockstep_common.seeds import derive_seed
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        settings = self.settings
        self.loader = DataLoader(
            settings.train_dir,
            settings.batch_size,
            is_training=True,
            num_devices=settings.num_devices,
            num_chars=len(settings.alphabet),
        )
        self.labels, _, self.images, self.width = self.loader.inputs()[0]
        self.dense_labels = tf.sparse.to_dense(self.labels, default_value=-1)

        self.training = self._network(is_training=True)
        outputs = self.training.outputs
        self.loss = build_total_loss(self.labels, outputs["logits"], self.width // 4, outputs)
        outputs["loss"] = self.loss

        # As in the original: no global step, and batch norm's UPDATE_OPS never run.
        optimizer = tf.train.AdamOptimizer(settings.learning_rate)
        gradients = optimizer.compute_gradients(self.loss)
        self.training.gradients.update({v.op.name: gradient for gradient, v in gradients})
        with tf.control_dependencies([self.loss]):
            self.train_op = optimizer.apply_gradients(gradients)

        with tf.variable_scope(tf.get_variable_scope(), reuse=True), tf.name_scope("inference"):
            self.inference = self._network(is_training=False)

    def rewind(self, position: Position) -> None:
        loader, seed = self.loader, derive_seed(self.settings.seed, "shuffle", position.epoch)
        self.session.run(
            loader.reset_op(), {loader.shuffle_seed: seed, loader.batches_to_skip: position.batch}
        )

    def feeds(self, position: Position) -> Iterator[Feed]:
        self.rewind(position)
        fetches = {"images": self.images, "width": self.width, "labels": self.dense_labels}
        with self.naming_bad_data(), contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                yield self.session.run(fetches)

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self.inference, self._feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        return self.session.run((self.training, self.train_op), self._feed_dict(feed))[0]

    def _network(self, is_training: bool) -> Computed:
        settings, layers = self.settings, dict[str, Any]()
        # The graph optimizer hangs control edges on a convolution's input. On the fed tensor
        # itself they would make a fed step read the iterator all the same.
        images = tf.ensure_shape(self.images, self.images.shape)
        logits = fcn(
            images,
            settings.num_classes,
            settings.recurrent_conv,
            settings.weight_decay,
            is_training,
            layers,
        )
        return Computed({"logits": logits}, layers, {})

    def _feed_dict(self, feed: Feed) -> dict[Any, Any]:
        labels, filled = feed["labels"], feed["labels"] >= 0
        sparse = tf.SparseTensorValue(np.argwhere(filled), labels[filled], labels.shape)
        return {self.images: feed["images"], self.width: feed["width"], self.labels: sparse}
