"""The graph of `train_step1.py` as a `Stepper`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from legacy_tf1.compat import tf
from legacy_tf1.motivation.train_step1 import Ops, session_config
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.motivation.examples import open_split, training_batch
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        self.ops = Ops(self.settings)

    def session_config(self) -> tf.ConfigProto:
        return session_config(self.settings)

    def feeds(self, position: Position) -> Iterator[Feed]:
        _, examples = open_split(self.settings, "train")
        return (training_batch(examples, self.settings, n) for n in itertools.count(position.step))

    def trace_inference(self, feed: Feed) -> Computed:
        outputs = {f"{head}_scores": scores for head, scores in self.ops.scores.items()}
        layers = {n: t for head in self.ops.computed.values() for n, t in head.layers.items()}
        return self.ops.run_without_dropout(self.session, Computed(outputs, layers, {}), feed)

    def trace_step(self, feed: Feed) -> Computed:
        return self.ops.train_step(self.session, feed, tracing=True)
