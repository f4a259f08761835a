"""The flags with which a checkpoint is matched to a user's model."""

import dataclasses

from lockstep_common.cli.options import Options, flag


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchOptions(Options):
    model: str = flag("", "FILE.py:FACTORY, a function that returns your model. The file is run.")
    map: str = flag("", "With --model: a JSON or CSV map whose entries override the matching.")
    scope: tuple[str, ...] = flag((), "With --model: take only the weights under these scopes.")
    ema: bool = flag(False, "Take the averaged shadows in place of the weights.")
    by_order: bool = flag(
        False,
        "With --model: pair layers that fit equally well in the order in which they were made.",
    )
    forget_bias: float | None = flag(None, "The LSTM cells'. Default: the graph's, or else 1.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(MatchOptions):
    write_map: str = flag("", "With --model: write the map here, also if it has gaps.")
    optimizer_state: str = flag(
        "", "With --model: which optimizer's state to take, as `inspect` labels it, or `none`."
    )
    step: int | None = flag(None, "Batches trained so far, where the guess is wrong.", minimum=0)
    to: str = flag("tf2", "The kind to write.", choices=("tf1", "tf2", "saved_model"))
    like: str = flag("", "With --model and --to=tf1: the old checkpoint that gives the names.")
    force: bool = flag(False, "Write although the destination holds a checkpoint.")
