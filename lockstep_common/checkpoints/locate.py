"""Finds a checkpoint from its prefix, any one of its files, or its folder."""

import glob
import os
import re
from pathlib import Path

from google.protobuf import text_encoding

from lockstep_common.checkpoints.record import SUFFIX, readable_record
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import holding, refuse_url

STATE_FILE = "checkpoint"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_FILE_SUFFIX = re.compile(rf"(\.index|\.meta|\.data-\d+-of-\d+|{re.escape(SUFFIX)})$")
_V1_SHARD = re.compile(r"-(\d{5}|\?{5})-of-(\d{5})$")
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")  # Ends an .index and a V1-format checkpoint.
_HDF5_MAGIC = b"\x89HDF\r\n"


def frozen_graph_at(path: str | Path) -> Path | None:
    """Returns the file of a frozen graph, or of a SavedModel without variables."""
    path = Path(path).expanduser()
    if path.is_dir() and str(path) and not list_checkpoints(path):
        files = [f for f in sorted(path.iterdir()) if f.suffix in (".pb", ".pbtxt") and f.is_file()]
        path = next(
            (f for f in files if f.name in SAVED_MODEL_FILES), files[0] if len(files) == 1 else path
        )
    if path.suffix not in (".pb", ".pbtxt") or not path.is_file() or is_checkpoint(path):
        return None
    return None if path.name in SAVED_MODEL_FILES and any(path.parent.glob("variables/*")) else path


def is_hdf5(path: str | Path) -> bool:
    return Path(path).is_file() and holding(_HDF5_MAGIC)(Path(path))


def find_checkpoint(path: str | Path) -> Path:
    """Finds the prefix of the checkpoint that a prefix, a file or a folder stands for."""
    if not str(path):
        raise InputError(
            "No checkpoint was given. Name its prefix, one of its files or its folder."
        )
    path = Path(path).expanduser()
    refuse_url(path)
    if path.name in (STATE_FILE, *SAVED_MODEL_FILES) and path.is_file() and not is_checkpoint(path):
        path = path.parent
    if not path.is_dir():
        return _named_checkpoint(path)
    if latest := latest_checkpoint(path):
        return latest
    if _is_saved_model(path):
        if not (path / "variables").is_dir():
            raise InputError(f"The SavedModel {path} has no variables folder. Copy all of it.")
        return find_checkpoint(path / "variables")
    for file in sorted(path.glob("*.data-*-of-*")):
        _named_checkpoint(file)
    below = [str(f) for f in sorted(path.iterdir()) if list_checkpoints(f) or _is_saved_model(f)]
    hint = f"Did you mean {listing(below)}?" if below else "Name the folder with the .index file."
    raise InputError(f"{path} holds no checkpoint. {hint}")


def latest_checkpoint(folder: Path) -> Path | None:
    """Returns the checkpoint that the `checkpoint` file names, or else the one trained longest."""
    present = list_checkpoints(folder)
    named = _named_in_state_file(folder)
    return next((p for p in present if p.name == named), present[-1] if present else None)


def list_checkpoints(folder: Path) -> list[Path]:
    """Returns the prefixes in a folder, from the earliest in training to the latest."""
    if not folder.is_dir():
        return []
    marks = (
        f for f in folder.iterdir() if (f.suffix == ".index" and f.is_file()) or _is_v1_file(f)
    )
    return sorted({_prefix_of(file) for file in marks}, key=_progress)


def is_checkpoint(prefix: Path) -> bool:
    return _index_of(prefix).is_file() or bool(_v1_files(prefix))


def reader_path(prefix: Path) -> str:
    """Returns what TensorFlow opens: the prefix, or a pattern for the shards of the V1 format."""
    shards = [] if _index_of(prefix).is_file() or prefix.is_file() else _v1_files(prefix)
    if not shards:
        return str(prefix)
    count = shards[0].name[-5:]
    if len([shard for shard in shards if shard.name.endswith(count)]) != int(count):
        raise InputError(
            f"{prefix} has {int(count)} shards, of which only {listing(s.name for s in shards)} "
            "can be read. Copy all the checkpoint's files."
        )
    return f"{prefix}-?????-of-{count}"


