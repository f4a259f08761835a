"""Train DNA-GAN as the TF1 original did.

Usage: python -m legacy_tf1.dnagan.train --attributes=Bangs,Smiling --data_dir=FOLDER [flags]
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from legacy_tf1.checkpoints import open_checkpoint
from legacy_tf1.compat import tf
from legacy_tf1.dnagan.graph import Graph
from lockstep_common import cli
from lockstep_common.dnagan import reporting
from lockstep_common.dnagan.config import Config
from lockstep_common.dnagan.program import FINAL_CHECKPOINT, PROGRAM
from lockstep_common.dnagan.settings import Settings
from lockstep_common.run import Run, TrainingResult
from lockstep_common.tensors import Feed


def run_training(settings: Settings) -> TrainingResult:
    settings.select_gpus()
    start = PROGRAM.start(settings, open_checkpoint)
    settings = start.settings
    graph = Graph(settings)
    with graph.running(start, settings.max_iter) as run:
        with graph.graph.as_default():
            writer = tf.summary.FileWriter(Config(settings).log_dir, graph.graph)
        feeds = graph.feeds(run.position)
        with contextlib.closing(writer):
            while run.position.step < settings.max_iter and not run.should_stop:
                _iterate(graph, run, writer, next(feeds))
        if run.position.step >= settings.max_iter and run.owes_ending:
            run.save(FINAL_CHECKPOINT)
    return run.result()


def _iterate(graph: Graph, run: Run, writer: tf.summary.FileWriter, feed: Feed) -> None:
    settings, session, iteration = graph.settings, graph.session, run.position.step
    feed_dict = graph.feed_dict(feed, iteration)
    for _ in range(settings.critic_steps(iteration)):
        d_losses, _ = session.run((graph.d_losses, graph.d_step), feed_dict)
    g_losses, _ = session.run((graph.g_losses, graph.g_step), feed_dict)
    losses = d_losses | g_losses
    run.finish_step(losses["g_loss"])
    reporting.log_iteration(iteration, losses)

    if iteration % settings.summary_interval == 0:
        scalars = reporting.summary_scalars(settings, iteration, losses)
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        writer.add_summary(tf.Summary(value=values), iteration)
        writer.add_summary(session.run(graph.image_summaries, feed_dict), iteration)
    if iteration % settings.checkpoint_interval == 0:
        run.save(PROGRAM.checkpoint_name(run.position, settings))
        reporting.write_strips(settings, iteration, session.run(graph.images, feed_dict))


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    run_training(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
