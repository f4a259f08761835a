"""Tells images by their names and finds them in a folder, without an imaging library."""

import collections
import functools
import os
import unicodedata
from pathlib import Path

from lockstep_common.errors import InputError, listing

# HEIC cannot be read, but such a photograph should be named and not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic"),
)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


_LISTINGS_KEPT = 16


class ImageFolder:
    """A name may differ from the file's in its slashes, letter case and encoding of accents.

    With `any_suffix` in that too: CelebA's lists say .jpg for its PNG edition.
    """

    def __init__(self, folder: Path, any_suffix: bool = False) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name the folder of images with --images.")
        self._folder, self._any_suffix = folder, any_suffix
        self._entries = functools.lru_cache(_LISTINGS_KEPT)(self._list)

    def find(self, name: str) -> Path:
        named = Path(name.replace("\\", "/"))
        if os.path.isfile(self._folder / named):
            return self._folder / named
        path = self._folder
        for part in named.parts:
            similar = [part]
            if not os.path.exists(path / part):
                similar = self._entries(path).get(name_key(part, self._any_suffix), [])
            if not similar:
                raise InputError(
                    f"{self._folder} has no image {name}. Check --images and the list."
                )
            if len(similar) > 1:
                raise InputError(f"{name} may be {listing(similar)} in {path}. Name one exactly.")
            path /= similar[0]
        return path

    def _list(self, folder: Path) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
            found[name_key(name, self._any_suffix)].append(name)
        return found


def name_key(name: str, any_suffix: bool) -> str:
    """Normalises a file name's slashes, letter case and accents."""
    # Under an ASCII locale, a listing gives the bytes of other letters as surrogates.
    name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    key = unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()
    return f"{key.rpartition('.')[0]}.*" if any_suffix and is_image_name(key) else key
