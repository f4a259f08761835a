"""The bookkeeping of a training run, which is the same in both paths."""

import contextlib
import dataclasses
import itertools
import os
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Any

from lockstep_common import console
from lockstep_common.checkpoints import publishing
from lockstep_common.checkpoints.locate import is_checkpoint, list_checkpoints
from lockstep_common.checkpoints.record import Position, Record, read_record
from lockstep_common.errors import InputError
from lockstep_common.program import Program, Start


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    position: Position
    checkpoint: Path | None
    """The last one written, or else the one that the run started from."""
    losses: dict[int, float]
    """By step, counted from 1."""


class Run:
    """Counts steps, shows progress and writes checkpoints.

    As a context manager, it also saves a run that ends between two of its program's checkpoints.
    """

    def __init__(
        self,
        program: Program[Any],
        start: Start[Any],
        kind: str,
        write: publishing.Writer,
        total_steps: int | None = None,
        is_chief: bool = True,
    ) -> None:
        self.is_chief = is_chief
        """Among several workers, only the chief prints log lines and writes files."""
        self.position = start.position
        self.folder = program.run_folder(start.settings)
        self._program, self._start, self._kind, self._write = program, start, kind, write
        self._limit: int | None = start.settings.step_limit
        self._losses: dict[int, float] = {}
        self._checkpoint = start.checkpoint.prefix if start.checkpoint else None
        self._saved_at = start.position
        ends = [end for end in (total_steps, self._limit) if end is not None]
        self._total = min(ends, default=None)

    def __enter__(self) -> "Run":
        self._check_folder()
        self._announce()
        self._output = contextlib.ExitStack()
        if not self.is_chief:
            self._output.enter_context(console.silenced())
        self._bar = console.progress(unit="step", total=self._total, initial=self.position.step)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._output:
            self._bar.close()
            if error is None:
                self._finish()

    def _finish(self) -> None:
        if self.position != self._saved_at:
            name = self._program.checkpoint_name(self.position, self._start.settings)
            console.notice(f"Stopped at step {self.position.step} and saved {self.save(name)}.")
        elif not self.has_moved:
            console.warn(
                f"Nothing to train: the run is already at step {self.position.step}, epoch "
                f"{self.position.epoch}. Raise --step_limit or the length of training."
            )

    @property
    def should_stop(self) -> bool:
        return self._limit is not None and self.position.step >= self._limit

    @property
    def has_moved(self) -> bool:
        return self.position != self._start.position

    def finish_step(self, loss: float) -> None:
        self.position = self.position.after_step()
        self._losses[self.position.step] = float(loss)
        self._bar.set_postfix_str(f"{self._program.loss_name} {loss:.4g}", refresh=False)
        self._bar.update()

    def finish_epoch(self) -> None:
        if self.position.batch == 0:
            raise InputError(f"The data of --{self._program.data_flag} hold no records.")
        self.position = self.position.after_epoch()

    def save(self, name: str) -> Path:
        """Writes a checkpoint, and only then deletes this run's oldest ones."""
        prefix = self.folder / name
        if self.is_chief:
            self._publish(prefix)
        else:
            # Saving averages the moving statistics over all workers, so each must take part.
            with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
                self._write(Path(scratch) / name)
        self._checkpoint, self._saved_at = prefix, self.position
        return prefix

    def result(self) -> TrainingResult:
        return TrainingResult(self.position, self._checkpoint, self._losses)

    def _publish(self, prefix: Path) -> None:
        settings, source = self._start.settings.values(), self._start.source
        record = Record(self._program.name, self._kind, "train", self.position, settings, source)
        if is_checkpoint(prefix) and not self._is_disposable(prefix):
            self._set_aside(prefix)
        publishing.publish(prefix, self._write, record)
        publishing.mark_latest(prefix)
        older = [p for p in list_checkpoints(self.folder) if p != prefix and self._is_disposable(p)]
        for outdated in older[: max(0, len(older) + 1 - self._program.checkpoints_kept)]:
            publishing.remove_checkpoint(outdated)
        publishing.mark_latest(prefix)

    def _is_disposable(self, prefix: Path) -> bool:
        """Only what this path's training wrote: never an original or a conversion."""
        try:
            record = read_record(prefix)
        except InputError:
            return False
        return record is not None and (record.written_by, record.kind) == ("train", self._kind)

    def _set_aside(self, prefix: Path) -> None:
        candidates = (self.folder / f"replaced-{number}" for number in itertools.count(1))
        folder = next(folder for folder in candidates if not folder.exists())
        folder.mkdir()
        publishing.move_checkpoint(prefix, folder)
        console.notice(f"Moved {prefix}, which this run did not write, to {folder}.")

    def _check_folder(self) -> None:
        """Finds an unusable folder now instead of at the first checkpoint, hours later."""
        existing = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(
                f"Cannot write in {existing}. Choose another --{self._program.run_folder_flag}."
            )

    def _announce(self) -> None:
        start, settings = self._start, self._start.settings
        if settings.QUIRKS:
            kept = [name for name in settings.QUIRKS if name not in settings.fix]
            console.notice(
                f"Oddities of the original kept: {', '.join(kept) or 'none'}; "
                f"fixed: {', '.join(settings.fix) or 'none'}."
            )
        if start.checkpoint is None or start.warm is not None:
            return
        console.notice(f"Continuing from {start.checkpoint.prefix} at step {start.position.step}.")
        before = start.checkpoint.record.settings.get("fix", []) if start.checkpoint.record else []
        if dropped := [name for name in before if name not in settings.fix]:
            console.warn(f"The checkpoint was trained with --fix={','.join(dropped)}; this is not.")
