"""Train the scene, action and motivation classifiers as the TF1 original did.

Usage: python -m legacy_tf1.motivation.train_step1 [--data_dir=FOLDER] [--checkpoint=START] [flags]
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence

from legacy_tf1.checkpoints import open_checkpoint
from legacy_tf1.compat import tf
from legacy_tf1.motivation.graph import Graph
from legacy_tf1.motivation.towers import (
    average_gradients,
    placeholder_inputs,
    topk_acc,
    tower_acc,
    tower_loss,
)
from lockstep_common import cli, console
from lockstep_common.motivation import logbook
from lockstep_common.motivation.batches import validation_batch
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import Settings
from lockstep_common.run import TrainingResult
from lockstep_common.tensors import Feed

__all__ = [
    "average_gradients",
    "placeholder_inputs",
    "run_training",
    "topk_acc",
    "tower_acc",
    "tower_loss",
]


def run_training(settings: Settings | None = None) -> TrainingResult:
    start = PROGRAM.start(settings or Settings(), open_checkpoint)
    settings, test_examples = open_split(start.settings, "test")
    graph = Graph(settings)
    with graph.running(start, settings.max_steps) as run, _summary_writers(graph) as writers:
        logbook.say_lists(settings)
        feeds = graph.feeds(run.position)
        while (step := run.position.step) < settings.max_steps and not run.should_stop:
            began = time.perf_counter()
            batch = next(feeds)
            run.finish_step(graph.train_step(batch).outputs["loss"])
            seconds = time.perf_counter() - began
            logbook.say_step(step, seconds)
            for split in logbook.splits_to_report(step, settings):
                shown = (
                    batch if split == "train" else validation_batch(test_examples, settings, step)
                )
                logbook.say_heading(split, step, seconds, settings)
                _report(graph, shown, writers[split], step)
            if logbook.is_checkpoint_due(step, settings):
                run.save(PROGRAM.checkpoint_name(run.position, settings))
        if run.has_moved and run.position.step == settings.max_steps:
            console.say("done")
    return run.result()


@contextlib.contextmanager
def _summary_writers(graph: Graph) -> Iterator[dict[str, tf.summary.FileWriter]]:
    with contextlib.ExitStack() as stack:
        writers = {}
        with graph.graph.as_default():
            for split in logbook.REPORT_INTERVALS:
                folder = logbook.summary_folder(graph.settings, split)
                writers[split] = stack.enter_context(tf.summary.FileWriter(folder, graph.graph))
        yield writers


def _report(graph: Graph, batch: Feed, writer: tf.summary.FileWriter, step: int) -> None:
    last_losses = {head: losses[-1] for head, losses in graph.tower_losses.items()}
    fetches = (graph.summaries, graph.scores, last_losses)
    summary, scores, losses = graph.run_without_dropout(fetches, batch)
    logbook.say_figures(batch, scores, losses)
    writer.add_summary(summary, step)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    run_training(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
