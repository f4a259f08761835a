"""The graph of `train.py` as a `Stepper`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from legacy_tf1.compat import tf
from legacy_tf1.ocr.model import fcn
from legacy_tf1.ocr.train import build_graph
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        cfgs, layers = self.settings, dict[str, Any]()
        self.ops = ops = build_graph(cfgs)
        self._dense_labels = tf.sparse.to_dense(ops.labels, default_value=-1)
        with tf.variable_scope(tf.get_variable_scope(), reuse=True), tf.name_scope("inference"):
            images = tf.ensure_shape(ops.images, ops.images.shape)
            logits = fcn(images, cfgs.num_classes, cfgs.recurrent_conv, 0.0, False, layers)
        self._inference = Computed({"logits": logits}, layers, {})

    def feeds(self, position: Position) -> Iterator[Feed]:
        ops = self.ops
        self.session.run(ops.loader.reset_op(), ops.loader.feed_for(position, self.settings.seed))
        fetches = {"images": ops.images, "width": ops.width, "labels": self._dense_labels}
        with self.naming_bad_data(), contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                yield self.session.run(fetches)

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, self._feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        return self.session.run((self.ops.computed, self.ops.train_op), self._feed_dict(feed))[0]

    def _feed_dict(self, feed: Feed) -> dict[Any, Any]:
        ops, labels, filled = self.ops, feed["labels"], feed["labels"] >= 0
        sparse = tf.SparseTensorValue(np.argwhere(filled), labels[filled], labels.shape)
        return {ops.images: feed["images"], ops.width: feed["width"], ops.labels: sparse}
