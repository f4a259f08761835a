"""Gives `port` the graph of a Keras model's file."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py

from converters.implementations import legacy_folder, open_checkpoint
from converters.old_scripts import RecordOptions, command_for
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError


def with_its_graph(path: Path) -> StoredCheckpoint:
    """Has the Keras that wrote a model build it again, and returns its weights with that graph."""
    open_checkpoint(path)  # It refuses a file that is none of Keras's.
    with h5py.File(path) as file:
        config, version = file.attrs.get("model_config"), str(file.attrs.get("keras_version"))
    if config is None or '"Lambda"' in str(config):
        what = "has only weights" if config is None else "has code of its own in a Lambda layer"
        raise InputError(
            f"{path} {what}. Give `lockstep migrate` the script that builds the model."
        )
    folder = tempfile.TemporaryDirectory(prefix="lockstep-")
    # Lockstep's own files get today's TensorFlow.
    script = shutil.copy(legacy_folder() / "runtime" / "old_keras" / "thawing.py", folder.name)
    is_separate = "-tf" not in version and version.lstrip("b'").startswith(
        ("1.", "2.0", "2.1.", "2.2", "2.3")
    )
    words = [str(path), f"{folder.name}/model.ckpt", "keras" if is_separate else "tf.keras"]
    command = command_for(script, words, RecordOptions(python=3), False)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2][:300]
        raise InputError(
            f"Keras cannot build {path} from the file alone: {why} "
            "Give `lockstep migrate` the script that builds the model."
        )
    checkpoint = open_checkpoint(folder.name)
    checkpoint.graph_file = Path(f"{checkpoint.prefix}.meta")
    vars(checkpoint).update(prefix=path, _folder=folder)
    return checkpoint
