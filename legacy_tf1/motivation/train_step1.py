"""Train the scene, action and motivation classifiers as the TF1 original did.

Usage: python -m legacy_tf1.motivation.train_step1 [--data_dir=FOLDER] [--checkpoint=START] [flags]
"""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from legacy_tf1.compat import tf
from legacy_tf1.motivation.input_data import BATCH_ORDER
from legacy_tf1.motivation.model import INPUT_SIZE, HeadOutput, HeadVariables, build_network
from legacy_tf1.training import SessionState, begin
from lockstep_common import cli, console
from lockstep_common.cli.script_flags import ScriptFlags, values_of
from lockstep_common.motivation import reporting
from lockstep_common.motivation.examples import open_split, training_batch, validation_batch
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.reporting import loss_scope
from lockstep_common.motivation.settings import (
    HEADS,
    KEEP_PROBABILITY,
    RATE_DECAY,
    TOP_K,
    WEIGHT_DECAY,
    Settings,
)
from lockstep_common.runs.run import Run, TrainingResult
from lockstep_common.tensors import Computed, Feed

FLAGS = ScriptFlags(Settings)
MOVING_AVERAGE_DECAY = 0.9999  # The original defined it and never used it.
model_save_dir = Settings.model_dir
gpu_num = Settings.gpu_num


def placeholder_inputs(
    batch_size: int | None, input_size: int = INPUT_SIZE
) -> tuple[tf.Tensor, ...]:
    """Makes placeholders for actions, scenes, motivations, their labels, and the keep
    probability.
    """
    subjects = ("action", "scene", "motivation")
    vectors = [tf.placeholder(tf.float32, [batch_size, input_size], f"{s}s") for s in subjects]
    labels = [tf.placeholder(tf.int64, [batch_size], f"{s}_labels") for s in subjects]
    return *vectors, *labels, tf.placeholder(tf.float32, [], "keep")


def average_gradients(
    tower_grads: Sequence[Sequence[tuple[tf.Tensor, tf.Variable]]],
) -> list[tuple[tf.Tensor, tf.Variable]]:
    """Averages the towers' lists of `(gradient, variable)` into one."""
    average_grads = []
    for grad_and_vars in zip(*tower_grads, strict=True):
        grads = tf.concat([tf.expand_dims(grad, 0) for grad, _ in grad_and_vars], 0)
        average_grads.append((tf.reduce_mean(grads, 0), grad_and_vars[0][1]))
    return average_grads


def tower_loss(name_scope: str, logit: tf.Tensor, labels: tf.Tensor, classic: int) -> tf.Tensor:
    """Returns the mean cross-entropy over `classic` classes.

    Weight decay is logged and never added.
    """
    cross_entropy = tf.reduce_mean(
        tf.nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(labels, classic), logit)
    )
    weight_decay_loss = tf.reduce_mean(tf.get_collection("weightdecay_losses") or [0.0])
    tf.summary.scalar(f"{name_scope}_cross_entropy", cross_entropy)
    tf.summary.scalar(f"{name_scope}_weight_decay_loss", weight_decay_loss)
    tf.summary.scalar(f"{name_scope}_total_loss", cross_entropy)
    return cross_entropy


