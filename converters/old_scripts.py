"""Runs and audits old TF1 code, each in a process of its own."""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from converters.implementations import legacy_folder
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow
from lockstep_common.formats.outputs import check_output_folder


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    python: int | None = flag(
        None, "The version that the code is written in. Default: detected.", minimum=2, maximum=3
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(AuditOptions):
    packages: tuple[str, ...] = flag((), "Installed packages that are old code too.")
    capture: str = flag("", "Record the first training calls in this folder, and then stop.")
    capture_calls: int = flag(4, "How many calls that change variables to record.", minimum=1)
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
      Its exit status, which is 128 plus the signal's number if one ended it.
    """
    status = subprocess.call(command_for(script, arguments, options or RunOptions(), is_module))
    return status if status >= 0 else 128 - status


def command_for(
    script: str | Path, arguments: Sequence[str], options: RunOptions, is_module: bool
) -> list[str]:
    if not is_module and not (Path(script).is_file() or Path(script, "__main__.py").is_file()):
        raise InputError(f"There is no script {script}. Check the path.")
    capture = None
    if options.capture:
        check_output_folder(Path(options.capture), options.force)
        check_readable_by_tensorflow(Path(options.capture).absolute())
        capture = {
            "folder": options.capture,
            "calls": options.capture_calls,
            "force": options.force,
        }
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
    if not Path(path).is_file() and not any(Path(path).rglob("*.py")):
        raise InputError(f"{path} holds no Python files. Check the path.")
    job = {"audit": str(path), "python": (options or AuditOptions()).python}
    done = subprocess.run(_runtime(job), capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"The audit failed:\n{done.stderr}")
    return [AuditEntry(*entry) for entry in json.loads(done.stdout.splitlines()[-1])]


def _runtime(job: dict[str, Any]) -> list[str]:
    return [sys.executable, str(legacy_folder() / "runtime" / "__main__.py"), json.dumps(job)]
