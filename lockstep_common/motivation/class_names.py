"""The file in which `prepare` states how many classes each head has, and a phrase for each."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lockstep_common.errors import InputError
from lockstep_common.motivation.settings import HEADS, Settings
from lockstep_common.versioned import read_versioned, write_versioned

FORMAT_VERSION = 1
FILE = "classes.json"


def write_class_names(folder: Path, names: Mapping[str, Sequence[str]]) -> None:
    """A class that no row has gets an empty name."""
    write_versioned(folder / FILE, FORMAT_VERSION, {"program": "motivation", "names": names})


def read_class_names(folder: Path) -> dict[str, list[str]]:
    """By head. The original's data have none."""
    path = folder / FILE
    if not path.exists():
        return {}
    names = read_versioned(path, FORMAT_VERSION).get("names")
    if not isinstance(names, dict) or not all(isinstance(names.get(h), list) for h in HEADS):
        raise InputError(f"{path} lacks a head's class names. Prepare the data again.")
    return {head: [str(name) for name in names[head]] for head in HEADS}


def with_class_counts(settings: Settings) -> Settings:
    folder = Path(settings.data_dir)
    counts = {f"{head}_classes": len(names) for head, names in read_class_names(folder).items()}
    return settings.adopt(counts, str(folder / FILE))
