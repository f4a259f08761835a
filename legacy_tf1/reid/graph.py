"""The graph of `train.py` as a `Stepper`."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from legacy_tf1.compat import building, tf
from legacy_tf1.reid.model import get_network_fn
from legacy_tf1.reid.train import Ops, as_computed
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        self.ops = Ops(self.settings)

    def feeds(self, position: Position) -> Iterator[Feed]:
        return (self.session.run(self.ops.inputs, raw) for raw in self.ops.raw_feeds(position))

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, {self.ops.inputs["images"]: feed["images"]})

    def trace_step(self, feed: Feed) -> Computed:
        feed_dict = {tensor: feed[name] for name, tensor in self.ops.inputs.items()}
        return self.session.run((self.ops.training, self.ops.train_op), feed_dict)[0]

    @functools.cached_property
    def _inference(self) -> Computed:
        network_fn = get_network_fn(self.settings, is_training=False)
        with building(self.graph), tf.name_scope("inference"):
            return as_computed(network_fn(self.ops.inputs["images"])[-1])
