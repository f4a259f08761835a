"""Converts anyone's checkpoint without a model, under the names that it has."""

import collections
import dataclasses
from pathlib import Path

from converters.checkpoints import archives
from converters.checkpoints.catalog import read_catalog
from converters.checkpoints.destination import destination_prefix, publish_copy, refuse_same_kind
from converters.checkpoints.optimizer_states import optimizer_states
from converters.checkpoints.step import record_of, recover_step
from converters.graphs.saved import graph_if_any
from converters.implementations import IMPLEMENTATIONS, open_checkpoint
from lockstep_common import console
from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import check_output_file, guarded


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopyOptions(Options):
    to: str = flag("tf2", "The kind to write.", choices=IMPLEMENTATIONS)
    ema: bool = flag(False, "Take the averaged shadows in place of the weights.")
    step: int | None = flag(None, "Batches trained so far, where the guess is wrong.", minimum=0)
    force: bool = flag(False, "Write although the destination holds a checkpoint.")


@dataclasses.dataclass(frozen=True)
class CopyResult:
    source: Path
    destination: Path
    kind: str
    """`tf1`, `tf2`, `npz` or `h5`."""
    step: int | None
    step_source: str
    tensors: dict[str, int]
    """How many there are of each role."""


def is_archive(destination: str | Path) -> bool:
    return Path(destination).suffix.lower() in archives.SUFFIXES


@guarded()
def copy_checkpoint(
    source: str | Path, destination: str | Path, options: CopyOptions | None = None
) -> CopyResult:
    """Carries every tensor over bit for bit, or raises `InputError` and writes nothing."""
    options, destination = options or CopyOptions(), Path(destination)
    if destination.name.endswith(".weights.h5"):
        raise InputError(
            f"{destination} would be a Keras weights file, whose layout depends on the model. "
            "Pass --model=FILE.py:FACTORY, or choose a name without `.weights`."
        )
    checkpoint = open_checkpoint(source)
    if not checkpoint:
        raise InputError(f"{checkpoint.prefix} holds no tensors. Check the path.")
    catalog = read_catalog(checkpoint, graph_if_any(checkpoint))
    step = recover_step(catalog, optimizer_states(catalog))
    step = step if options.step is None else (options.step, "given")
    shadows = catalog.averaged() if options.ema else {}
    sources = {path_of_key(name): shadows.get(name, name) for name in checkpoint}
    if is_archive(destination):
        if options.is_given("to"):
            raise InputError(f"{destination} is no checkpoint, so --to does not apply. Drop it.")
        check_output_file(destination, force=options.force)
        sources = _arrays_among(sources, checkpoint)
        archives.write_archive(destination, checkpoint, sources)
        written, kind = destination, "npz" if destination.suffix.lower() == ".npz" else "h5"
    else:
        written = destination_prefix(destination, checkpoint.prefix, options.force)
        kind = options.to
        if not options.ema and options.step is None:
            refuse_same_kind(checkpoint, kind)
        publish_copy(written, destination, checkpoint, sources, record_of(catalog, kind, step))
    kept = (name for name in checkpoint if path_of_key(name) in sources)
    roles = collections.Counter(catalog.roles[name].value for name in kept)
    return CopyResult(checkpoint.prefix, written, kind, *step, dict(roles))


def _arrays_among(sources: dict[str, str], checkpoint: StoredCheckpoint) -> dict[str, str]:
    opaque = [n for n, source in sources.items() if checkpoint.layout[source].dtype == "variant"]
    if opaque:
        console.warn(f"{listing(opaque)}: an iterator's state is no array, and is left out.")
    return {name: source for name, source in sources.items() if name not in opaque}
