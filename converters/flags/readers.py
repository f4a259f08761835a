"""How the old programs turned a flag's text into its value."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, ClassVar

from converters.flags.shell import words

TRUE_WORDS = frozenset({"true", "t", "1", "yes", "y", "on"})
FALSE_WORDS = frozenset({"false", "f", "0", "no", "n", "off", "none"})


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads text with a Python type, as argparse's `type=` does."""

    kind: Callable[[str], Any] = str
    wanted: str = "text"
    is_boolean: ClassVar[bool] = False

    def read(self, word: str) -> Any:
        """Raises `ValueError` where the old program refused the word."""
        return self.kind(word)

    def defer(self, word: str) -> Any:
        """Returns today's value for a word that the shell fills in."""
        return word

    def remark(self, word: str) -> str:
        """Returns what to tell the user about this word, if anything."""
        return ""


TEXT = Reader()
INTEGER = Reader(int, "a whole number")
NUMBER = Reader(float, "a number")
READERS = {str: TEXT, int: INTEGER, float: NUMBER}


@dataclasses.dataclass(frozen=True)
class Truthiness(Reader):
    """argparse's `type=bool`: any text but the empty one is true."""

    kind: Callable[[str], Any] = bool
    is_boolean: ClassVar[bool] = True

    def defer(self, word: str) -> str:
        test = words.quote(word)
        if words.may_split(word):
            test = f'"$(echo {test})"'
        return words.output_of(f"[ -n {test} ] && echo true || echo false")

    def remark(self, word: str) -> str:
        if word == "" or word.lower() in TRUE_WORDS:
            return ""
        return (
            "any text but the empty one meant true, `False` included, as with `type=bool`. That "
            "meaning is kept; write =false if false was intended"
        )


@dataclasses.dataclass(frozen=True)
class BooleanWords(Reader):
    """A boolean that is told by lists of words."""

    wanted: str = "true or false"
    true: frozenset[str] = TRUE_WORDS
    false: frozenset[str] = FALSE_WORDS
    otherwise: bool | None = None
    """What any other word meant. None: it was refused."""
    ignores_case: bool = True
    is_boolean: ClassVar[bool] = True

    def read(self, word: str) -> bool:
        folded = word.lower() if self.ignores_case else word
        if folded in self.true | self.false:
            return folded in self.true
        if self.otherwise is None:
            raise ValueError(word)
        return self.otherwise

    def remark(self, word: str) -> str:
        if words.is_deferred(word):
            return "the value must now be true, false, t, f, 1 or 0, in any case"
        value = self.read(word)
        if word.lower() in (TRUE_WORDS if value else FALSE_WORDS):
            return ""
        meant, other = ("true", "false") if value else ("false", "true")
        return (
            f"the flag took {word!r} as its value, and only {', '.join(sorted(self._listed))} "
            f"meant {other}. It stays {meant}; write ={other} if that was intended"
        )

    @property
    def _listed(self) -> frozenset[str]:
        return self.false if self.otherwise else self.true


TF13_BOOLEAN = BooleanWords(true=frozenset({"true", "t", "1"}), false=frozenset(), otherwise=False)


@dataclasses.dataclass(frozen=True)
class CommaList(Reader):
    """Text that the program itself split at commas."""

    def read(self, word: str) -> list[str]:
        return [item.strip() for item in word.split(",") if item.strip()]


@dataclasses.dataclass(frozen=True)
class BracketedNumbers(Reader):
    """`[0.1, 0.01]`, as one word or as the several that the shell makes of it."""

    wanted: str = "numbers, as in [0.001, 0.0005]"

    def read(self, word: str) -> list[float]:
        if word.count("[") != word.count("]") or not _items(word):
            raise ValueError(word)
        return [float(item) for item in _items(word)]

    def defer(self, word: str) -> Any:
        if "[" in word and not words.has_pattern(word) and len(_items(word)) > 1:
            return _items(word)
        listed = words.join(word.split())  # The brackets may be inside a variable.
        return words.output_of(f"set -- $(echo {listed} | tr '[],' '   '); IFS=,; printf %s \"$*\"")


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s\[\],]+", text)
