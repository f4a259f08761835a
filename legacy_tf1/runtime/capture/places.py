"""Finds where in the user's source a call comes from."""

import collections
import dataclasses
import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from legacy_tf1.runtime.importing import is_library
from lockstep_common.checkpoints.origins import Frame, Origin

_LAUNCHER = str(Path(__file__).parents[1] / "launching.py")
"""In a forked process, the frames beyond it are those of whoever called Lockstep."""
_SAVING = ("save", "save_weights", "save_model", "write")
_WRAPPERS = ("error_handler", "op_dispatch_handler", "new_func", "wrapper", "func_with_args")
"""TensorFlow's decorators, which stand between a line and the function that it calls."""


@dataclasses.dataclass(frozen=True)
class Caller:
    frames: list[FrameType]
    """The user's, from the innermost outwards."""
    library_call: FrameType | None
    """The outermost frame of what the user's innermost line called."""

    @property
    def is_scipy(self) -> bool:
        file = self.library_call.f_code.co_filename if self.library_call else ""
        return file.endswith("scipy_optimizer.py")

    @property
    def is_saving(self) -> bool:
        return self.library_call is not None and self.library_call.f_code.co_name in _SAVING


def caller_of(frame: FrameType | None) -> Caller:
    frames, library_call = list[FrameType](), None
    while frame is not None and frame.f_code.co_filename != _LAUNCHER:
        if not is_library(frame.f_code.co_filename):
            frames.append(frame)
        elif not frames:
            library_call = frame
        frame = frame.f_back
    return Caller(frames, library_call if frames else None)


def ops_by_origin(ops: Iterable[Any], root: str) -> dict[Origin, list[str]]:
    found = collections.defaultdict(list)
    for op in ops:
        frames, library_call = list[Frame](), ""
        for frame in op.traceback:
            if frame.filename == _LAUNCHER:
                frames.clear()
            elif not is_library(frame.filename):
                frames.append(Frame(spell_place(frame.filename, frame.lineno, root), frame.name))
                library_call = ""
            elif frame.name not in _WRAPPERS:
                library_call = library_call or frame.name
        if frames:
            found[Origin(tuple(frames), library_call)].append(op.name)
    return found


def source_modules() -> dict[str, dict[str, Any]]:
    """Returns the globals of each of the user's files that has been imported."""
    scopes = (vars(m) for m in list(sys.modules.values()) if issubclass(type(m), ModuleType))
    files = {str(scope.get("__file__")): scope for scope in scopes}
    return {
        file: scope for file, scope in files.items() if os.path.isabs(file) and not is_library(file)
    }


@functools.cache
def spell_place(file: str, line: int, root: str) -> str:
    is_inside = file.startswith(root + os.sep)
    return f"{os.path.relpath(file, root) if is_inside else os.path.basename(file)}:{line}"
