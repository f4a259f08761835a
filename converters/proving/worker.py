"""The process in which a program's commands run, old or new, where they can change no file."""

import dataclasses
import gc
import glob
import importlib
import io
import os
import pickle
import random
import re
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from converters.implementations import legacy_runtime
from converters.proving import replay, rigging, settings
from converters.proving.timing import Timing
from lockstep_common.checkpoints.names import OBJECT_GRAPH_KEY, name_of_key
from lockstep_common.errors import InputError
from lockstep_common.startup import expect_any_graph

_WRITERS = ("FileWriter", "_ResourceSummaryWriter")


@dataclasses.dataclass
class Job:
    commands: list[tuple[list[str], bool]]
    """The words of each, and whether its first is a module's name."""
    root: str
    python: int | None = None
    packages: tuple[str, ...] = ()
    unguarded: bool = False
    calls: int = 6
    seconds: float = 60
    most_steps: float = float("inf")
    changed_flags: list[str] = dataclasses.field(default_factory=list)
    skips_restores: bool = False
    """Whether a restore gives first values instead, since a checkpoint has the usual sizes."""
    is_large: bool = False
    nudge: float = 0.0
    files: dict[str, str] | None = None
    """The new program. Without it, the old one runs."""
    logs: str = ""
    """For the new program, or a repeat of the old one: the folder with the old one's logs."""
    steps: dict[Any, Any] = dataclasses.field(default_factory=dict)
    is_forced: bool = True
    is_timed: bool = False
    onednn: str = ""
    """The setting that the new program chooses for itself."""
    absent: tuple[str, ...] = ()
    """The packages that the new program must do without."""
    exports: str = ""
    """A checkpoint. The program that lies in `root` is then exported with it, and not judged."""
    is_a_port: bool = False
    starts_in_root: bool = False


@dataclasses.dataclass
class Outcome:
    """How one command went."""

    status: int = 0
    failure: str = ""
    place: str = ""
    is_cut_short: bool = False
    """Whether it was stopped. One whose loops were only ended early has the fact `is_shortened`."""
    flags: dict[str, float] = dataclasses.field(default_factory=dict)
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)
    printed: str = ""
    written: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The checkpoints and summaries that exist after it."""


def work(job: Job, outlet: Path) -> None:
    """Leaves `N.outcome` in `outlet`, and for the old program `N.calls` and `N.survey`."""
    if job.starts_in_root:
        os.chdir(job.root)
    try:
        contained = legacy_runtime("containment").contain(
            outlet.parent, outlet, Path(job.root), job.unguarded
        )
    except (InputError, OSError) as error:
        (outlet / "refusal").write_text(str(error), encoding="utf-8")
        return
    root = contained.path_to(job.root)
    for name, text in (job.files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    for index, (words, is_module) in enumerate(job.commands):
        if contained.is_a_copy and not is_module and os.path.isabs(words[0]):
            words = [str(contained.path_to(words[0])), *words[1:]]
        sys.stdout.flush()
        if not (child := os.fork()):
            _Command(job, index, contained, root).run(words, is_module)
        if os.waitpid(child, 0)[1]:
            return


class _OwnLines(io.TextIOWrapper):
    """Leaves out Keras's progress bars and tables, which show times and its own objects."""

    def write(self, text: str) -> int:
        file = sys._getframe(1).f_code.co_filename
        return len(text) if re.search("tf_keras|faithful.keras_", file) else super().write(text)


