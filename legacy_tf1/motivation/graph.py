"""The training graph of `motivation`: towers, and an Adam for each head."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from legacy_tf1.compat import tf
from legacy_tf1.motivation.input_data import BATCH_ORDER
from legacy_tf1.motivation.network import HeadOutput, build_network
from legacy_tf1.motivation.towers import average_gradients, placeholder_inputs, topk_acc, tower_loss
from legacy_tf1.motivation.variables import create_variables
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.motivation.batches import training_batch
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.logbook import loss_scope
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import HEADS, KEEP_PROBABILITY, RATE_DECAY, TOP_K, Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        settings = self.settings
        self.global_step = tf.get_variable(
            "global_step", [], initializer=tf.zeros_initializer(), trainable=False
        )
        self.learning_rate = tf.train.exponential_decay(
            settings.learning_rate, self.global_step, settings.decay_steps, RATE_DECAY, True
        )
        tf.summary.scalar("learning_rate", self.learning_rate)
        self._add_inputs()
        self._heads = create_variables(settings)

        self.scores: dict[str, tf.Tensor] = {}
        self.tower_losses: dict[str, list[tf.Tensor]] = {head: [] for head in HEADS}
        self._computed: dict[str, Computed] = {}
        self._train_ops: dict[str, tf.Operation] = {}
        towers = [self._add_tower(index) for index in range(settings.gpu_num)]
        for head in HEADS:
            self._add_update(head, [tower[head] for tower in towers])
        self.summaries = tf.summary.merge_all()

    def session_config(self) -> tf.ConfigProto:
        config = super().session_config()
        config.device_count["CPU"] = self.settings.gpu_num
        return config

    def feeds(self, position: Position) -> Iterator[Feed]:
        _, examples = open_split(self.settings, "train")
        for step in itertools.count(position.step):
            yield training_batch(examples, self.settings, step)

    def train_step(self, feed: Feed, tracing: bool = False) -> Computed:
        """Three session calls, so each head reads the rate that the one before left."""
        inputs = {placeholder: feed[name] for name, placeholder in self._inputs.items()}
        feed_dict = {**inputs, self._keep: KEEP_PROBABILITY}
        step = Computed({}, {}, {})
        for head, computed in self._computed.items():
            fetches = computed if tracing else Computed(computed.outputs, {}, {})
            found, _ = self.session.run((fetches, self._train_ops[head]), feed_dict)
            for whole, part in zip(step, found, strict=True):
                whole.update(part)
        step.outputs["loss"] = sum(step.outputs[f"{head}_loss"] for head in HEADS)
        return step

    def run_without_dropout(self, fetches: Any, feed: Feed) -> Any:
        feed_dict = {self._inputs[name]: feed[name] for name in BATCH_ORDER}
        return self.session.run(fetches, {**feed_dict, self._keep: 1.0})

    def trace_inference(self, feed: Feed) -> Computed:
        outputs = {f"{head}_scores": scores for head, scores in self.scores.items()}
        layers = {n: t for computed in self._computed.values() for n, t in computed.layers.items()}
        return self.run_without_dropout(Computed(outputs, layers, {}), feed)

    def trace_step(self, feed: Feed) -> Computed:
        return self.train_step(feed, tracing=True)

    def _add_inputs(self) -> None:
        *placeholders, self._keep = placeholder_inputs(None, self.settings.input_size)
        self._inputs = dict(zip(BATCH_ORDER, placeholders, strict=True))
        self._rows = tf.shape(self._inputs["sc_labels"])[0]
        for head, (layer, width) in itertools.product(HEADS, self.settings.hidden_sizes.items()):
            self._inputs[f"dropout/{head}_{layer}"] = tf.placeholder_with_default(
                tf.ones([self._rows, width]), [None, width], f"{head}_{layer}_mask"
            )

    def _add_tower(self, index: int) -> Mapping[str, HeadOutput]:
        count = self.settings.gpu_num
        share = slice(index * self._rows // count, (index + 1) * self._rows // count)
        kind = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"
        with tf.device(f"/{kind}:{index}"):
            inputs = {name: tensor[share] for name, tensor in self._inputs.items()}
            outputs = build_network(inputs, self._heads, self._keep)
            for head, classes in self.settings.classes.items():
                scope, labels = loss_scope(index, head), inputs[f"{head}_labels"]
                loss = tower_loss(scope, outputs[head].scores, labels, classes)
                self.tower_losses[head].append(loss)
        return outputs

    def _add_update(self, head: str, towers: list[HeadOutput]) -> None:
        losses, variables = self.tower_losses[head], self._heads[head].in_order()
        optimizer = tf.train.AdamOptimizer(self.learning_rate)
        gradients = average_gradients(
            [
                optimizer.compute_gradients(loss, variables, colocate_gradients_with_ops=True)
                for loss in losses
            ]
        )
        self._train_ops[head] = optimizer.apply_gradients(gradients, self.global_step)

        scores = self.scores[head] = tf.concat([tower.scores for tower in towers], 0)
        accuracy = topk_acc(scores, self._inputs[f"{head}_labels"], TOP_K)
        tf.summary.scalar(f"{head}_accuracy", accuracy)
        self._computed[head] = Computed(
            {
                f"{head}_scores": scores,
                f"{head}_loss": tf.reduce_mean(losses),
                f"{head}_learning_rate": self.learning_rate,
            },
            {n: tf.concat([tower.layers[n] for tower in towers], 0) for n in towers[0].layers},
            {variable.op.name: gradient for gradient, variable in gradients},
        )
