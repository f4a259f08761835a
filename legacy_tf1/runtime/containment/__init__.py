"""Keeps a script, its libraries and its child processes from changing any file that exists.

The kernel does this, so it holds whatever writes. A process must be contained before it starts
threads, and so before it imports TensorFlow.
"""

import contextlib
import dataclasses
import os
from pathlib import Path

from legacy_tf1.runtime.containment import overlay, working_copy
from lockstep_common.errors import InputError


@dataclasses.dataclass(frozen=True)
class Contained:
    outlet: Path
    """Where this process sees the one real folder that it can write to."""
    root: Path
    """Where it sees its own version of `/`."""

    @property
    def is_a_copy(self) -> bool:
        return self.root != self.root.parent

    def path_to(self, file: str | Path) -> Path:
        return self.root.joinpath(*Path(file).parts[1:])

    def original_of(self, file: str | Path) -> Path:
        path = Path(os.path.abspath(file))  # An import through `..` leaves that in the name.
        return Path(path.anchor, path.relative_to(self.root)) if self.root in path.parents else path


def contain(scratch: Path, outlet: Path, project: Path, may_go_unguarded: bool) -> Contained:
    """Sends this process's writes to `scratch`, where it reads them back, or else denies them."""
    with contextlib.suppress(OSError):  # As in most containers, and on any system but Linux.
        overlay.enter(scratch, outlet)
        return Contained(scratch, Path("/"))
    contained = Contained(outlet, scratch / "copy")
    working_copy.enter(scratch, project, contained.path_to)
    if not working_copy.deny_writes_outside(scratch) and not may_go_unguarded:
        raise InputError(
            "This system has no way to keep the script from changing your files. Record it on "
            "Linux 6.2 or later, or where `unshare --user --mount` works. Or back up whatever it "
            "writes to, and pass --unguarded."
        )
    return contained
