"""What the shared machinery needs to know about a program, apart from its two implementations."""

import abc
import contextlib
import dataclasses
import difflib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.locate import latest_checkpoint
from lockstep_common.checkpoints.matching import match_all, match_some
from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.stored import Opener, StoredCheckpoint
from lockstep_common.cli.options import flag_specs
from lockstep_common.errors import InputError
from lockstep_common.runs.run_folder import refuse_if_occupied
from lockstep_common.runs.settings import S
from lockstep_common.tensors import Array, Feed, Layout


@dataclasses.dataclass(frozen=True)
class Start(Generic[S]):
    """Where a run begins, with its settings completed from the checkpoint and the data."""

    settings: S
    checkpoint: StoredCheckpoint | None = None
    position: Position = dataclasses.field(default_factory=Position)
    source: str = ""
    warm: Callable[[str], bool] | None = None
    """For a warm start, which TF1 names to load. None restores the whole state."""


@dataclasses.dataclass(frozen=True)
class Sample:
    """How `demo` and `compare` run a program on its sample data."""

    flags: Mapping[str, Any]
    """Settings that point at the data and keep a step short."""
    steps: int
    """Steps that the demo trains in each path."""


class Program(abc.ABC, Generic[S]):
    name: str
    settings_class: type[S]
    run_folder_flag: str
    """The setting that says where training writes."""
    data_flag: str
    """The setting that says where the training data are."""
    checkpoints_kept: int
    telltales: tuple[str, ...] = ()
    """The TF1 names that mark a checkpoint as this program's."""
    final_checkpoint = ""
    """The name of the one that a finished run adds, if it has a name of its own."""
    legacy_entry = "train:run_training"
    """The module and function in `legacy_tf1.<name>` that train from settings."""
    loss_name = "loss"
    """The output that the progress bar and the loss curve show."""
    gradient_tolerance = 2e-2
    """See docs/comparison.md: deeper networks have a higher floor."""
    output_scales: Mapping[str, str] = MappingProxyType({})
    """Each output that is a sum whose terms cancel, and the output that holds those terms.

    Rounding is relative to the terms, so a comparison takes them as its scale.
    """

    # Checkpoints.

    def recognises(self, layout: Layout) -> bool:
        """Returns whether these TF1 names are this program's, whatever their sizes."""
        return all(name in layout for name in self.telltales)

    def near_miss(self, layout: Layout) -> str:
        """Says which one name keeps a checkpoint from being this program's, if only one does."""
        absent = [name for name in self.telltales if name not in layout]
        if len(absent) != 1 or len(self.telltales) < 2:
            return ""
        scope = absent[0].rpartition("/")[0] + "/"
        siblings = [name for name in layout if name.startswith(scope)]
        usual = {name.rpartition("/")[2] for name in layout if not name.startswith(scope)}
        odd = [name for name in siblings if name.rpartition("/")[2] not in usual]
        nearest = difflib.get_close_matches(absent[0], odd or siblings or layout, n=1, cutoff=0.7)
        return f"it lacks {absent[0]}, and has {nearest[0]}" if nearest else ""

    def settings_from_layout(self, layout: Layout) -> dict[str, Any]:
        """Returns the settings that names and shapes reveal."""
        return {}

    def may_lack(self, name: str) -> bool:
        """Returns whether a checkpoint without this tensor is still worth converting."""
        return False

    @abc.abstractmethod
    def guess_position(self, checkpoint: StoredCheckpoint, settings: S) -> tuple[Position, str]:
        """Returns the position of a checkpoint without a record, and a phrase that says how it is
        known.
        """

    @abc.abstractmethod
    def checkpoint_name(self, position: Position, settings: S) -> str:
        """Returns the name of a checkpoint written because a run stops early."""

    def position_of(self, checkpoint: StoredCheckpoint, settings: S) -> Position:
        if checkpoint.record:
            return checkpoint.record.position
        position, how = self.guess_position(checkpoint, settings)
        console.notice(f"{checkpoint.prefix.name} is taken to be at step {position.step}: {how}.")
        return position

    def counters_at(self, position: Position, settings: S) -> dict[str, float]:
        """Values for the counters, such as `global_step`, that a checkpoint does not store."""
        return {}

    def starting_values(self, start: Start[S], layout: Layout) -> Iterator[tuple[str, Array]]:
        """Yields each name and value to load into this layout, after checking them all."""
        checkpoint = start.checkpoint
        if checkpoint is None:
            return
        if start.warm is not None:
            names = match_some(checkpoint, {n: i for n, i in layout.items() if start.warm(n)})
        else:
            names = match_all(checkpoint, layout)
            for name, count in self.counters_at(start.position, start.settings).items():
                if name not in checkpoint:
                    yield name, np.asarray(count, layout[name].dtype)
        for name in names:
            yield name, checkpoint[name]

    def check_owns(self, checkpoint: StoredCheckpoint) -> None:
        if not self.recognises(checkpoint.layout):
            owner = checkpoint.record.program if checkpoint.record else None
            cause = self.near_miss(checkpoint.layout) or "its variables have other names"
            known = f" It belongs to {owner}." if owner and owner != self.name else ""
            raise InputError(
                f"{checkpoint.prefix} is not a checkpoint of {self.name}: {cause}.{known} "
                "Check the path, or look at it with `lockstep inspect`."
            )

    def settings_for(self, settings: S, checkpoint: StoredCheckpoint) -> S:
        """Returns the settings with the network that this checkpoint holds."""
        self.check_owns(checkpoint)
        recorded = checkpoint.record.settings if checkpoint.record else {}
        specs = flag_specs(self.settings_class)
        facts = {n: value for n, value in recorded.items() if n in specs and specs[n].model}
        facts = self.settings_from_layout(checkpoint.layout) | facts
        return settings.adopt(facts, str(checkpoint.prefix))

    def checkpoint_to_use(self, settings: S) -> str | Path:
        """Returns the checkpoint for evaluate, predict and export: `--checkpoint`, or the run's
        latest.
        """
        return settings.checkpoint or self.run_folder(settings)

    # Data.

    @abc.abstractmethod
    def feed_layout(self, settings: S) -> Layout:
        """Returns one step's inputs, injected noise included.

        The first axis of each is the batch.
        """

    def check_feed(self, feed: Feed, settings: S, origin: str) -> None:
        """Raises `InputError` for values, such as labels, that a step cannot take."""

    def settings_with_data(self, settings: S) -> S:
        """Checks cheaply that the training data are there, and adopts the sizes they dictate."""
        return settings

    def find_bad_data(self, settings: S) -> None:
        """Raises `InputError` for the first bad training record. Runs after a pipeline failed."""

    def pointed_at(self, settings: S, data: str) -> S:
        """Returns the settings with these training data."""
        return settings.updated(**{self.data_flag: data})

    @abc.abstractmethod
    def sample(self, folder: Path) -> Sample:
        """Returns the flags and step count for the data of `lockstep prepare --sample`."""

    # Runs.

    def run_folder(self, settings: S) -> Path:
        settings.require(self.run_folder_flag)
        return Path(getattr(settings, self.run_folder_flag))

    def start(self, settings: S, open_checkpoint: Opener) -> Start[S]:
        """Resumes the run in the folder, or else begins one."""
        folder = self.run_folder(settings)
        refuse_if_occupied(folder, self.run_folder_flag)
        chosen = None
        if settings.checkpoint and settings.is_given("checkpoint"):
            chosen = open_checkpoint(settings.checkpoint)
        latest = latest_checkpoint(folder)
        if latest is None:
            return self.first_start(settings, chosen, open_checkpoint)
        resumed = open_checkpoint(latest)
        source = resumed.record.source if resumed.record else str(latest.resolve())
        if chosen is None or str(chosen.prefix.resolve()) == source:
            return dataclasses.replace(self.start_from(settings, resumed), source=source)
        if chosen.prefix.parent.resolve() == folder.resolve():
            return self.start_from(settings, chosen)
        raise InputError(
            f"{folder} holds a run that did not start from {chosen.prefix}. Choose another "
            f"--{self.run_folder_flag}, or drop --checkpoint to resume that run."
        )

    def first_start(
        self, settings: S, chosen: StoredCheckpoint | None, open_checkpoint: Opener
    ) -> Start[S]:
        """Begins a run in a folder without checkpoints. Override it for warm starts."""
        if chosen is None:
            return Start(self.settings_with_data(settings))
        return self.start_from(settings, chosen)

    def start_from(self, settings: S, checkpoint: StoredCheckpoint) -> Start[S]:
        settings = self.settings_with_data(self.settings_for(settings, checkpoint))
        position = self.position_of(checkpoint, settings)
        return Start(settings, checkpoint, position, str(checkpoint.prefix.resolve()))


@contextlib.contextmanager
def diagnosing(errors: type[Exception], find_fault: Callable[[], None]) -> Iterator[None]:
    """Lets `find_fault` replace a pipeline's error with one that names the file and the record."""
    try:
        yield
    except errors:
        find_fault()
        raise
