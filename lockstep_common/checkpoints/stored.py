"""An open checkpoint of either kind, read one tensor at a time by TF1 name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lockstep_common.checkpoints import captures, names
from lockstep_common.checkpoints.locate import (
    STATE_FILE,
    checkpoint_files,
    find_checkpoint,
    reader_path,
)
from lockstep_common.checkpoints.record import read_record
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow, note_inputs
from lockstep_common.tensors import Array, TensorInfo


class StoredCheckpoint(Mapping[str, Array]):
    """`load` is `tf.train.load_checkpoint`, which each path passes in."""

    graph_file: Path | None = None
    """Its graph, where that does not lie beside it."""
    thaw: Callable[[Any], None] | None = None
    """For a frozen graph, turns the constants in its `MetaGraphDef` into variables."""
    packed_weights: Sequence[str] = ()
    """The weights of a frozen graph that are stored as bytes, and are not among its tensors."""

    def __init__(self, path: str | Path, load: Callable[[str], Any]) -> None:
        self.prefix = find_checkpoint(path)
        note_inputs(*checkpoint_files(self.prefix), self.prefix.parent / STATE_FILE)
        self.record = read_record(self.prefix)
        self.capture = captures.read_description(self.prefix.parent)
        self.reader_path = reader_path(self.prefix)
        try:
            self._reader = load(self.reader_path)
            shapes = self._reader.get_variable_to_shape_map()
            dtypes = self._reader.get_variable_to_dtype_map()
        except Exception as error:  # TensorFlow raises unrelated types for damaged files.
            check_readable_by_tensorflow(self.prefix)
            raise InputError(
                f"The index of {self.prefix} is damaged or cut off. Copy the checkpoint again."
            ) from error
        self.kind = "tf2" if names.OBJECT_GRAPH_KEY in shapes else "tf1"
        mapped = {name: key for key in shapes if (name := names.name_of_key(key))}
        self.has_tf1_names = self.kind == "tf1" or bool(mapped)
        self._keys = mapped or {key: key for key in shapes if key != names.OBJECT_GRAPH_KEY}
        self.layout = {
            name: TensorInfo(tuple(shapes[key]), dtypes[key].name)
            for name, key in sorted(self._keys.items())
        }

    def __getitem__(self, name: str) -> Array:
        key = self._keys[name]
        try:
            value = self._reader.get_tensor(key)
        except Exception as error:
            raise InputError(self._why_unreadable(name, error)) from error
        # NumPy's own string type would drop trailing zero bytes.
        return np.asarray(value, dtype=object if isinstance(value, bytes) else None)

    def __contains__(self, name: object) -> bool:
        return name in self.layout

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout)

    def __len__(self) -> int:
        return len(self.layout)

    def key_of(self, name: str) -> str:
        """Returns the key under which the files hold this tensor."""
        return self._keys[name]

    def has_untouched_statistics(self) -> bool:
        """Returns whether every batch norm still holds its initial mean 0 and variance 1."""
        statistics = [name for name in self if role_of(name) is Role.STATISTIC]
        return bool(statistics) and all(
            np.all(self[name] == (1 if name.endswith("variance") else 0)) for name in statistics
        )

    def _why_unreadable(self, name: str, error: Exception) -> str:
        if type(error).__name__ == "UnimplementedError":
            return f"{self.prefix}: {name} is stored in a form that cannot be read ({error})."
        data = [str(file) for file in checkpoint_files(self.prefix) if ".data-" in file.name]
        is_v1 = self.prefix.is_file() or self.reader_path != str(self.prefix)
        if type(error).__name__ == "NotFoundError" or not (data or is_v1):
            return f"A .data file of {self.prefix} is missing. Copy all the checkpoint's files."
        return (
            f"{', '.join(data) or self.prefix} is truncated or damaged: {name} cannot be read. "
            "Copy the checkpoint again."
        )


Opener = Callable[[str | Path], StoredCheckpoint]
