"""The bookkeeping of a training run, which is the same in both paths."""

import contextlib
import dataclasses
import math
import signal
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any, Protocol

from lockstep_common import console
from lockstep_common.checkpoints.locate import is_checkpoint
from lockstep_common.checkpoints.record import Position, Record
from lockstep_common.cli.options import spell
from lockstep_common.errors import InputError
from lockstep_common.runs import run_folder
from lockstep_common.runs.program import Program, Start


class StopSignals:
    """Within this context the first signal is only noted. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.received = 0
        """The signal's number, or 0."""
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *details: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # A scheduler may send SIGTERM to a wrapper and to its group, so that one can come twice.
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number


def exit_for(number: int) -> BaseException:
    """Returns the exception that ends the process with the shell's status for this signal."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


# These say where a run starts or stops, or have a warning of their own.
_UNREMARKABLE = ("checkpoint", "step_limit", "fix")


def announce(start: Start[Any], folder: Path) -> None:
    settings, checkpoint = start.settings, start.checkpoint
    if settings.QUIRKS:
        kept = [name for name in settings.QUIRKS if name not in settings.fix]
        console.notice(
            f"Quirks of the original kept: {', '.join(kept) or 'none'}; "
            f"fixed: {', '.join(settings.fix) or 'none'}."
        )
    if checkpoint is None or start.warm is not None:
        return
    console.notice(f"Continuing from {checkpoint.prefix} at step {start.position.step}.")
    if checkpoint.record is None:
        return
    before = checkpoint.record.settings
    if dropped := [name for name in before.get("fix", []) if name not in settings.fix]:
        console.warn(f"The checkpoint was trained with --fix={','.join(dropped)}; this is not.")
    changes = [
        f"--{name} from {spell(before[name]) or 'nothing'} to {spell(value) or 'nothing'}"
        for name, value in settings.values().items()
        if name in before and name not in _UNREMARKABLE and spell(before[name]) != spell(value)
    ]
    if changes and checkpoint.record.written_by == "train" and checkpoint.prefix.parent == folder:
        console.notice(f"Changed since that checkpoint: {'; '.join(changes)}.")


class State(Protocol):
    """The variables of a run, as either path holds them."""

    kind: str
    """`tf1` or `tf2`."""

    def save(self, prefix: Path) -> None: ...

    def first_non_finite(self) -> str | None:
        """Returns the TF1 name of the first tensor that holds NaN or infinity."""


@dataclasses.dataclass(frozen=True)
class Team:
    """This process's place among the workers of a job. The default works alone."""

    is_chief: bool = True
    """Only the chief prints log lines and writes files."""
    highest: Callable[[int], int] = int
    """The highest of the numbers that the workers pass. Each must call it."""


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    position: Position
    checkpoint: Path | None
    """The last one written, or else the one that the run started from."""
    losses: dict[int, float]
    """By step, counted from 1."""


class Run:
    """Counts steps, shows progress and writes checkpoints.

    As a context manager it holds the run's folder, and saves a run that a step limit or a signal
    ends between two of its program's checkpoints.
    """

    def __init__(
        self,
        program: Program[Any],
        start: Start[Any],
        state: State,
        total_steps: int | None = None,
        team: Team | None = None,
    ) -> None:
        self._program, self._start, self._state, self._team = program, start, state, team or Team()
        self.is_chief = self._team.is_chief
        self.position = start.position
        self.folder = program.run_folder(start.settings)
        self._limit: int | None = start.settings.step_limit
        self._losses: dict[int, float] = {}
        self._checkpoint = start.checkpoint.prefix if start.checkpoint else None
        self._saved_at = start.position
        self._signals, self._stop_signal = StopSignals(), 0
        ends = [end for end in (total_steps, self._limit) if end is not None]
        self._total = min(ends, default=None)

    def __enter__(self) -> "Run":
        if self._checkpoint and (name := self._state.first_non_finite()):
            raise InputError(
                f"{self._checkpoint} holds NaN or infinity in {name}. Start from an earlier one."
            )
        with contextlib.ExitStack() as stack:
            if self.is_chief:
                stack.enter_context(
                    run_folder.occupying(self.folder, self._program.run_folder_flag)
                )
            else:
                stack.enter_context(console.silenced())
            stack.enter_context(self._signals)
            announce(self._start, self.folder)
            self._bar = console.progress(unit="step", total=self._total, initial=self.position.step)
            self._resources = stack.pop_all()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._resources:
            self._bar.close()
            if error is None:
                self._finish()

    @property
    def should_stop(self) -> bool:
        is_at_limit = self._limit is not None and self.position.step >= self._limit
        return is_at_limit or self._stop_signal != 0

    @property
    def has_moved(self) -> bool:
        return self.position != self._start.position

    @property
    def needs_final_checkpoint(self) -> bool:
        """Returns whether the final checkpoint still has to be written, also after a kill."""
        final = self._program.final_checkpoint
        is_resumed = self._checkpoint is not None and self._checkpoint.parent == self.folder
        return self.has_moved or bool(
            final and is_resumed and not is_checkpoint(self.folder / final)
        )

    def finish_step(self, loss: float) -> None:
        self.position = self.position.after_step()
        # An infinite loss alone is no fault: CTC gives one, with finite gradients.
        if not math.isfinite(loss):
            self.check_finite()
        self._losses[self.position.step] = float(loss)
        self._bar.set_postfix_str(f"{self._program.loss_name} {loss:.4g}", refresh=False)
        self._bar.update()
        self._stop_signal = self._team.highest(self._signals.received)

    def finish_epoch(self) -> None:
        if self.position.batch == 0:
            raise InputError(f"The data of --{self._program.data_flag} hold no records.")
        self.position = self.position.after_epoch()

    def check_finite(self) -> None:
        """Reads every variable. A gradient that is not finite shows in what it has updated."""
        if name := self._state.first_non_finite():
            good = f"{self._checkpoint} is intact" if self._checkpoint else "Nothing was saved"
            raise InputError(
                f"After step {self.position.step}, {name} holds NaN or infinity, so training "
                f"stopped. {good}. Check the data, or lower the learning rate."
            )

    def save(self, name: str) -> Path:
        self.check_finite()
        prefix, program, start = self.folder / name, self._program, self._start
        if self.is_chief:
            values = start.settings.values()
            record = Record(
                program.name, self._state.kind, "train", self.position, values, start.source
            )
            run_folder.add_checkpoint(prefix, self._state.save, record, program.checkpoints_kept)
        else:
            # Saving averages the moving statistics over all workers, so each must take part.
            with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
                self._state.save(Path(scratch) / name)
        self._checkpoint, self._saved_at = prefix, self.position
        return prefix

    def result(self) -> TrainingResult:
        return TrainingResult(self.position, self._checkpoint, self._losses)

    def _finish(self) -> None:
        if self.position != self._saved_at:
            name = self._program.checkpoint_name(self.position, self._start.settings)
            console.notice(f"Stopped at step {self.position.step} and saved {self.save(name)}.")
        elif not self.has_moved:
            console.warn(
                f"Nothing to train: the run is already at step {self.position.step}, epoch "
                f"{self.position.epoch}. Raise --step_limit or the length of training."
            )
        if number := self._stop_signal or self._signals.received:
            raise exit_for(number)