class _Command:
    def __init__(self, job: Job, index: int, contained: Any, root: Path) -> None:
        self._job, self._index, self._contained, self._root = job, index, contained, root
        self._prefix, self._outcome = contained.outlet / str(index), Outcome()
        self._process, self._ending = os.getpid(), threading.Lock()

    def run(self, words: list[str], is_module: bool) -> NoReturn:
        job, outcome = self._job, self._outcome
        is_new = bool(job.files or job.exports)
        self._redirect()
        os.environ["MPLBACKEND"], sys.dont_write_bytecode = "Agg", True
        self._start = Path.cwd()
        outcome.flags = settings.watch_flags(job.changed_flags, job.is_large)
        rigging.seed_python()
        try:
            run = self._export if job.exports else self._run_new if job.files else self._run_old
            run(words, is_module)
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread():
                    thread.join()
        except SystemExit as stop:
            outcome.status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            outcome.place = self._place_of(stop)
            print(stop.code, file=sys.stderr) if isinstance(stop.code, str) else None
        except BaseException as error:
            traceback.print_exc() if is_new else sys.excepthook(
                type(error), error, error.__traceback__
            )
            outcome.place = self._place_of(error)
            is_mismatch = isinstance(error, replay.Mismatch)
            outcome.status, outcome.failure = (
                1,
                str(error)
                if is_mismatch
                else type(error).__name__ + f": {str(error)[-400:]}" * is_new,
            )
            outcome.facts["is_mismatch"] = is_mismatch and error.__cause__ is None
        self._end()

    def _place_of(self, error: BaseException) -> str:
        """Returns the last line of the author's on the way to an error."""
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = os.path.relpath(frame.filename, self._root)
            if not file.startswith(("..", "<", "ported/")):
                return f"{file}:{frame.lineno}"
        return ""

    def _redirect(self) -> None:
        os.dup2(os.open(f"{self._prefix}.out", os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(f"{self._prefix}.err", os.O_WRONLY | os.O_CREAT), 2)
        sys.stdout = _OwnLines(io.FileIO(1, "w", False), "utf-8", "surrogateescape")
        sys.stderr = io.TextIOWrapper(io.FileIO(2, "w", False), "utf-8", line_buffering=True)

    def _run_old(self, words: list[str], is_module: bool) -> None:
        surveying = legacy_runtime("survey.surveying")
        surveyor = surveying.Surveyor(
            vars(self._job), self._index, self._prefix, self._root, rigging, self._cut_short
        )
        self._finish = lambda: surveyor.finish(self._contained.original_of)
        surveyor.run(words, is_module)

    def _run_new(self, words: list[str], is_module: bool) -> None:
        expect_any_graph()
        from converters.proving.judging import Judging

        job, judging = self._job, Judging(", second values" * bool(self._job.changed_flags))
        self._finish = dict
        old: Outcome = pickle.loads(Path(job.logs, f"{self._index}.outcome").read_bytes())
        for name in [name for name in sys.modules if name.partition(".")[0] in job.absent]:
            del sys.modules[name]
        sys.modules.update(dict.fromkeys(job.absent))  # type: ignore[arg-type]
        sys.path.append(str(self._root))
        faithful = importlib.import_module("ported.faithful")
        random.seed()  # Importing TensorFlow has drawn from it.
        sys.path.pop()
        log = Path(job.logs, f"{self._index}.calls")
        replaying = replay.Replay(
            faithful, log, job.steps, judging, job.is_forced, job.skips_restores
        )

        steps = sys.modules.get("ported.faithful.steps")
        timing = Timing(steps, self._root) if job.is_timed and steps else None

        def finish() -> dict[str, Any]:
            if replaying.is_at_the_end() and not (old.is_cut_short or self._outcome.status):
                replaying.finish()
            return {
                "findings": list(judging.worst.values()),
                "curves": judging.curves,
                "calls": replaying.calls,
                "gains": timing.gains() if timing else {},
                "next": replaying.next_place(),
                "is_shortened": old.is_cut_short and replaying.is_at_the_end(),
            }

        self._finish = finish
        judging.races = lambda: replaying.races
        replaying.most_calls = job.most_steps
        if old.is_cut_short or not job.is_forced:
            replaying.on_end = self._cut_short
        replay.run_script(words, is_module, replaying)

    def _export(self, words: list[str], is_module: bool) -> None:
        """Leaves a folder `N` with the model, if the command computes something to serve."""
        from converters.serving import gathering, signatures

        def write(candidates: Callable[[], list[Any]]) -> dict[str, Any]:
            try:
                signatures.write(candidates(), self._prefix)
            except Exception as error:  # The program's own code runs here.
                traceback.print_exc()
                return {"refusal": getattr(error, "message", str(error))[-400:]}
            return {}

        self._finish = dict
        sys.path.insert(0, str(self._root))
        if self._job.is_a_port:
            trainer = importlib.import_module("train").load(self._job.exports)
            self._finish = lambda: write(lambda: gathering.candidates_of_port(trainer, self._root))
            return
        gatherer = gathering.Gatherer(importlib.import_module("ported.faithful"), self._cut_short)
        self._finish = lambda: write(lambda: gatherer.candidates(self._job.exports))
        replay.run_script(words, is_module, gatherer)

    def _cut_short(self) -> NoReturn:
        self._outcome.is_cut_short = True
        self._end()

    def _end(self) -> NoReturn:
        if os.getpid() != self._process:
            os._exit(self._outcome.status)
        self._ending.acquire()
        try:
            sys.stdout.flush()
            outcome = self._outcome
            outcome.facts |= self._finish()
            if outcome.status and outcome.facts.get(
                "is_shortened"
            ):  # As a mean over no batches may.
                outcome.status, outcome.failure, outcome.is_cut_short = 0, "", True
            text = Path(f"{self._prefix}.out").read_text(encoding="utf-8", errors="replace")
            outcome.printed = text.replace(str(self._contained.root).rstrip("/") + "/", "/")
            since = (self._prefix.parent / "started").stat().st_mtime
            outcome.written = _checkpoints_under(self._start, since)
            outcome.written |= _scalars_under(self._start, since)
            Path(f"{self._prefix}.outcome").write_bytes(pickle.dumps(outcome))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        for child in (
            sys.modules["multiprocessing"].active_children()
            if "multiprocessing" in sys.modules
            else ()
        ):
            child.terminate()
        os._exit(0)


def _written_under(folder: Path, pattern: str, since: float) -> list[str]:
    names = (
        name
        for depth in range(5)
        for own in dict.fromkeys([pattern, pattern.removeprefix("*")])  # A star skips `.index`.
        for name in glob.glob("*/" * depth + own, root_dir=folder)
    )
    return sorted(name for name in names if (folder / name).stat().st_mtime >= since)


def _checkpoints_under(folder: Path, since: float) -> dict[str, Any]:
    """Returns the names and shapes in each new checkpoint, but for those of SavedModels."""
    import tensorflow as tf

    found = {}
    for prefix in (
        name.removesuffix(".index") for name in _written_under(folder, "*.index", since)
    ):
        if not prefix.endswith("variables/variables"):
            shapes = tf.compat.v1.train.NewCheckpointReader(
                f"{folder}/{prefix}"
            ).get_variable_to_shape_map()
            if OBJECT_GRAPH_KEY in shapes and not any(map(name_of_key, shapes)):
                shapes = {key: own for key, own in shapes.items() if key.startswith("layer")}
            found[prefix] = {
                name_of_key(key) or key: own
                for key, own in shapes.items()
                if key != OBJECT_GRAPH_KEY
            }
    return found


def _scalars_under(folder: Path, since: float) -> dict[str, Any]:
    """Returns the steps at which each scalar was logged, for each folder of events."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    from converters.proving.judging import OF_THE_MACHINERY

    for writer in (own for own in gc.get_objects() if type(own).__name__ in _WRITERS):
        writer.flush()
    found: dict[str, dict[str, list[int]]] = {}
    for name in _written_under(folder, "events.out.tfevents.*", since):
        for event in LegacyEventFileLoader(str(folder / name)).Load():
            for entry in event.summary.value:
                if entry.HasField("simple_value") and not OF_THE_MACHINERY.search(entry.tag):
                    steps = found.setdefault(f"{os.path.dirname(name)}/events", {})
                    steps[entry.tag] = sorted([*steps.get(entry.tag, ()), event.step])
    return found


if __name__ == "__main__":
    del sys.path[0]  # This file's folder, whose modules would hide the program's.
    from converters.proving import worker  # Under this name, so that others can read its pickles.

    folder = Path(sys.argv[1])
    worker.work(pickle.loads((folder / "job").read_bytes()), folder)
