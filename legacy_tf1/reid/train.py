"""Train one stage of person re-identification as the TF1 original did.

Usage: python -m legacy_tf1.reid.train --model_name=MODEL --dataset_dir=SETS [flags]
"""

from collections.abc import Sequence

from legacy_tf1.checkpoints import open_checkpoint
from legacy_tf1.reid.graph import Graph
from lockstep_common import cli
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.reporting import Reporter
from lockstep_common.reid.settings import Settings
from lockstep_common.run import TrainingResult


def run_training(settings: Settings) -> TrainingResult:
    start = PROGRAM.start(settings, open_checkpoint)
    total_steps = start.settings.total_steps
    graph = Graph(start.settings)
    with graph.running(start, total_steps) as run:
        reporter = Reporter(start, run)
        feeds = graph.raw_feeds(run.position)
        while run.position.step < total_steps and not run.should_stop:
            scalars, _ = graph.session.run((graph.scalars, graph.train_op), next(feeds))
            run.finish_step(scalars["loss"])
            reporter.after_step(scalars)
    return run.result()


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    run_training(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
