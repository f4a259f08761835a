"""Finding the image that a row of an attribute list names."""

import collections
import functools
import unicodedata
from pathlib import Path

from lockstep_common.errors import InputError, listing
from lockstep_common.images import is_image_name


class ImageFolder:
    """Letter case and suffix may differ: CelebA's lists say .jpg for its PNG edition too."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name the folder of images with --images.")
        self._folder = folder

    def find(self, name: str) -> Path:
        path = self._folder / name.replace("\\", "/")
        if path.is_file():
            return path
        similar = self._by_key.get(_key(path), [])
        if len(similar) > 1:
            raise InputError(f"{name} may be {listing(map(str, similar))}. Name one in the list.")
        if not similar:
            raise InputError(f"{self._folder} has no image {name}. Check --images and the list.")
        return similar[0]

    @functools.cached_property
    def _by_key(self) -> dict[str, list[Path]]:
        found = collections.defaultdict(list)
        for path in sorted(self._folder.rglob("*")):
            if is_image_name(path.name):
                found[_key(path)].append(path)
        return found


def _key(path: Path) -> str:
    stem = path.with_suffix("") if is_image_name(path.name) else path
    return unicodedata.normalize("NFC", str(stem)).casefold()
