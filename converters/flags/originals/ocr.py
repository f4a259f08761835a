"""The old command lines of `ocr`: argparse, with the same flags for training and testing."""

from converters.flags.dialects import Dialect, typed
from converters.flags.old_script import OldScript
from converters.flags.readers import INTEGER, NUMBER, TEXT, Truthiness
from converters.flags.translation import Translation
from lockstep_common.ocr.settings import ReadingOptions, Settings

_DIALECT = Dialect(
    [
        *typed(TEXT, "train_dir test_dir data_dir checkpoint_basedir checkpoint"),
        *typed(Truthiness(), "recurrent_conv"),
        *typed(NUMBER, "weight_decay learning_rate keep_prob lr_decay_rate lr_decay_intv"),
        *typed(INTEGER, "n_epochs num_devices batch_size log_interval checkpoint_interval"),
    ]
)


def _training(translation: Translation) -> None:
    translation.without_effect("data_dir", "keep_prob", "lr_decay_rate", "lr_decay_intv")
    translation.drop(
        "checkpoint", "only the test script read it, while today training would start from it"
    )
    if translation.flags.get("num_devices") != 1:
        translation.explain(
            "num_devices",
            "the original trained on the first device's batch alone, and so does this. To share "
            "each batch among devices, use --strategy=mirrored --replicas=N in tf2",
        )


def _testing(translation: Translation) -> None:
    translation.without_effect("data_dir", "keep_prob", "lr_decay_rate", "lr_decay_intv")
    translation.note(
        "The original's decoder merged doubled letters. --merge_repeated gives its figures."
    )


SCRIPTS = (
    OldScript(
        name="train.py", program="ocr", dialect=_DIALECT, rules=_training, options=[Settings]
    ),
    OldScript(
        name="test.py",
        program="ocr",
        command="evaluate",
        dialect=_DIALECT,
        rules=_testing,
        options=[Settings, ReadingOptions],
    ),
)
