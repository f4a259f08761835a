"""Gives this process a copy-on-write view of every file system, in a mount namespace of its own."""

import contextlib
import itertools
import os
import shutil
from pathlib import Path

from legacy_tf1.runtime.containment.system_calls import call_linux

_NEW_MOUNT_NAMESPACE, _NEW_USER_NAMESPACE = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which a remount must repeat.
_KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
_LARGEST_COPIED_FILE = 2**24


def enter(scratch: Path, outlet: Path) -> None:
    """Switches to the view, in which `scratch` shows the real folder `outlet`."""
    here, is_privileged = Path.cwd(), _unshare()
    _mount("none", Path("/"), "", _RECURSIVE | _PRIVATE)
    view = _View(scratch, is_privileged, here)
    view.mirror(Path("/"))
    if Path("/dev/shm").is_dir():
        view.mirror(Path("/dev/shm").resolve())
    _mount(str(outlet), view.path_to(scratch), "", _BIND)
    os.listdir(view.path_to(here))  # Anything that can fail must do so before the last step.
    os.chroot(view.root)
    os.chdir(here)


def _unshare() -> bool:
    """Leaves the machine's mounts. Returns whether that needed no user namespace."""
    with contextlib.suppress(PermissionError):
        call_linux("unshare", _NEW_MOUNT_NAMESPACE)
        return True
    user, group = os.geteuid(), os.getegid()
    call_linux("unshare", _NEW_USER_NAMESPACE | _NEW_MOUNT_NAMESPACE)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return False


class _View:
    def __init__(self, scratch: Path, is_privileged: bool, here: Path) -> None:
        self._boundaries = _mount_points()
        if not is_privileged:
            # The kernel cannot copy another user's folder, not even as the parent of a new file.
            self._boundaries.add(_highest_own_folder(here))
        self._options = "redirect_dir=on" if is_privileged else "userxattr"
        self._numbers, self._layers = itertools.count(), scratch / "layers"
        self._layers.mkdir()
        self.root = self._layers / "root"
        if not self._can_hold_layers():  # As when it lies on NFS, or on an overlay.
            _mount("tmpfs", self._layers, "tmpfs", 0)
            if not self._can_hold_layers():
                raise OSError("This kernel mounts no overlay.")
        self.root.mkdir()

    def path_to(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def mirror(self, path: Path) -> None:
        """Makes a folder or a mounted file, and all below it, appear in the view."""
        target = self.path_to(path)
        below = sorted(point for point in self._boundaries if path in point.parents)
        if path in _KERNEL_FOLDERS:
            _mount(str(path), target, "", _BIND | _RECURSIVE)
        elif not os.access(path, os.X_OK if os.path.isdir(path) else os.R_OK):
            return
        elif path.is_dir() and self._overlay(path, target):
            for point in below:
                if not any(other in point.parents for other in below):
                    self.mirror(point)
        elif below:  # Without privileges, the kernel overlays no folder that has mounts in it.
            for entry in path.iterdir() if os.access(path, os.R_OK) else ():
                self._mirror_entry(entry)
        else:
            _mount(str(path), target, "", _BIND)
            flags = os.statvfs(target).f_flag & _LOCKED_FLAGS
            _mount("none", target, "", _REMOUNT | _BIND | _READ_ONLY | flags)

    def _mirror_entry(self, entry: Path) -> None:
        target = self.path_to(entry)
        if entry.is_symlink():
            target.symlink_to(os.readlink(entry))
        elif os.path.isdir(entry):
            target.mkdir()
            self.mirror(entry)
        elif os.path.isfile(entry) and os.access(entry, os.R_OK):
            if entry.stat().st_size <= _LARGEST_COPIED_FILE:
                shutil.copy2(entry, target)
            else:
                target.touch()
                self.mirror(entry)

    def _overlay(self, lower: Path, target: Path) -> bool:
        """Returns whether the kernel agreed to the mount."""
        upper, work = self._new_folder(), self._new_folder()
        shutil.copymode(lower, upper)
        # Descriptors spare the paths any quoting.
        handles = [os.open(folder, os.O_PATH) for folder in (lower, upper, work)]
        layers = "lowerdir={},upperdir={},workdir={}".format(
            *(f"/proc/self/fd/{handle}" for handle in handles)
        )
        try:
            _mount("overlay", target, "overlay", 0, f"{layers},{self._options}")
        except OSError:
            return False
        finally:
            for handle in handles:
                os.close(handle)
        return not os.statvfs(target).f_flag & os.ST_RDONLY

    def _can_hold_layers(self) -> bool:
        return self._overlay(self._new_folder(), self._new_folder())

    def _new_folder(self) -> Path:
        (folder := self._layers / str(next(self._numbers))).mkdir()
        return folder


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, str(target), kind))
    call_linux("mount", *names, flags, options.encode())


def _mount_points() -> set[Path]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    # A space in a name is written as \040.
    names = (line.split()[4].decode("unicode_escape").encode("latin-1") for line in lines)
    return {Path(os.fsdecode(name)) for name in names}


def _highest_own_folder(folder: Path) -> Path:
    while folder.parent != folder and folder.parent.stat().st_uid == os.geteuid():
        folder = folder.parent
    return folder
