"""Keeps `--force` from costing a file that Lockstep did not write, or that was edited since."""

import dataclasses
import glob
import hashlib
import itertools
import shutil
from pathlib import Path

from converters.generate.port_file import CAPTURE, FILE
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import refuse_inputs
from lockstep_common.formats.versioned import read_as, write_versioned

MANIFEST, BACKUPS = ".generated.json", "replaced"
_VERSION = 1
_USUAL_FILES = ("model.py", "train.py", "README.md", "test_parity.py", "report.html", "ruff.toml")


@dataclasses.dataclass
class _Manifest:
    sha256: dict[str, str]
    """Of each file as it was written."""


def check_replaceable(folder: Path, names: tuple[str, ...] = _USUAL_FILES) -> None:
    """Raises if a port would replace an input, or any file in a folder that holds no port."""
    refuse_inputs(*(folder / name for name in names))
    own = [name for name in names if (folder / name).is_file() and Path(name).parts[0] != CAPTURE]
    if own and not (folder / FILE).exists() and not (folder / MANIFEST).exists():
        raise InputError(
            f"{folder} holds no port, so {listing(own)} there is yours, and would be lost. "
            "Choose another folder."
        )


def unedited_files(folder: Path) -> list[str]:
    """Returns a pattern for each file that is as the last port wrote it."""
    written = _written_in(folder)
    return [glob.escape(name) for name in written if _digest(folder / name) == written[name]]


def prepare_to_replace(folder: Path, staged: Path) -> None:
    """Adds the manifest to the staged files, and a copy of each edited file that they replace."""
    files = (file for file in sorted(staged.rglob("*")) if file.is_file())
    new = {file.relative_to(staged).as_posix(): _digest(file) for file in files}
    check_replaceable(folder, tuple(new))
    written = _written_in(folder)
    edited = [
        name for name in new if _digest(folder / name) not in ("", new[name], written.get(name))
    ]
    numbers = (
        number for number in itertools.count(1) if not (folder / BACKUPS / str(number)).exists()
    )
    backup = Path(BACKUPS, str(next(numbers)))
    for name in edited:
        (staged / backup / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, staged / backup / name)
    if edited:
        (staged / backup / ".gitignore").write_text("*\n")  # It may hold samples of the data.
        console.warn(f"{listing(edited)} may hold your edits, and is kept in {folder / backup}.")
    write_versioned(staged / MANIFEST, _VERSION, dataclasses.asdict(_Manifest(new)))


def _written_in(folder: Path) -> dict[str, str]:
    if not (folder / MANIFEST).is_file():
        return {}
    written = read_as(_Manifest, folder / MANIFEST, _VERSION, is_input=False).sha256
    inside = (name for name in written if ".." not in Path(name).parts and not Path(name).anchor)
    return {name: written[name] for name in inside}


def _digest(file: Path) -> str:
    """Returns nothing for a file that is not there."""
    if not file.is_file():
        return ""
    digest = hashlib.sha256()
    with open(file, "rb") as content:
        while block := content.read(2**24):
            digest.update(block)
    return digest.hexdigest()
