"""Train one stage of person re-identification as the TF1 original did.

Usage: python -m legacy_tf1.reid.train --model_name=MODEL --dataset_dir=SETS [flags]
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from legacy_tf1.compat import building, tf
from legacy_tf1.reid import utils
from legacy_tf1.reid.model import EndPoints, get_network_fn
from legacy_tf1.reid.utils import augmented
from legacy_tf1.training import SessionState, begin
from lockstep_common import cli
from lockstep_common.checkpoints.record import Position
from lockstep_common.reid import scopes
from lockstep_common.reid.batches import stored_batches
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.reporting import Reporter
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.run import TrainingResult
from lockstep_common.tensors import Array, Computed


class Ops:
    """Adds the inputs, the clones, the total loss and Adam to the default graph."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._build_inputs()
        clones = [self._clone(index) for index in range(settings.num_clones)]
        model_variables = tf.global_variables()
        self.scalars = {
            name: tf.add_n([clone[name] for clone in clones]) / len(clones)
            for name in clones[0]
            if "_loss" in name
        }
        self.scalars["regularization_loss"] = tf.losses.get_regularization_loss()
        self.scalars["loss"] = loss = tf.add_n(list(self.scalars.values()), name="total_loss")

        global_step = tf.train.get_or_create_global_step()
        rate = utils._configure_learning_rate(settings.known("num_samples"), global_step, settings)
        self.scalars["learning_rate"] = rate
        optimizer = utils._configure_optimizer(rate, settings)
        gradients = optimizer.compute_gradients(
            loss, utils._get_variables_to_train(settings), colocate_gradients_with_ops=True
        )
        gradients = [(gradient, v) for gradient, v in gradients if gradient is not None]
        scopes.require_trained(gradients)
        # As in slim, the first clone updates the moving statistics, those of frozen layers too.
        with tf.control_dependencies(
            [loss, *tf.get_collection(tf.GraphKeys.UPDATE_OPS, "clone_0/")]
        ):
            self.train_op = optimizer.apply_gradients(gradients, global_step)
        if settings.moving_average_decay:
            self.train_op = self._averaging(model_variables, global_step)

        tensors = {n: tf.concat([c[n] for c in clones], 0) for n in clones[0] if "_loss" not in n}
        self.training = as_computed(tensors)
        self.training.outputs.update(self.scalars)
        self.training.gradients.update({v.op.name: gradient for gradient, v in gradients})

    def raw_feeds(self, position: Position) -> Iterator[dict[Any, Array]]:
        """Yields feed dicts of stored pixels, labels and noise, from this step on."""
        for batch in stored_batches(self.settings, position.step):
            yield {self._stored[name]: value for name, value in batch.items()}

    def _build_inputs(self) -> None:
        """Makes the placeholders and the preprocessing.

        Training feeds what is stored; a trace feeds `inputs`, past the preprocessing.
        """
        layout = PROGRAM.feed_layout(self.settings)
        self.inputs = {n: tf.placeholder(info.dtype, info.shape, n) for n, info in layout.items()}
        raw = {"pixels": self.inputs.pop("images"), "mirror": tf.placeholder(tf.bool, [None])}
        if self.settings.rand_erase:
            raw["erasure"] = tf.placeholder(tf.float32, raw["pixels"].shape)
        self._stored = raw | self.inputs
        self.inputs["images"] = augmented(raw["pixels"], raw["mirror"], raw.get("erasure"))

    def _clone(self, index: int) -> EndPoints:
        settings, share = self.settings, dict(self.inputs)
        device = None
        if settings.num_clones > 1:
            share = {n: tf.split(value, settings.num_clones)[index] for n, value in share.items()}
            device = f"/device:GPU:{index}"
        with (
            tf.name_scope(f"clone_{index}"),
            tf.device("/CPU:0" if settings.clone_on_cpu else device),
        ):
            images = share.pop("images")
            labels = tf.one_hot(share.pop("labels"), settings.known("num_classes"))
            network_fn = get_network_fn(settings, is_training=True, noise=share)
            return utils.build_graph((images, labels), network_fn, settings)

    def _averaging(self, variables: list[tf.Variable], global_step: tf.Variable) -> tf.Operation:
        """Returns the train op extended by the moving averages.

        The original let the averages race with the update; here they follow it.
        """
        with tf.control_dependencies([self.train_op]):
            averages = tf.train.ExponentialMovingAverage(
                self.settings.moving_average_decay, num_updates=global_step.read_value()
            )
            return averages.apply(variables)


def as_computed(end_points: EndPoints) -> Computed:
    """Sorts end points into layers, which have a scope, and outputs, which have none."""
    layers = {name: tensor for name, tensor in end_points.items() if "/" in name}
    return Computed({n: tensor for n, tensor in end_points.items() if n not in layers}, layers, {})


def run_training(settings: Settings) -> TrainingResult:
    """Trains one stage, from its own folder's checkpoint or else from a warm start."""
    start = begin(PROGRAM, settings)
    settings = start.settings
    with building(tf.Graph()):
        tf.set_random_seed(settings.seed)
        ops = Ops(settings)
        saver = tf.train.Saver(max_to_keep=None)  # `run.save` calls it, and keeps the last one.
        config = tf.ConfigProto(allow_soft_placement=True)
        config.log_device_placement = settings.log_device_placement
        with tf.Session(config=config) as sess:
            sess.run(tf.global_variables_initializer())
            with SessionState(sess, saver).tracking(PROGRAM, start, settings.total_steps) as run:
                reporter, feeds = Reporter(start, run), ops.raw_feeds(run.position)
                while run.position.step < settings.total_steps and not run.should_stop:
                    scalars, _ = sess.run((ops.scalars, ops.train_op), next(feeds))
                    run.finish_step(scalars["loss"])
                    reporter.after_step(scalars)
    return run.result()


def main(arguments: list[str]) -> None:
    run_training(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
