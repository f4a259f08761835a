"""When training reports and saves, and the original's log lines. Steps count from 0 here."""

from collections.abc import Mapping
from pathlib import Path

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.motivation.evaluation import top_k_hits
from lockstep_common.motivation.settings import HEADS, TOP_K, Settings
from lockstep_common.tensors import Array, Feed

REPORT_INTERVALS = {"train": 50, "test": 100}
CHECKPOINT_INTERVAL = 2000


def splits_to_report(step: int, settings: Settings) -> list[str]:
    is_last = step + 1 == settings.max_steps
    return [split for split, every in REPORT_INTERVALS.items() if is_last or step % every == 0]


def is_checkpoint_due(step: int, settings: Settings) -> bool:
    return step + 1 == settings.max_steps or (step > 0 and step % CHECKPOINT_INTERVAL == 0)


def summary_folder(settings: Settings, split: str) -> Path:
    folder = Path(settings.summary_dir) / split
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --summary_dir."
        ) from error
    return folder


def loss_scope(tower: int, head: str) -> str:
    """Returns the prefix of the tags of a tower's loss summaries."""
    return f"gpud_{tower}_loss_{HEADS[head]}"


def say_lists(settings: Settings) -> None:
    train, test = map(settings.list_path, REPORT_INTERVALS)
    console.notice(f"Training on {train} and testing on {test}.")


def say_step(step: int, seconds: float) -> None:
    console.say(f"Batchnum {step}: {seconds:.3f} sec")


def say_heading(split: str, step: int, seconds: float, settings: Settings) -> None:
    if split == "train":
        console.say(f"Step {step}/{settings.max_steps}: {seconds:.3f} sec\nTraining Data Eval:")
    else:
        console.say("Validation Data Eval:")


def say_figures(batch: Feed, scores: Mapping[str, Array], losses: Mapping[str, float]) -> None:
    """Prints each head's top-5 accuracy over all towers, and its loss on the last."""
    hits = {head: top_k_hits(scores[head], batch[f"{head}_labels"], TOP_K) for head in HEADS}
    for head, found in hits.items():
        console.say(f"{head}_accuracy: {found.count / len(scores[head]):.5f}")
        console.say(f"{head}_loss= {losses[head]:.2f}")
    for head, found in hits.items():
        if found.ties:
            console.say(f"{head}_ties: {found.ties} of {found.count} hits")
