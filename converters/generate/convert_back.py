"""Takes a port's checkpoint back to the names and shapes that the old script restores."""

import collections
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from converters.checkpoints.copying import CopyResult
from converters.checkpoints.destination import destination_prefix, publish_tf1
from converters.generate.port_file import CAPTURE, CHECKPOINTS, FILE, LEFT_BEHIND, read_names
from converters.implementations import open_checkpoint
from lockstep_common import console
from lockstep_common.checkpoints.locate import find_checkpoint
from lockstep_common.checkpoints.roles import role_of
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError, listing

_DEEPEST = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReturnOptions(Options):
    to: str = flag("", "Must be tf1.")
    force: bool = flag(False, "Replace what is at the destination.")


def return_port(
    folder: Path, source: str | Path, destination: str | Path, options: ReturnOptions
) -> CopyResult:
    if options.to != "tf1":
        raise InputError(f"{folder} is a port, and so already TF2. Did you mean --to=tf1?")
    names = read_names(folder)
    saved = open_checkpoint(folder / CHECKPOINTS if Path(source) == folder else source)

    from converters.graphs.stateful import slice_of

    if missing := [v.attribute for v in names.variables.values() if v.key not in saved]:
        raise InputError(
            f"{saved.prefix} has nothing for {listing(missing)}. If you renamed attributes, "
            f"correct their keys in {folder / FILE}."
        )
    left = open_checkpoint(folder / LEFT_BEHIND) if names.left_behind else {}
    tensors = {name: np.array(left[name]) for name in names.left_behind}
    for variable in (variable for variable in names.variables.values() if variable.stored_as):
        if np.size(value := saved[variable.key]) != np.prod(variable.shape):
            raise InputError(
                f"{variable.attribute} has shape {list(np.shape(value))}, where TF1 has "
                f"{variable.shape}. Only a model of the old sizes can go back."
            )
        whole = [int(size) for size in variable.slice_spec.split()[:-1]] or variable.shape
        empty = np.empty(whole, np.asarray(value).dtype)
        part = slice_of(variable.slice_spec)
        tensors.setdefault(variable.stored_as, empty)[part] = np.reshape(value, variable.shape)
    step = int(saved[names.variables[names.counter].key].item()) if names.counter else None
    name = Path(names.checkpoint).name + ("" if step is None else f"-{step}")
    prefix = destination_prefix(Path(destination), folder / name, options.force)
    origin = names.counter or "the old checkpoint's name had none"
    return _publish(saved.prefix, prefix, Path(destination), tensors, step, origin)


def _publish(
    source: Path, prefix: Path, destination: Path, tensors: dict[str, Any], step: Any, origin: str
) -> CopyResult:
    publish_tf1(prefix, destination, tensors, step, source)
    roles = collections.Counter(role_of(name).value for name in tensors)
    return CopyResult(source, prefix, "tf1", step, origin, dict(roles))


def is_migrated_program(folder: Path) -> bool:
    return (folder / "ported" / "faithful").is_dir()


def newest_checkpoint(folder: Path, others: tuple[str, ...] = ()) -> Path:
    """Returns what a migrated program saved last, in its folder or below the current one.

    `others` are further suffixes of files with weights.
    """
    ours = {(folder / name).resolve() for name in (CAPTURE, "ported")}
    written = (folder / "ported" / "__init__.py").stat().st_mtime
    nearby = (file for depth in range(_DEEPEST) for file in Path().glob("*/" * depth + "*.*"))
    found = [
        file
        for file in (*folder.rglob("*.*"), *nearby)
        if file.name.endswith((".index", *others)) and file.is_file()
        if ours.isdisjoint(file.resolve().parents) and file.stat().st_mtime > written
        if not file.name.endswith(".index") or _is_of_a_program(file)
    ]
    if found:
        newest = max(found, key=lambda file: file.stat().st_mtime)
        return Path(str(newest).removesuffix(".index"))  # A prefix may be a folder's own path.
    console.warn(
        f"The program has saved nothing in {folder} or in this folder, so these are the weights "
        "that its recording started from. If it saved elsewhere, name that checkpoint."
    )
    return find_checkpoint(folder / CAPTURE)


def _is_of_a_program(index: Path) -> bool:
    return b"tf1/" in index.read_bytes() and index.stem != "variables"


def return_program(folder: Path, destination: str | Path, options: ReturnOptions) -> CopyResult:
    if options.to != "tf1":
        raise InputError(f"{folder} is migrated, and so already TF2. Did you mean --to=tf1?")
    saved = open_checkpoint(newest_checkpoint(folder))
    tensors = {name: np.array(saved[name]) for name in saved}
    prefix = destination_prefix(Path(destination), saved.prefix, options.force)
    step = int(tensors["global_step"]) if "global_step" in tensors else None
    origin = "none is stored" if step is None else "global_step"
    return _publish(saved.prefix, prefix, Path(destination), tensors, step, origin)
