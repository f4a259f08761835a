"""Takes a port's checkpoint back to the names and shapes that the old script restores."""

import collections
import dataclasses
from pathlib import Path

import numpy as np

from converters.checkpoints.copying import CopyResult
from converters.checkpoints.destination import destination_prefix, publish_tf1
from converters.generate.port_file import CAPTURE, CHECKPOINTS, FILE, LEFT_BEHIND, read_names
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.roles import role_of
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError, listing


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
    publish_tf1(prefix, Path(destination), tensors, step, saved.prefix)
    roles = collections.Counter(role_of(name).value for name in tensors)
    origin = names.counter or "the old checkpoint's name had none"
    return CopyResult(saved.prefix, prefix, "tf1", step, origin, dict(roles))


def is_migrated_program(folder: Path) -> bool:
    return (folder / "ported" / "faithful").is_dir()


def return_program(folder: Path, destination: str | Path, options: ReturnOptions) -> CopyResult:
    """Takes the newest checkpoint that a migrated program has in its folder, or its start."""
    if options.to != "tf1":
        raise InputError(f"{folder} is migrated, and so already TF2. Did you mean --to=tf1?")
    ours = (folder / CAPTURE, folder / "ported")
    written = (folder / "ported" / "__init__.py").stat().st_mtime
    found = [
        file
        for file in folder.rglob("*.index")
        if not set(ours) & set(file.parents) and file.stat().st_mtime > written
    ]
    newest = max(found, key=lambda file: file.stat().st_mtime, default=folder / CAPTURE)
    saved = open_checkpoint(newest)
    tensors = {name: np.array(saved[name]) for name in saved}
    prefix = destination_prefix(Path(destination), saved.prefix, options.force)
    step = int(tensors["global_step"]) if "global_step" in tensors else None
    publish_tf1(prefix, Path(destination), tensors, step, saved.prefix)
    roles = collections.Counter(role_of(name).value for name in tensors)
    return CopyResult(
        saved.prefix, prefix, "tf1", step, "global_step" if step else "none is stored", dict(roles)
    )
