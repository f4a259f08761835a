"""Train DNA-GAN as the TF1 original did.

Usage: python -m legacy_tf1.dnagan.train --attributes=Bangs,Smiling --data_dir=FOLDER [flags]
"""

from __future__ import annotations

import collections
from typing import Any

from legacy_tf1.compat import building, tf
from legacy_tf1.dnagan.dataset import Dataset
from legacy_tf1.dnagan.model import EndPoints, Model
from legacy_tf1.training import SessionState, begin
from lockstep_common import cli
from lockstep_common.dnagan import reporting
from lockstep_common.dnagan.dataset import Config
from lockstep_common.dnagan.program import FINAL_CHECKPOINT, PROGRAM, stream_names
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.run import Run, TrainingResult
from lockstep_common.tensors import Feed


class Ops:
    """Adds the placeholders, both losses and both RMSProp steps to the default graph."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.inputs = {
            name: tf.placeholder(tf.float32, info.shape, name)
            for name, info in PROGRAM.feed_layout(settings).items()
        }
        self.rates = {
            name: tf.placeholder_with_default(rate, [], name)
            for name, rate in settings.rates(0).items()
        }
        model = Model(settings, is_train=True)
        self._build_losses(model)
        self._build_steps(model.update_moving_averages())
        self.image_summaries = self._image_summaries()

    def feed_dict(self, feed: Feed, iteration: int = 0) -> dict[Any, Any]:
        rates = {self.rates[name]: rate for name, rate in self.settings.rates(iteration).items()}
        return {placeholder: feed[name] for name, placeholder in self.inputs.items()} | rates

    def _build_losses(self, model: Model) -> None:
        self.layers: EndPoints = {}
        self.images: list[dict[str, tf.Tensor]] = []
        terms, scores = collections.defaultdict(list), []
        for i in range(model.n_feat):
            layers = self.layers if i == 0 else None
            Ax, Be = self.inputs[f"Ax_{i}"], self.inputs[f"Be_{i}"]
            label_Ax, label_Be = self.inputs[f"label_Ax_{i}"], self.inputs[f"label_Be_{i}"]
            images = model.generate(Ax, Be, i, layers)
            self.images.append({kind: images[kind] for kind in reporting.IMAGE_KINDS})
            D_Ax = model.discriminator(Ax, label_Ax, i)
            D_Bx = model.discriminator(images["Bx"], label_Ax, i, layers)
            D_Be = model.discriminator(Be, label_Be, i)
            D_Ae = model.discriminator(images["Ae"], label_Be, i)
            scores += [D_Ax, D_Bx, D_Be, D_Ae]
            terms["cycle_A"].append(tf.reduce_mean(tf.abs(Ax - images["Ax2"])) / 255)
            terms["cycle_B"].append(tf.reduce_mean(tf.abs(Be - images["Be2"])) / 255)
            terms["adversarial_Bx"].append(-tf.reduce_mean(D_Bx))
            terms["adversarial_Ae"].append(-tf.reduce_mean(D_Ae))
            terms["d_loss_x"].append(tf.reduce_mean(D_Bx - D_Ax))
            terms["d_loss_e"].append(tf.reduce_mean(D_Ae - D_Be))

        self.scores = tf.stack(scores, axis=1)
        self.d_losses = {name: tf.add_n(terms.pop(name)) for name in ("d_loss_x", "d_loss_e")}
        self.d_losses["d_loss"] = tf.add_n(list(self.d_losses.values()))
        self.g_losses = {name: tf.add_n(per_attribute) for name, per_attribute in terms.items()}
        total = tf.add_n(list(self.g_losses.values()))
        # The original's weight decay matched no variable.
        self.g_losses |= {"g_loss_nodecay": total, "g_loss_decay": tf.zeros([]), "g_loss": total}

    def _build_steps(self, moving_averages: tf.Operation) -> None:
        g_optimizer = tf.train.RMSPropOptimizer(self.rates["g_lr"], decay=0.8)
        d_optimizer = tf.train.RMSPropOptimizer(self.rates["d_lr"], decay=0.8)
        g_pairs = g_optimizer.compute_gradients(
            self.g_losses["g_loss"], tf.trainable_variables("(encoder|decoder)/")
        )
        d_pairs = d_optimizer.compute_gradients(
            self.d_losses["d_loss"], tf.trainable_variables("D/")
        )
        self.g_gradients = {variable.op.name: gradient for gradient, variable in g_pairs}
        self.d_gradients = {variable.op.name: gradient for gradient, variable in d_pairs}

        with tf.control_dependencies([self.g_losses["g_loss"], moving_averages]):
            self.g_step = g_optimizer.apply_gradients(g_pairs)
        # The original listed every critic variable twice.
        with tf.control_dependencies([self.d_losses["d_loss"], moving_averages]):
            first_update = d_optimizer.apply_gradients(d_pairs)
        with tf.control_dependencies([first_update]):
            second_update = d_optimizer.apply_gradients(d_pairs)
        with tf.control_dependencies([second_update]):
            clips = [v.assign(tf.clip_by_value(v.read_value(), -0.01, 0.01)) for _, v in d_pairs]
        self.d_step = tf.group(*clips)

    def _image_summaries(self) -> tf.Tensor:
        summaries = [
            tf.summary.image(
                reporting.image_tag(kind, attribute),
                tf.saturate_cast(tf.round(batch), tf.uint8),
                reporting.IMAGES_PER_SUMMARY,
            )
            for attribute, images in zip(self.settings.attributes, self.images, strict=True)
            for kind, batch in images.items()
        ]
        return tf.summary.merge(summaries)


def input_tensors(settings: Settings, iteration: int) -> dict[str, tf.Tensor]:
    """Returns each stream's next images and labels, by the name of their placeholder."""
    images, labels = Dataset.from_settings(settings, settings.data_folder).input(iteration)
    batch: dict[str, tf.Tensor] = {}
    for index, name in enumerate(stream_names(len(settings.attributes))):
        batch |= {name: images[index], f"label_{name}": labels[index]}
    return batch


