"""Words of a command whose parts the shell may fill in later, and how to quote them.

A word is a `str`, so that argparse can read it. An expansion such as `$RATE` is embedded in it as
hex digits between two lone surrogates, which no file or command line can contain.
"""

import enum
import itertools
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_EMBEDDED = re.compile("\ud800(.)([0-9a-f]*)\ud801")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(\[[@*]\])?\}", re.ASCII)


class Quoting(enum.Enum):
    LITERAL = "l"
    QUOTED = "q"
    """An expansion inside double quotes."""
    BARE = "b"
    """An expansion outside them, which may become several words."""
    PATTERN = "p"
    """Part of a glob, a brace list or `~user`, which would not work after `--name=`."""


class Part(NamedTuple):
    quoting: Quoting
    source: str


def expansion(source: str, quoting: Quoting) -> str:
    return f"\ud800{quoting.value}{source.encode(errors='surrogatepass').hex()}\ud801"


def output_of(command: str) -> str:
    """Returns the word that stands for what a shell command prints."""
    return expansion(f"$({command})", Quoting.QUOTED)


def parts(word: str) -> Iterator[Part]:
    position = 0
    for match in _EMBEDDED.finditer(word):
        if match.start() > position:
            yield Part(Quoting.LITERAL, word[position : match.start()])
        yield Part(Quoting(match[1]), bytes.fromhex(match[2]).decode(errors="surrogatepass"))
        position = match.end()
    if position < len(word):
        yield Part(Quoting.LITERAL, word[position:])


def is_deferred(value: object) -> bool:
    """Returns whether a word, or any in a list, is known only when the script runs."""
    if isinstance(value, list | tuple):
        return any(map(is_deferred, value))
    return isinstance(value, str) and bool(_EMBEDDED.search(value))


def has_pattern(word: str) -> bool:
    return any(part.quoting is Quoting.PATTERN for part in parts(word))


def may_split(word: str) -> bool:
    """Returns whether the shell may turn this word into several."""
    return any(
        quoting in (Quoting.BARE, Quoting.PATTERN)
        or (quoting is Quoting.QUOTED and re.match(r"\$\{?(@|\w+\[@\])", source))
        for quoting, source in parts(word)
    )


def variable_name(source: str) -> str | None:
    """Returns the name in `$NAME`, `${NAME}` or `${NAME[@]}`."""
    match = _VARIABLE.fullmatch(source)
    return match and (match[1] or match[2])


def sole_expansion(word: str) -> Part | None:
    found = list(parts(word))
    return found[0] if len(found) == 1 and found[0].quoting is not Quoting.LITERAL else None


def shown(word: str) -> str:
    """Returns the word without quotes, for messages."""
    return "".join(part.source for part in parts(word))


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def quote(word: str) -> str:
    """Quotes one word for the shell. Its literal parts stay text, whatever they hold."""
    if named := re.fullmatch(r"([\w-]+=)(.+)", word, re.ASCII | re.DOTALL):
        return named[1] + quote(named[2])
    found = list(_braced(list(parts(word))))
    pieces = []
    for is_bare, group in itertools.groupby(
        found, lambda part: part.quoting in (Quoting.BARE, Quoting.PATTERN)
    ):
        run = list(group)
        if is_bare:
            pieces += [part.source for part in run]
        elif any(part.quoting is Quoting.QUOTED for part in run):
            pieces += ['"', *map(_within_double_quotes, run), '"']
        else:
            pieces.append(shlex.quote(run[0].source))
    return "".join(pieces) or "''"


def _braced(found: list[Part]) -> Iterator[Part]:
    """Rewrites `$A` as `${A}` where the text after it would lengthen its name."""
    for part, following in itertools.zip_longest(found, found[1:]):
        is_name = part.quoting is not Quoting.LITERAL and re.fullmatch(r"\$\w+", part.source)
        if is_name and following and re.match(r"\w", following.source):
            yield Part(part.quoting, f"${{{part.source[1:]}}}")
        else:
            yield part


def _within_double_quotes(part: Part) -> str:
    if part.quoting is Quoting.QUOTED:
        return part.source
    return re.sub(r'([$`"\\])', r"\\\1", part.source)
