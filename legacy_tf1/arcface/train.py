"""Train the face embedding as the TF1 original did.

Usage: python -m legacy_tf1.arcface.train --tfrecords=RECORDS --ckpt_save_dir=FOLDER [flags]
"""

import argparse
from collections.abc import Sequence

from legacy_tf1.arcface.data import parse_function
from legacy_tf1.arcface.graph import Graph
from legacy_tf1.checkpoints import open_checkpoint
from lockstep_common import cli
from lockstep_common.arcface import log
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import Settings
from lockstep_common.run import Run, TrainingResult

__all__ = ["parse_function", "train"]


def train(args: Settings | argparse.Namespace) -> TrainingResult:
    """`args` may be the namespace that the original's parser returned."""
    settings = args if isinstance(args, Settings) else Settings.from_values(vars(args))
    start = PROGRAM.start(settings, open_checkpoint)
    graph = Graph(start.settings)
    with graph.running(start) as run:
        log.before_training(start.settings)
        while run.position.epoch < settings.epoch and not run.should_stop:
            _train_epoch(graph, run)
    return run.result()


def _train_epoch(graph: Graph, run: Run) -> None:
    fetches = (graph.loss, graph.accuracy, graph.train_op)
    # As in the original, each batch is fetched to NumPy and fed back.
    for batch in graph.feeds(run.position):
        if run.should_stop:
            return
        loss, accuracy, _ = graph.session.run(fetches, graph.feed_dict(batch))
        run.finish_step(loss)
        log.after_step(run, graph.settings, loss, accuracy)
    run.finish_epoch()
    log.after_epoch(run)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    train(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
