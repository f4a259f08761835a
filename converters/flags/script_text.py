"""A script's text with plain line ends, and its bytes again with only some spans replaced."""

import bisect
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lockstep_common.errors import InputError


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class ScriptText:
    def __init__(self, path: Path) -> None:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        self.encoding = json.detect_encoding(content)
        not_text = InputError(f"{path} is not text. Check the path, or save the file as UTF-8.")
        try:
            # Bytes of another encoding pass through as they are.
            self._stored = content.decode(self.encoding, "surrogateescape")
        except UnicodeDecodeError:
            raise not_text from None
        if "\0" in self._stored:
            raise not_text
        self._line_end = re.compile(r"\r\n|\n" if "\n" in self._stored else r"\r")
        self.text = self._line_end.sub("\n", self._stored)
        returns = [match.start() for match in re.finditer("\r\n", self._stored)]
        self._returns = [place - earlier for earlier, place in enumerate(returns)]

    @property
    def has_carriage_returns(self) -> bool:
        return self.text != self._stored

    def edited(self, edits: Iterable[Edit]) -> str:
        """Applies the edits to the stored text. They go by places in `text`, and keep line ends."""
        pieces, position = [], 0
        for edit in edits:
            start, end = (place + bisect.bisect_left(self._returns, place) for place in edit[:2])
            line_end = self._line_end.search(self._stored, start)
            replacement = edit.replacement.replace("\n", line_end[0] if line_end else "\n")
            pieces += [self._stored[position:start], replacement]
            position = end
        return "".join([*pieces, self._stored[position:]])

    def encoded(self, text: str) -> bytes:
        return text.encode(self.encoding, "surrogateescape")
