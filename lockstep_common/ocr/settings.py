"""The flags of `ocr`."""

import dataclasses
import string
from collections.abc import Mapping
from typing import ClassVar

from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.runs import settings

ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits
HEIGHT = 32
PIXELS_PER_FRAME = 4
MAX_WIDTH = 8192
"""At height 32. An image that would be wider is squeezed to this."""
BEAM_WIDTH = 128

_NO_EFFECT = "Accepted as in the original, where it had no effect."


def check_alphabet(alphabet: str) -> None:
    if not alphabet:
        raise InputError("--alphabet is empty. List the characters to recognise.")
    if repeated := sorted({character for character in alphabet if alphabet.count(character) > 1}):
        raise InputError(f"--alphabet lists {''.join(repeated)!r} more than once. List each once.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(settings.Settings):
    QUIRKS: ClassVar[Mapping[str, str]] = {
        "batch_norm_updates": "Update batch norm's moving statistics, so that inference works.",
        "infeasible_labels": "Zero the loss of a word whose doubled letters do not fit its frames.",
    }

    train_dir: str = flag("", "Folder of *.tfrecord files to train on.")
    test_dir: str = flag("", "Folder of *.tfrecord files to evaluate on.")
    recurrent_conv: bool = flag(
        True, "Run the second convolution of blocks 2 to 4 twice.", model=True
    )
    alphabet: str = flag(
        ALPHABET, "The characters, in class order. Records and checkpoints store it.", model=True
    )
    weight_decay: float = flag(1e-5, "Penalty on each kernel's sum(w²) / 2.", minimum=0)
    learning_rate: float = flag(5e-4, "Adam's rate.", minimum=0)
    n_epochs: int = flag(20, "Epochs to train, counting the checkpoint's too.", minimum=0)
    num_devices: int = flag(1, "Training uses the first device alone; see --strategy.", minimum=1)
    batch_size: int = flag(64, "Words in a batch.", minimum=1)
    log_interval: int = flag(20, "Iterations between log lines.", minimum=1)
    checkpoint_interval: int = flag(5, "Epochs between checkpoints.", minimum=1)
    checkpoint_basedir: str = flag("./outputs/", "Folder that training writes to and resumes from.")
    checkpoint: str = flag(
        "./outputs/checkpoint-final.ckpt",
        "Checkpoint to use (empty: the latest) or, if given, to start training from.",
    )
    data_dir: str = flag("", _NO_EFFECT)
    keep_prob: float | None = flag(None, _NO_EFFECT)
    lr_decay_rate: float | None = flag(None, _NO_EFFECT)
    lr_decay_intv: float | None = flag(None, _NO_EFFECT)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_alphabet(self.alphabet)

    @property
    def num_classes(self) -> int:
        """Counts the characters and CTC's blank, which comes last."""
        return len(self.alphabet) + 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    """How evaluate, predict and export turn an image into text."""

    decoder: str = flag("beam", "How to decode.", choices=("beam", "greedy"))
    merge_repeated: bool = flag(False, "Merge doubled letters as the original did: hello is helo.")
    batch_statistics: bool | None = flag(
        None, "Normalise by the batch. By default, only if the moving statistics are untouched."
    )
