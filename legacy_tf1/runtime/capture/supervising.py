"""Starts a recording, and ends it with the script, or when its time is up."""

import contextlib
import dataclasses
import multiprocessing
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from legacy_tf1.runtime import start
from legacy_tf1.runtime.capture.places import caller_of, source_modules, spell_place
from legacy_tf1.runtime.containment import Contained
from legacy_tf1.runtime.importing import is_library
from lockstep_common.checkpoints import captures
from lockstep_common.errors import InputError

if TYPE_CHECKING:
    from legacy_tf1.runtime.capture.recorder import Recorder

_PATIENCE = 10
"""How many times the budget a script may spend in Sessions before it trains."""
_FORKED_MARK = "forked"


def refuse(outlet: Path, reason: str) -> NoReturn:
    """Ends the process without a capture, in a way that no `except` of the script's can prevent."""
    for file in filter(Path.is_file, outlet.rglob("*")):
        file.unlink()  # On a full disk, this makes room for the reason.
    (outlet / captures.REFUSAL).write_text(reason, encoding="utf-8", errors="replace")
    _exit(2)


@dataclasses.dataclass
class Recording:
    contained: Contained
    command: list[str]
    root: str
    is_python_2: bool
    calls_per_kind: int
    seconds: float

    def __post_init__(self) -> None:
        self._outlet, self._process = self.contained.outlet, os.getpid()
        self._recorder: Recorder | None = None
        self._deadline: float | None = None
        self._has_trained = False
        self._ending, self._is_ending = threading.RLock(), False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Records the script that runs inside the block, and then ends the process."""
        start.after_start.append(self._install)
        os.environ["MPLBACKEND"] = "Agg"  # A plot's window would wait for its user.
        failure: BaseException | None = None
        try:
            yield
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread():
                    thread.join()
        except SystemExit as stop:
            failure = None if stop.code in (None, 0) else stop
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
        except Exception as error:
            failure = error
            sys.excepthook(type(error), error, error.__traceback__)
        if os.getpid() != self._process:
            _exit(bool(failure))
        self._finish(failure, is_out_of_time=False)

    def _install(self) -> None:
        from legacy_tf1.runtime import internals
        from legacy_tf1.runtime.capture.alone import work_alone
        from legacy_tf1.runtime.capture.recorder import Recorder

        work_alone()
        self._recorder = Recorder(self._outlet, self.root, self.calls_per_kind, self._note_training)
        internals.intercept_runs(self._run, self._note_partial_run)
        internals.on_eager_execution(self._refuse_eager)
        threading.Thread(target=self._watch_the_time, daemon=True).start()

    def _run(self, session: Any, run: Any, *call: Any) -> Any:
        assert self._recorder is not None
        if os.getpid() != self._process:
            (self._outlet / _FORKED_MARK).touch()
            return run(*call)
        if self._is_ending:
            with self._ending:  # Only the thread that ends the process gets past this.
                return run(*call)
        self._deadline = self._deadline or time.monotonic() + _PATIENCE * self.seconds
        try:
            return self._recorder.run(session, run, *call)
        except OSError as error:  # TensorFlow raises its own types, so this is the recorder's.
            self._refuse_to_write(error)

    def _note_training(self) -> None:
        if not self._has_trained:
            self._has_trained, self._deadline = True, time.monotonic() + self.seconds

    def _note_partial_run(self) -> None:
        assert self._recorder is not None
        self._recorder.omit(
            self._recorder.place_of(caller_of(sys._getframe())),
            "A partial run is not ported.",
            "Make it one Session.run, or several whole ones.",
        )

    def _refuse_eager(self) -> None:
        refuse(
            self._outlet,
            f"{self.command[0]} turns on eager execution, so it has no graph to record. Eager "
            "programs cannot be migrated; `lockstep run` runs them.",
        )

    def _watch_the_time(self) -> None:
        while self._deadline is None or time.monotonic() < self._deadline:
            time.sleep(0.05)
        self._finish(None, is_out_of_time=True)

    def _finish(self, failure: BaseException | None, is_out_of_time: bool) -> NoReturn:
        with self._ending:
            self._is_ending = True
            if not self._has_trained:
                refuse(self._outlet, self._why_nothing_was_captured(failure, is_out_of_time))
            try:
                self._write(failure, is_out_of_time)
            except OSError as error:
                self._refuse_to_write(error)
            except InputError as error:
                refuse(self._outlet, str(error))
            except Exception:  # On the clock's thread, it would leave the script waiting.
                traceback.print_exc()
                refuse(self._outlet, "Lockstep failed to write the capture, as shown above.")
            _exit(0)

    def _write(self, failure: BaseException | None, is_out_of_time: bool) -> None:
        from legacy_tf1.runtime.capture import ahead, writing

        recorder, modules = self._recorder, source_modules()
        assert recorder is not None
        recorder.lock.acquire(timeout=_PATIENCE * self.seconds)
        if is_out_of_time:
            frames = [f for top in sys._current_frames().values() for f in caller_of(top).frames]
            sites = ahead.sites_ahead(frames, modules, recorder.reached, self.is_python_2)
            writing.add_sites_ahead(recorder, sites, frames)
        if failure:
            recorder.omit(
                self._place_of(failure),
                f"The script {_how_it_failed(failure)}, so what it would go on to do is unknown.",
                "Make it run to its end.",
            )
        if (self._outlet / _FORKED_MARK).exists():
            (self._outlet / _FORKED_MARK).unlink()
            recorder.omit("", "A child process ran a Session.", "Run the script in one process.")
        sources = sorted(str(self.contained.original_of(file)) for file in modules)
        writing.write_capture(recorder, self._outlet, self.command, sources, is_out_of_time)
        count = sum(kind.description.count for kind in recorder.kinds.all)
        ending = f"in {self.seconds:g} seconds of training" if is_out_of_time else "to the end"
        print(f"Recorded {count:,} calls {ending}.", file=sys.stderr)

    def _why_nothing_was_captured(self, failure: BaseException | None, is_out_of_time: bool) -> str:
        how, mend = "ended without training", "Pass the arguments that make it train."
        if failure:
            how = f"{_how_it_failed(failure)} before it had trained"
            mend = "Make it train under `lockstep run` first."
        elif is_out_of_time:
            how = f"had not trained after {_PATIENCE * self.seconds:g} seconds"
            mend = "Pass the arguments that make it train, or raise --capture_seconds."
        elif (self._outlet / _FORKED_MARK).exists():
            how, mend = "ran its Sessions in a child process", "Run the script in one process."
        if failure and self.contained.is_a_copy and "Permission denied" in str(failure):
            mend = (
                "On this system a recorded script may write only by paths relative to its folder."
            )
        return f"{self.command[0]} {how}, so nothing was captured. {mend}"

    def _place_of(self, failure: BaseException) -> str:
        frames = traceback.extract_tb(failure.__traceback__)
        own = [frame for frame in frames if not is_library(frame.filename)]
        return spell_place(own[-1].filename, own[-1].lineno or 0, self.root) if own else ""

    def _refuse_to_write(self, error: OSError) -> NoReturn:
        refuse(
            self._outlet,
            f"Cannot write the capture: {error.strerror}. Free some space, or point TMPDIR at a "
            "larger disk.",
        )


def _how_it_failed(failure: BaseException) -> str:
    """Leaves out the error's own text, which may repeat a secret."""
    if isinstance(failure, SystemExit):
        return f"ended with status {failure.code if isinstance(failure.code, int) else 1}"
    return f"failed with {type(failure).__name__}"


def _exit(status: int) -> NoReturn:
    for child in multiprocessing.active_children():
        child.terminate()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):  # The script's own, maybe.
            stream.flush()
    os._exit(status)
