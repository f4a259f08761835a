"""The graph of `train.py` as a `Stepper`."""

from __future__ import annotations

from collections.abc import Iterator

from legacy_tf1.dnagan.model import EndPoints, Model
from legacy_tf1.dnagan.train import Ops, input_tensors
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.dnagan.program import PROGRAM
from lockstep_common.dnagan.settings import Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        self.ops = ops = Ops(self.settings)
        layers: EndPoints = {}
        model = Model(self.settings, is_train=False)
        images = model.generate(ops.inputs["Ax_0"], ops.inputs["Be_0"], 0, layers)
        self._inference = Computed({n: images[n] for n in ("code", "Ae", "Bx")}, layers, {})

    def feeds(self, position: Position) -> Iterator[Feed]:
        with self.graph.as_default():
            batch = input_tensors(self.settings, position.step)
        with self.naming_bad_data():
            while True:
                yield self.session.run(batch)

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, self.ops.feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        ops, feed_dict = self.ops, self.ops.feed_dict(feed)
        critic = Computed(ops.d_losses | {"d_scores": ops.scores}, ops.layers, ops.d_gradients)
        generator = Computed(ops.g_losses | {"g_scores": ops.scores}, {}, ops.g_gradients)
        d, _ = self.session.run((critic, ops.d_step), feed_dict)
        g, _ = self.session.run((generator, ops.g_step), feed_dict)
        return Computed(d.outputs | g.outputs, d.layers, g.gradients | d.gradients)
