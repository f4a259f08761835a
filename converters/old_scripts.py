"""Runs and audits old TF1 code, each in a process of its own."""

import contextlib
import dataclasses
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from converters.implementations import legacy_folder
from converters.internals import is_ready_to_fork
from lockstep_common.checkpoints import captures, origins
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow
from lockstep_common.formats.outputs import check_output_folder, ignore_in_git, staged_folder


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    python: int | None = flag(
        None, "The version that the code is written in. Default: detected.", minimum=2, maximum=3
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordOptions(AuditOptions):
    packages: tuple[str, ...] = flag((), "Installed packages that are old code too.")
    capture_calls: int = flag(6, "How many calls of each kind keep their values.", minimum=1)
    capture_seconds: float = flag(60.0, "How long to record the training at most.", minimum=0)
    unguarded: bool = flag(False, "Record even where the system cannot protect your files.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(RecordOptions):
    capture: str = flag("", "Record the run in this folder, and discard all else that it writes.")
    capture_calls: int = flag(4, "How many calls of each kind keep their values.", minimum=1)
    force: bool = flag(False, "Replace a capture that is already there.")


@dataclasses.dataclass(frozen=True)
class AuditEntry:
    file: str
    line: int
    kind: str
    """`missing`, `trap` (a natural TF2 rewrite changes the numbers) or `supplied`."""
    name: str
    note: str


def run(
    script: str | Path,
    arguments: Sequence[str] = (),
    options: RunOptions | None = None,
    is_module: bool = False,
) -> int:
    """Runs an unmodified TF1 script on today's TensorFlow, with this process's streams.

    Args:
      script: Its file, or with `is_module` its name as for `python -m`.
      arguments: The script's own.
      options: The Python version, and whether to capture.

    Returns:
      Its exit status, which is 128 plus the signal's number if one ended it. A capture gives 0.
    """
    options = options or RunOptions()
    if options.capture:
        check_output_folder(Path(options.capture), options.force)
        with recording(script, arguments, options, is_module, Path(options.capture)):
            return 0
    status = subprocess.call(command_for(script, arguments, options, is_module))
    return status if status >= 0 else 128 - status


@contextlib.contextmanager
def recording(
    script: str | Path,
    arguments: Sequence[str],
    options: RecordOptions,
    is_module: bool,
    folder: Path,
    stdout: int | None = None,
) -> Iterator[None]:
    """Runs a script beside the block, where it cannot change a file, and writes its capture."""
    check_readable_by_tensorflow(folder.absolute())
    _check_replaceable(folder)
    with tempfile.TemporaryDirectory(prefix="lockstep-", ignore_cleanup_errors=True) as scratch:
        (outlet := Path(scratch, "outlet").resolve()).mkdir()
        capture = {
            "outlet": str(outlet),
            "calls": options.capture_calls,
            "seconds": options.capture_seconds,
            "unguarded": options.unguarded,
        }
        command = command_for(script, arguments, options, is_module, capture)
        wait = start_process(command, stdout)
        try:
            yield
        finally:
            status = wait()
        if (outlet / captures.REFUSAL).exists():
            raise InputError((outlet / captures.REFUSAL).read_text(encoding="utf-8"))
        if status or not (outlet / captures.DESCRIPTION).exists():
            how = f"by signal {-status}" if status < 0 else f"with status {status}"
            raise InputError(
                f"The process of {script} ended {how} before anything was captured. Make it train "
                "under `lockstep run` first."
            )
        with staged_folder(folder, force=True) as staged:
            for entry in outlet.iterdir():
                shutil.move(entry, staged)
        ignore_in_git(folder, "*")


def start_process(
    command: list[str], stdout: int | None = None, settings: Mapping[str, str] = {}
) -> Callable[[], int]:
    """Starts one of our Python scripts, and returns a function that waits for its status.

    Between the import of TensorFlow and its first op, a fork spares the script that import, unless
    it needs other `settings` in its environment.
    """
    environment = {**os.environ, **settings}
    if environment != os.environ or not is_ready_to_fork():
        return lambda: subprocess.call(command, stdout=stdout, env=environment)
    sys.stdout.flush()
    sys.stderr.flush()
    if child := os.fork():
        return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        os.dup2(stdout or 1, 1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        flags.FLAGS.unparse_flags()
        sys.argv[:] = command[1:]
        sys.path.insert(0, str(Path(command[1]).parent))
        runpy.run_path(command[1], run_name="__main__")
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _check_replaceable(folder: Path) -> None:
    """Raises if a capture would replace files that belong to no capture."""
    if (folder / captures.DESCRIPTION).exists() and (folder / captures.CALLS).exists():
        return
    names = ("checkpoint", f"{captures.BEFORE}.*", "after", captures.DESCRIPTION)
    for name in (*names, captures.CALLS, captures.STATES, origins.FILE):
        for file in folder.glob(name):
            raise InputError(f"{file} is no capture's, and would be lost. Choose another folder.")


def command_for(
    script: str | Path,
    arguments: Sequence[str],
    options: RecordOptions,
    is_module: bool,
    capture: dict[str, Any] | None = None,
) -> list[str]:
    if not is_module and not (Path(script).is_file() or Path(script, "__main__.py").is_file()):
        raise InputError(f"There is no script {script}. Check the path.")
    job = {"is_module": is_module, "python": options.python, "packages": options.packages}
    return [*_runtime(job | {"capture": capture}), str(script), *arguments]


def audit(path: str | Path, options: AuditOptions | None = None) -> list[AuditEntry]:
    """Reads old code without running it.

    Args:
      path: A folder of Python files, or one file.
      options: The Python version.

    Returns:
      By file and line, what `run` supplies, what it lacks, and where TF2 would change numbers.
    """
    files = (file for pattern in ("*.py", "*.ipynb") for file in Path(path).rglob(pattern))
    if not Path(path).is_file() and not any(files):
        raise InputError(f"{path} holds no Python files. Check the path.")
    job = {"audit": str(path), "python": (options or AuditOptions()).python}
    done = subprocess.run(_runtime(job), capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"The audit failed:\n{done.stderr}")
    return [AuditEntry(*entry) for entry in json.loads(done.stdout.splitlines()[-1])]


def _runtime(job: dict[str, Any]) -> list[str]:
    return [sys.executable, str(legacy_folder() / "runtime" / "__main__.py"), json.dumps(job)]