def tower_acc(logit: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    is_right = tf.equal(tf.argmax(logit, 1), tf.cast(labels, tf.int64))
    return tf.reduce_mean(tf.cast(is_right, tf.float32))


def topk_acc(logit: tf.Tensor, labels: tf.Tensor, k: int) -> tf.Tensor:
    """Returns the share of the batch whose class is in the top `k`. Ties count as hits."""
    return tf.reduce_mean(tf.cast(tf.nn.in_top_k(logit, labels, k), tf.float32))


def _variable_on_cpu(name: str, shape: Sequence[int], initializer: Any) -> tf.Variable:
    with tf.device("/cpu:0"):
        return tf.get_variable(name, shape, initializer=initializer)


def _variable_with_weight_decay(name: str, shape: Sequence[int], wd: float | None) -> tf.Variable:
    """Makes a Xavier-uniform variable, and collects its decay unless `wd` is None."""
    variable = _variable_on_cpu(name, shape, tf.glorot_uniform_initializer())
    if wd is not None:
        tf.add_to_collection("weightdecay_losses", tf.nn.l2_loss(variable) * wd)
    return variable


def create_variables(settings: Settings) -> dict[str, HeadVariables]:
    """Makes the 23 weights under `var_name/`, in the original's order."""
    scenes, actions, motivations = settings.classes.values()
    conditioning = {
        "sc": {},
        "ac": {"W_alpha": ("alpha_learn", scenes), "W_Ua": ("Ua", actions)},
        "mc": {
            "W_beta": ("beta_learn", actions),
            "W_gama": ("gama_learn", scenes),
            "W_Um": ("Um", motivations),
        },
    }
    heads = {}
    with tf.variable_scope("var_name"):
        for head, classes in settings.classes.items():
            sizes = [settings.input_size, settings.fc1_size, settings.fc2_size, classes]
            shapes = {"1": sizes[0:2], "2": sizes[1:3], "out": sizes[2:4]}
            weights, biases = heads[head] = HeadVariables({}, {})
            for n, shape in shapes.items():
                key = "out" if n == "out" else f"w{n}"
                weights[key] = _variable_with_weight_decay(f"{head}_w{n}", shape, WEIGHT_DECAY)
            for key, (name, columns) in conditioning[head].items():
                weights[key] = _variable_with_weight_decay(name, [classes, columns], WEIGHT_DECAY)
            for n, shape in shapes.items():
                key = "out" if n == "out" else f"b{n}"
                biases[key] = _variable_with_weight_decay(f"{head}_b{n}", shape[1:], 0.0)
    return heads


class Ops:
    """Adds the placeholders, the towers and an Adam for each head to the default graph."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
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
        self.computed: dict[str, Computed] = {}
        self._train_ops: dict[str, tf.Operation] = {}
        towers = [self._add_tower(index) for index in range(settings.gpu_num)]
        for head in HEADS:
            self._add_update(head, [tower[head] for tower in towers])
        self.summaries = tf.summary.merge_all()

    def train_step(self, sess: tf.Session, feed: Feed, tracing: bool = False) -> Computed:
        """Runs the three updates in turn, so that each head reads the rate that the one before
        left.
        """
        inputs = {placeholder: feed[name] for name, placeholder in self._inputs.items()}
        feed_dict = {**inputs, self._keep: KEEP_PROBABILITY}
        step = Computed({}, {}, {})
        for head, computed in self.computed.items():
            fetches = computed if tracing else Computed(computed.outputs, {}, {})
            found, _ = sess.run((fetches, self._train_ops[head]), feed_dict)
            for whole, part in zip(step, found, strict=True):
                whole.update(part)
        step.outputs["loss"] = sum(step.outputs[f"{head}_loss"] for head in HEADS)
        return step

    def run_without_dropout(self, sess: tf.Session, fetches: Any, feed: Feed) -> Any:
        feed_dict = {self._inputs[name]: feed[name] for name in BATCH_ORDER}
        return sess.run(fetches, {**feed_dict, self._keep: 1.0})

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
        self.computed[head] = Computed(
            {
                f"{head}_scores": scores,
                f"{head}_loss": tf.reduce_mean(losses),
                f"{head}_learning_rate": self.learning_rate,
            },
            {n: tf.concat([tower.layers[n] for tower in towers], 0) for n in towers[0].layers},
            {variable.op.name: gradient for gradient, variable in gradients},
        )


def session_config(settings: Settings) -> tf.ConfigProto:
    """Splits the CPU, so that each tower has a device even without GPUs."""
    return tf.ConfigProto(allow_soft_placement=True, device_count={"CPU": settings.gpu_num})


def run_training(settings: Settings | None = None) -> TrainingResult:
    """Trains with these settings, or else with `FLAGS`, `gpu_num` and `model_save_dir`."""
    start = begin(PROGRAM, settings or _script_settings())
    settings = start.settings
    with tf.Graph().as_default():
        tf.set_random_seed(settings.seed)
        ops = Ops(settings)
        saver = tf.train.Saver(max_to_keep=None)  # `run.save` calls it, and keeps the last five.
        with tf.Session(config=session_config(settings)) as sess:
            sess.run(tf.global_variables_initializer())
            with (
                SessionState(sess, saver).tracking(PROGRAM, start, settings.max_steps) as run,
                _summary_writer(settings, "train") as train_writer,
                _summary_writer(settings, "test") as test_writer,
            ):
                _train(sess, ops, run, {"train": train_writer, "test": test_writer})
    return run.result()


def _train(sess: tf.Session, ops: Ops, run: Run, writers: Mapping[str, Any]) -> None:
    settings = ops.settings
    train, test = (open_split(settings, split)[1] for split in ("train", "test"))
    last_losses = {head: losses[-1] for head, losses in ops.tower_losses.items()}
    reporting.say_lists(settings)
    while (step := run.position.step) < settings.max_steps and not run.should_stop:
        began = time.perf_counter()
        batch = training_batch(train, settings, step)
        run.finish_step(ops.train_step(sess, batch).outputs["loss"])
        seconds = time.perf_counter() - began
        reporting.say_step(step, seconds)

        for split in reporting.splits_to_report(step, settings):
            shown = batch if split == "train" else validation_batch(test, settings, step)
            reporting.say_heading(split, step, seconds, settings)
            fetches = (ops.summaries, ops.scores, last_losses)
            summary, scores, losses = ops.run_without_dropout(sess, fetches, shown)
            reporting.say_figures(shown, scores, losses)
            writers[split].add_summary(summary, step)
        if reporting.is_checkpoint_due(step, settings):
            run.save(PROGRAM.checkpoint_name(run.position, settings))
    if run.has_moved and run.position.step == settings.max_steps:
        console.say("done")


def _summary_writer(settings: Settings, split: str) -> tf.summary.FileWriter:
    return tf.summary.FileWriter(reporting.summary_folder(settings, split), tf.get_default_graph())


def _script_settings() -> Settings:
    constants = {"gpu_num": gpu_num, "model_dir": model_save_dir}
    return Settings.from_values(constants | values_of(FLAGS))


def main(arguments: Sequence[str] | None) -> None:
    """Trains with these flags over `FLAGS`. `tf.app.run` passes the script's own name first."""
    words = list(arguments or ())
    line = cli.parse(words[1:] if words[:1] == sys.argv[:1] else words, __doc__, Settings)
    line.expect()
    line.options(Settings)  # This names the flagfile and line of a wrong value.
    run_training(_script_settings().updated(**line.values))


if __name__ == "__main__":
    cli.launch(main)