def run_training(settings: Settings) -> TrainingResult:
    """Trains until `max_iter`, and writes checkpoints, summaries and strips on the way."""
    settings.select_gpus()
    start = begin(PROGRAM, settings)
    settings = start.settings
    with building(tf.Graph()):
        tf.set_random_seed(settings.seed)
        ops = Ops(settings)
        batch = input_tensors(settings, start.position.step)
        saver = tf.train.Saver(max_to_keep=None)  # `run.save` calls it, and keeps the last five.
        with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as sess:
            sess.run(tf.global_variables_initializer())
            with (
                SessionState(sess, saver).tracking(PROGRAM, start, settings.max_iter) as run,
                tf.summary.FileWriter(Config(settings).log_dir, sess.graph) as writer,
            ):
                while run.position.step < settings.max_iter and not run.should_stop:
                    _iterate(sess, ops, run, writer, sess.run(batch))
                if run.position.step >= settings.max_iter and run.needs_final_checkpoint:
                    run.save(FINAL_CHECKPOINT)
    return run.result()


def _iterate(
    sess: tf.Session, ops: Ops, run: Run, writer: tf.summary.FileWriter, feed: Feed
) -> None:
    settings, iteration = ops.settings, run.position.step
    feed_dict = ops.feed_dict(feed, iteration)
    for _ in range(settings.critic_steps(iteration)):
        d_losses, _ = sess.run((ops.d_losses, ops.d_step), feed_dict)
    g_losses, _ = sess.run((ops.g_losses, ops.g_step), feed_dict)
    losses = d_losses | g_losses
    run.finish_step(losses["g_loss"])
    reporting.log_iteration(iteration, losses)

    if iteration % settings.summary_interval == 0:
        scalars = reporting.summary_scalars(settings, iteration, losses)
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        writer.add_summary(tf.Summary(value=values), iteration)
        writer.add_summary(sess.run(ops.image_summaries, feed_dict), iteration)
    if iteration % settings.checkpoint_interval == 0:
        run.save(PROGRAM.checkpoint_name(run.position, settings))
        reporting.write_strips(settings, iteration, sess.run(ops.images, feed_dict))


def main(arguments: list[str]) -> None:
    run_training(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
