"""Moves this process into a copy of its project, and denies it all writes elsewhere."""

import contextlib
import ctypes
import json
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from legacy_tf1.runtime.containment.system_calls import call_linux

_MOST_COPIED_BYTES, _MOST_COPIED_ENTRIES = 2**30, 20_000
_DEVICES = "/dev"
"""Terminals, GPUs and the semaphores of `multiprocessing` lie here."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 38
_ALL_WRITES = 0b111_1111_1111_0010
"""Landlock's rights to write, remove, make, move and truncate."""


def enter(scratch: Path, project: Path, path_to: Callable[[Path], Path]) -> None:
    """Copies the working and the project's folder. What is too large to copy becomes a link."""
    here, copier = Path.cwd(), _Copier(scratch, path_to)
    for folder in (here, project):
        path_to(folder).mkdir(parents=True, exist_ok=True)
    copier.copy([project, here])
    for parent in (*here.parents, *project.parents):  # So that ../data is found.
        with contextlib.suppress(PermissionError):
            for entry in parent.iterdir():
                if not os.path.lexists(path_to(entry)):
                    path_to(entry).symlink_to(entry)
    os.chdir(path_to(here))
    (temporary := scratch / "tmp").mkdir()
    os.environ.update(TMPDIR=str(temporary), PWD=os.getcwd())
    tempfile.tempdir = None


class _Copier:
    def __init__(self, scratch: Path, path_to: Callable[[Path], Path]) -> None:
        self._scratch, self._path_to = scratch, path_to
        self._bytes_left, self._entries_left = _MOST_COPIED_BYTES, _MOST_COPIED_ENTRIES

    def copy(self, folders: list[Path]) -> None:
        """Goes breadth first, since outputs tend to lie nearer than the files of a data set."""
        for folder in folders:
            for entry in folder.iterdir():
                target = self._path_to(entry)
                if entry == self._scratch or os.path.lexists(target):
                    continue
                if not self._fits(entry):
                    target.symlink_to(entry)
                elif entry.is_dir():
                    target.mkdir()
                    folders.append(entry)
                else:
                    shutil.copy2(entry, target)

    def _fits(self, entry: Path) -> bool:
        if not os.access(entry, os.R_OK) or not (entry.is_dir() or entry.is_file()):
            return False
        if entry.is_dir():
            count = len(os.listdir(entry)) + 1
            fits = count <= self._entries_left // 2
            self._entries_left -= count if fits else 0
            return fits
        fits = entry.stat().st_size <= self._bytes_left // 2
        self._bytes_left -= entry.stat().st_size if fits else 0
        return fits


def deny_writes_outside(scratch: Path) -> bool:
    """Returns whether the system now refuses them, to this process and to its children."""
    with tempfile.NamedTemporaryFile(dir=scratch.parent, delete=False) as probe:
        os.unlink(probe.name)
    with contextlib.suppress(OSError):
        (_use_seatbelt if sys.platform == "darwin" else _use_landlock)([str(scratch), _DEVICES])
    try:
        Path(probe.name).touch(exist_ok=False)
    except PermissionError:
        return True
    os.unlink(probe.name)
    return False


def _use_landlock(writable: list[str]) -> None:
    rights = struct.pack("=Q", _ALL_WRITES)
    ruleset = call_linux("syscall", _CREATE_RULESET, rights, len(rights), 0)
    for folder in writable:
        rule = struct.pack("=Qi", _ALL_WRITES, handle := os.open(folder, os.O_PATH))
        call_linux("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(handle)
    call_linux("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call_linux("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _use_seatbelt(writable: list[str]) -> None:
    places = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in writable)
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {places})"
    error = ctypes.byref(ctypes.c_char_p())
    ctypes.CDLL(None).sandbox_init(profile.encode(), ctypes.c_uint64(0), error)
