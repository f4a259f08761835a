"""The old command lines of `arcface`: argparse, with the README's bracketed `--lr`."""

from converters.flags.dialects import Dialect, OldFlag, typed
from converters.flags.old_script import OldScript
from converters.flags.readers import INTEGER, TEXT, BracketedNumbers
from converters.flags.translation import Translation
from lockstep_common.arcface.settings import EvaluationOptions, Settings

_TRAINING = Dialect(
    [
        OldFlag("tfrecords", required=True),
        OldFlag("ckpt_save_dir", required=True),
        OldFlag("batch_size", INTEGER, required=True),
        OldFlag("num_classes", INTEGER, required=True),
        OldFlag("lr", BracketedNumbers(), nargs="+", required=True),
        OldFlag("epoch", INTEGER),
    ]
)
_EVALUATION = Dialect(
    [*typed(TEXT, "datasets dataset_name ckpt_restore_dir"), OldFlag("num_classes", INTEGER)]
)


def _training(translation: Translation) -> None:
    if "lr" in translation.flags:
        reason = "the original got one string and could not use it, and it is a list now"
        translation.translate("lr", {"lr": translation.flags["lr"]}, reason)
    translation.note("The original pinned GPU 0. CUDA_VISIBLE_DEVICES=0 does that today.")


def _evaluation(translation: Translation) -> None:
    translation.note("The original normalised by each batch. --batch_statistics gives its figures.")


SCRIPTS = (
    OldScript(
        name="train.py", program="arcface", dialect=_TRAINING, rules=_training, options=[Settings]
    ),
    OldScript(
        name="eval_veri.py",
        program="arcface",
        command="evaluate",
        dialect=_EVALUATION,
        rules=_evaluation,
        options=[Settings, EvaluationOptions],
    ),
)
