"""Train the word recogniser as the TF1 original did.

Usage: python -m legacy_tf1.ocr.train --train_dir=RECORDS [--checkpoint=START] [flags]
"""

from collections.abc import Sequence

from legacy_tf1.checkpoints import open_checkpoint
from legacy_tf1.compat import tf
from legacy_tf1.ocr.graph import Graph
from lockstep_common import cli, console
from lockstep_common.ocr import notices
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import Settings
from lockstep_common.run import Run, TrainingResult


def run_training(settings: Settings) -> TrainingResult:
    start = PROGRAM.start(settings, open_checkpoint)
    settings = start.settings
    graph = Graph(settings)
    with graph.running(start) as run:
        notices.before_training(start)
        while run.position.epoch < settings.n_epochs and not run.should_stop:
            if not _train_epoch(graph, run):
                break
            done = run.position.epoch
            if done % settings.checkpoint_interval == 0:
                run.save(f"checkpoint-{done}epochs.ckpt")
                console.say(f"Checkpoint {done} saved")
        if run.position.epoch >= settings.n_epochs and run.owes_ending:
            run.save(PROGRAM.final_checkpoint)
            console.say("Final checkpoint saved")
    return run.result()


def _train_epoch(graph: Graph, run: Run) -> bool:
    """Whether the epoch ended before the step limit did."""
    graph.rewind(run.position)
    fetches = (graph.loss, graph.training.outputs["infeasible_share"], graph.width, graph.train_op)
    infeasible = 0
    try:
        while not run.should_stop:
            loss, share, width, _ = graph.session.run(fetches)
            infeasible += round(share * len(width))
            run.finish_step(loss)
            if run.position.step % graph.settings.log_interval == 0:
                console.say(f"Iteration {run.position.step}, loss {loss:f}")
        graph.session.run(graph.width)  # The limit may fall on the epoch's last batch.
    except tf.errors.OutOfRangeError:
        run.finish_epoch()
        console.say(f"Finish epoch {run.position.epoch - 1}")
        notices.infeasible_words(infeasible, graph.settings)
        return True
    return False


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    run_training(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
