"""The graph of `train.py` as a `Stepper`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from legacy_tf1.arcface.model import resnet50
from legacy_tf1.arcface.train import RecordIterator, build_graph
from legacy_tf1.compat import building, tf
from legacy_tf1.training import TrainingGraph
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import Settings
from lockstep_common.checkpoints.record import Position
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        self.ops = build_graph(self.settings)

    def feeds(self, position: Position) -> Iterator[Feed]:
        with self.naming_bad_data():
            yield from self._records.batches(self.session, position)

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, self.ops.feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        return self.session.run((self.ops.computed, self.ops.train_op), self.ops.feed_dict(feed))[0]

    # Added on first use: a trace has no records, and training needs no second network.

    @functools.cached_property
    def _records(self) -> RecordIterator:
        with self.graph.as_default():
            return RecordIterator(self.settings)

    @functools.cached_property
    def _inference(self) -> Computed:
        layers: dict[str, Any] = {}
        with building(self.graph), tf.variable_scope(tf.get_variable_scope(), reuse=True):
            return Computed({"embedding": resnet50(self.ops.images, False, layers)}, layers, {})
