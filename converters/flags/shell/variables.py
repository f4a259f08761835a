"""What a script's variables hold at a command, where its text alone settles that."""

import collections
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from converters.flags.shell import words
from converters.flags.shell.scanner import ASSIGNMENT, Block, Command, Word
from converters.flags.shell.words import Part, Quoting

_DECLARERS = ("export", "local", "readonly", "declare", "typeset")
_OTHER_SETTERS = ("read", "unset", "mapfile", "readarray")


class _Assignment(NamedTuple):
    position: int
    blocks: tuple[Block, ...]
    value: str | tuple[str, ...] | None
    """Text, an array's elements, or None where only running the script would tell."""


class Variables:
    def __init__(self, commands: Iterable[Command]) -> None:
        self._assignments: dict[str, list[_Assignment]] = collections.defaultdict(list)
        for command in commands:
            for name, word, value in _assigned_by(command):
                self._assignments[name].append(_Assignment(word.end, command.blocks, value))

    def may_hold_flags(self, word: str) -> bool:
        """Returns whether this is `$@`, or a variable that the script sets to flags somewhere."""
        part = words.sole_expansion(word)
        if part is None or not words.may_split(word):
            return False
        if re.match(r"\$\{?[@*]|\$\{\w+:?[-+][\"']?--?[A-Za-z]", part.source):
            return True
        return any(
            re.search(r"(^|\s)--?[A-Za-z]", value if isinstance(value, str) else " ".join(value))
            for _, _, value in self._assignments.get(words.variable_name(part.source) or "", [])
            if value
        )

    def words_of(self, word: str, position: int, blocks: tuple[Block, ...]) -> list[str] | None:
        """Returns the words that a lone variable stands for at this place, if that is certain."""
        part = words.sole_expansion(word)
        name = part and words.variable_name(part.source)
        assignment = self._in_force(name, position, blocks) if name else None
        if part is None or assignment is None or assignment.value is None:
            return None
        value = assignment.value
        if isinstance(value, tuple):
            if not part.source.endswith("[@]}"):
                return None
            found = list(value)
        else:
            found = [value] if part.quoting is Quoting.QUOTED else _split(value)
        resolved: list[str] = []
        for inner in found:
            if self.may_hold_flags(inner) or self._is_own(inner, name):
                nested = self.words_of(inner, assignment.position - 1, assignment.blocks)
            else:
                nested = [inner] if self._is_settled(inner, assignment.position) else None
            if nested is None:
                return None
            resolved += nested
        return resolved

    def _in_force(self, name: str, position: int, blocks: tuple[Block, ...]) -> _Assignment | None:
        assignments = self._assignments.get(name, [])
        earlier = [found for found in assignments if found.position <= position]
        if not earlier or blocks[: len(earlier[-1].blocks)] != earlier[-1].blocks:
            return None
        latest = earlier[-1]
        # A loop or a function that began after it may bring a later assignment first.
        if len(blocks) > len(latest.blocks) and any(
            found.position > position + 1 for found in assignments
        ):
            return None
        in_other_functions = any(
            block.opener == "{" and block not in blocks
            for found in assignments
            for block in found.blocks
        )
        return None if in_other_functions else latest

    def _is_own(self, word: str, name: str | None) -> bool:
        part = words.sole_expansion(word)
        return part is not None and words.variable_name(part.source) == name

    def _is_settled(self, word: str, position: int) -> bool:
        """Returns whether the word's expansions give the same at any later place in the script."""
        for quoting, source in words.parts(word):
            if quoting in (Quoting.BARE, Quoting.QUOTED):
                name = words.variable_name(source)
                assignments = self._assignments.get(name or "", [])
                if name in (None, "RANDOM", "PWD") or any(
                    found.position >= position for found in assignments
                ):
                    return False
        return True


def _assigned_by(command: Command) -> Iterator[tuple[str, Word, str | tuple[str, ...] | None]]:
    first, *others = command.words
    if first.text in ("for", "select", *_OTHER_SETTERS):
        targets = others if first.text in _OTHER_SETTERS else others[:1]
        yield from ((word.text, word, None) for word in targets)
        return
    candidates = others if first.text in _DECLARERS else command.words
    matches = [(word, ASSIGNMENT.match(word.text)) for word in candidates]
    if first.text not in _DECLARERS and not all(match for _, match in matches):
        return  # `NAME=value command` sets it for that command alone.
    for word, match in matches:
        if match is None:
            continue
        name, appends, text = match[1], bool(match[2]), word.text[match.end() :]
        if word.elements is not None:
            earlier = [words.expansion(f"${{{name}[@]}}", Quoting.QUOTED)] * appends
            yield name, word, (*earlier, *word.elements)
        else:
            yield name, word, words.expansion(f"${{{name}}}", Quoting.QUOTED) * appends + text


def _split(value: str) -> list[str]:
    """Splits an unquoted variable as the shell does, so that its wildcards take effect."""
    return [
        "".join(_unquoted(part, field.startswith("-")) for part in words.parts(field))
        for field in re.findall(r"[^ \t\n]+", value)
    ]


def _unquoted(part: Part, is_flag: bool) -> str:
    if part.quoting is Quoting.LITERAL:
        if is_flag:
            return part.source
        return re.sub(r"[*?]", lambda mark: words.expansion(mark[0], Quoting.PATTERN), part.source)
    quoting = Quoting.BARE if part.quoting is Quoting.QUOTED else part.quoting
    return words.expansion(part.source, quoting)
