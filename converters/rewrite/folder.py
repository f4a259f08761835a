"""The files of the old project, and those that its new folder gets beside the rewritten ones."""

import dataclasses
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from converters.implementations import legacy_runtime
from converters.rewrite.source import Source
from lockstep_common.errors import InputError
from lockstep_common.formats.python2 import modernised
from lockstep_common.surveys import Survey

_LARGEST_FILE, _MOST_BYTES, _MOST_FILES = 2**20, 2**26, 2000
_NOT_THE_AUTHORS = ("__pycache__", ".gitignore", ".DS_Store", ".ipynb_checkpoints")
_OF_OTHER_FOLDERS = ("pyvenv.cfg", "conda-meta", ".generated.json")
_WRITTEN_BY_HAND = re.compile(
    r".*\.(py|ipynb|md|rst|sh|json|ya?ml|cfg|toml|ini)|(readme|licen[cs]e|makefile|requirements).*",
    re.I,
)


@dataclasses.dataclass
class OldProject:
    root: Path
    sources: list[Source]
    copied: list[str]
    """The small files that are no Python."""
    left: list[str]
    """The files that are too large or too many to copy, hidden ones, links to folders, and what
    lies beside the folders that hold the program."""

    def samples(self) -> list[str]:
        """Returns the copied files that may hold the user's data."""
        return [name for name in self.copied if not _WRITTEN_BY_HAND.fullmatch(Path(name).name)]

    def copy_to(self, folder: Path) -> None:
        for name in self.copied:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.root / name, folder / name)


def root_of(commands: Sequence[tuple[list[str], bool]]) -> Path:
    """Returns the folder that OUT stands for: this one, or that of scripts which lie outside it."""
    here = Path.cwd()
    folders = [
        here if is_module else Path(words[0]).resolve().parent for words, is_module in commands
    ]
    return (
        here if all(here in (f, *f.parents) for f in folders) else Path(os.path.commonpath(folders))
    )


def read_project(root: Path, survey: Survey, output: Path) -> OldProject:
    """Reads the files that ran, and all else in the top folders that these lie in.

    A program that spans several folders of this one is taken to fill it.
    """
    if outside := [
        file for file in survey.sources if root not in Path(os.path.abspath(file)).parents
    ]:
        raise InputError(
            f"The program imports {outside[0]}, which lies outside {root}. "
            "Start `migrate` in a folder that holds both."
        )
    tops = {Path(file).relative_to(root).parts[:-1][:1] for file in survey.sources}
    is_whole = () in tops or (len(tops) > 1 and root == Path.cwd())
    folders = [root] if is_whole else [root.joinpath(*top) for top in sorted(tops)]
    beside = [] if is_whole else sorted(set(root.iterdir()) - {*folders, output.resolve()})
    project = OldProject(
        root,
        [Source(file, _name(Path(file), root), text) for file, text in survey.sources.items()],
        [],
        [entry.name for entry in beside if entry.name not in _NOT_THE_AUTHORS],
    )
    room = _MOST_BYTES
    for file in (file for folder in folders for file in _files_in(folder, output.resolve())):
        name = _name(file, root)
        if str(file) in survey.sources:
            continue
        if _is_closed(file) or not file.is_file():
            project.left.append(name)
            continue
        size = file.stat().st_size
        if file.suffix == ".py" and (source := _read_source(file, name, survey.is_python_2)):
            project.sources.append(source)
        elif (_WRITTEN_BY_HAND.fullmatch(file.name) and size <= 16 * _LARGEST_FILE) or (
            size <= min(_LARGEST_FILE, room) and len(project.copied) < _MOST_FILES
        ):
            project.copied.append(file.relative_to(root).as_posix())
            room -= size
        else:
            project.left.append(name)
    return project


def _name(file: Path, root: Path) -> str:
    """A notebook becomes a script."""
    return (
        re.sub(r"\.ipynb$", ".py", file.relative_to(root).as_posix())
        if file.suffix == ".ipynb" and file.is_file()
        else file.relative_to(root).as_posix()
    )


def _files_in(folder: Path, output: Path) -> Iterator[Path]:
    pending = [folder]
    for own in pending:
        for entry in sorted(own.iterdir()):
            if entry.name in _NOT_THE_AUTHORS or entry.resolve() == output:
                continue
            if not entry.is_dir() or entry.is_symlink() or _is_closed(entry):
                yield entry
            elif not any((entry / mark).exists() for mark in _OF_OTHER_FOLDERS):
                pending.append(entry)


def _is_closed(entry: Path) -> bool:
    """A hidden file may hold secrets, so it is named but not copied."""
    return entry.name.startswith(".") or not os.access(entry, os.R_OK)


def _read_source(file: Path, name: str, is_python_2: bool) -> Source | None:
    """Returns None for a file that is no valid Python, which is then copied as it is."""
    for is_old in dict.fromkeys([is_python_2, True]):
        try:
            text = legacy_runtime("sources").read_text(file)
            return Source(str(file), name, modernised(text, name) if is_old else text)
        except (SyntaxError, UnicodeError, ValueError):
            continue
    return None
