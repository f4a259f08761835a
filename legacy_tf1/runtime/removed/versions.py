"""`distutils.version`, with which old code asks which TensorFlow it has."""

import functools
import re


@functools.total_ordering
class LooseVersion:
    def __init__(self, vstring: str) -> None:
        self.vstring = vstring
        parts = re.findall(r"\d+|[a-z]+", vstring)
        self.version = [int(part) if part.isdigit() else part for part in parts]

    def __eq__(self, other: object) -> bool:
        return self.version == type(self)(str(other)).version

    def __lt__(self, other: object) -> bool:
        return self.version < type(self)(str(other)).version

    def __str__(self) -> str:
        return self.vstring


class StrictVersion(LooseVersion):
    """Takes 1.2 for 1.2.0."""

    def __init__(self, vstring: str) -> None:
        super().__init__(vstring)
        self.version += [0] * (3 - len(self.version))
