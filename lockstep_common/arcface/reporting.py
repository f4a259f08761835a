"""Prints the log lines of training, and saves the checkpoints that go with them."""

from lockstep_common import console
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import SCHEDULE_BATCH_SIZE, Settings
from lockstep_common.runs.run import Run


def before_training(settings: Settings) -> None:
    console.say("Training Args")
    for name in ("tfrecords", "batch_size", "num_classes", "ckpt_save_dir"):
        console.say(f"{name}: {getattr(settings, name)}")
    console.say(f"lr: {list(settings.lr)}")
    if settings.batch_size > SCHEDULE_BATCH_SIZE:
        console.warn(
            f"A batch above {SCHEDULE_BATCH_SIZE} makes every boundary of the schedule 0, so the "
            f"last rate, {settings.lr[-1]}, applies from the second batch on."
        )
    if settings.batch_size == 1:
        console.warn("Batch norm gives every batch of one the same embedding. Raise --batch_size.")


def after_step(run: Run, settings: Settings, loss: float, accuracy: float) -> None:
    if run.position.step % settings.checkpoint_interval == 0:
        console.say(f"counter:  {run.position.step} loss_val {loss:g} acc:  {accuracy:g}")
        run.save(PROGRAM.checkpoint_name(run.position, settings))


def after_epoch(run: Run) -> None:
    console.say(f"End of epoch {run.position.epoch - 1}")