def checkpoint_files(prefix: Path) -> list[Path]:
    """Lists a checkpoint's files, with the index last, because that file marks it as whole."""
    files = [f for f in prefix.parent.iterdir() if _prefix_of(f) == prefix and f.is_file()]
    return sorted(files, key=lambda file: (file == _index_of(prefix), file.name))


def _named_checkpoint(path: Path) -> Path:
    prefix = path if is_checkpoint(path) else _prefix_of(path)
    if "?" in path.name:
        prefix = prefix.with_name(_V1_SHARD.sub("", prefix.name))
    if is_checkpoint(prefix):
        return prefix
    if prefix.is_file():
        raise InputError(
            f"{prefix} is not a TensorFlow checkpoint, or it is cut off. "
            "Name a checkpoint's prefix, one of its files or its folder."
        )
    if prefix.parent.is_dir() and checkpoint_files(prefix):
        raise InputError(f"{_index_of(prefix)} is missing. Copy all the checkpoint's files.")
    others = [other.name for other in list_checkpoints(prefix.parent)]
    hint = f"That folder holds {listing(others)}." if others else "Check the path."
    raise InputError(f"There is no checkpoint at {path}. {hint}")


def _prefix_of(file: Path) -> Path:
    if _V1_SHARD.search(file.name) and _is_v1_file(file):  # Record files are named like this too.
        return file.parent / _V1_SHARD.sub("", file.name)
    return file.parent / _FILE_SUFFIX.sub("", file.name)


def _index_of(prefix: Path) -> Path:
    return Path(f"{prefix}.index")


def _is_saved_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in SAVED_MODEL_FILES)


def _v1_files(prefix: Path) -> list[Path]:
    if _is_v1_file(prefix):
        return [] if _V1_SHARD.search(prefix.name) else [prefix]
    shards = prefix.parent.glob(f"{glob.escape(prefix.name)}-?????-of-?????")
    return sorted(shard for shard in shards if _is_v1_file(shard))


def _is_v1_file(path: Path) -> bool:
    if not path.is_file() or _FILE_SUFFIX.search(path.name) or path.stat().st_size < 48:
        return False
    with open(path, "rb") as file:
        file.seek(-len(_TABLE_MAGIC), os.SEEK_END)
        return file.read() == _TABLE_MAGIC


def _named_in_state_file(folder: Path) -> str | None:
    """Reads the latest checkpoint's name from the `checkpoint` file.

    Only the base name counts, because a copied folder's file points at the old place.
    """
    if not (folder / STATE_FILE).is_file():
        return None
    text = (folder / STATE_FILE).read_text(encoding="utf-8-sig", errors="replace")
    match = re.search(r'^\s*model_checkpoint_path:\s*"(.*)"', text, re.MULTILINE)
    if not match:
        return None
    try:
        name = text_encoding.CUnescape(match[1]).decode(errors="replace")
    except ValueError:
        name = match[1]
    return _V1_SHARD.sub("", re.split(r"[/\\]", name)[-1])


def _progress(prefix: Path) -> tuple[int, bool, list[int], float]:
    """Returns a key that sorts checkpoints by how long they were trained.

    A recorded step decides; a name without a number, such as `model.ckpt`, is a final one.
    """
    record = readable_record(prefix)
    numbers = [int(number) for number in re.findall(r"\d+", prefix.name)]
    index = _index_of(prefix)
    written = (index if index.is_file() else _v1_files(prefix)[0]).stat().st_mtime
    return record.position.step if record else -1, not numbers, numbers[::-1], written


def has_foreign_state_file(folder: Path) -> bool:
    """Returns whether the name `checkpoint` is taken by something other than TensorFlow's file."""
    path = folder / STATE_FILE
    if not path.is_file():
        return path.exists()
    return path.stat().st_size > 0 and not holding(b"model_checkpoint_path")(path)
