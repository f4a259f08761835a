"""Finds the simple commands of an sh or bash script, with the place of each word.

This is not left to tree-sitter-bash, which joins the line after a three-stage pipeline to it and
misreads a comment in backquotes, and so would rewrite lines that it should leave alone.
"""

import dataclasses
import re
from typing import NamedTuple, NoReturn

from converters.flags.shell.words import Quoting, expansion, parts
from lockstep_common.errors import InputError

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.ASCII)

_BLANKS = re.compile(r"(?:[ \t\x1a]|\\\n)*")
_REDIRECTION = re.compile(r"(?:\d*|\{\w+\})(<<<|<<-?|[<>]&|>>|>\||<>|[<>](?!\())|&>>?")
_SEPARATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;&|\n]")
_PARAMETER = re.compile(r"\$(?:[A-Za-z_]\w*|[\d@*#?$!-])", re.ASCII)
_ANSI_QUOTED = re.compile(r"\$'(?:[^'\\]|\\.)*'", re.DOTALL)
_BRACKET_GLOB = re.compile(r"\[[^\s\]\[$`'\"\\;&|<>()]+\]")
_BRACES = re.compile(r"\{[^\s{}]*(?:,|\.\.)[^\s{}]*\}")
_TILDE = re.compile(r"~[\w.-]*(?:/|(?=[\s;&|)]|$))")
_COMMENT_IN_BACKQUOTES = re.compile(r"`\s*#[^`]*`(?=\s|$)")
_OPENERS = {"if", "while", "until", "for", "select", "case", "{"}
_CLOSERS = {"fi", "done", "esac", "}"}
_BRANCHES = {"then", "else", "elif", "do"}


class Word(NamedTuple):
    text: str
    start: int
    end: int
    elements: tuple[str, ...] | None = None
    """The words between the brackets of `NAME=(…)`."""


class Block(NamedTuple):
    """A branch, loop, group or subshell: something that may not run, or may run again."""

    opener: str
    start: int


@dataclasses.dataclass
class Command:
    blocks: tuple[Block, ...] = ()
    words: list[Word] = dataclasses.field(default_factory=list)
    asides: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    """The places of redirections and of comments in backquotes."""


@dataclasses.dataclass(frozen=True)
class Scanned:
    commands: list[Command]
    here_documents: list[tuple[int, int]]


def scan(text: str, origin: str) -> Scanned:
    scanner = _Scanner(text, origin)
    try:
        scanner.commands_until("")
    except RecursionError:
        raise InputError(f"{origin} nests too deeply to be a shell script. Check it.") from None
    commands = sorted(scanner.commands, key=lambda command: command.words[0].start)
    return Scanned(commands, scanner.here_documents)


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class _Scanner:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin, self.at = text, origin, 0
        self.commands: list[Command] = []
        self.here_documents: list[tuple[int, int]] = []
        self._blocks: list[Block] = []
        self._delimiters: list[str] = []
        self._in_backquotes = False

    def commands_until(self, closer: str) -> None:
        opened, depth = self.at, len(self._blocks)
        self._blocks += [Block("(", opened)] if closer else []
        command, condition = Command(), ""
        while True:
            self._take(_BLANKS)
            start, char = self.at, self._peek()
            in_case = bool(self._blocks) and self._blocks[-1].opener == "case"
            if char == closer and not (char == ")" and in_case):
                self._finish(command, condition)
                del self._blocks[depth:]
                self.at += len(closer)
                return
            if not char or (char == "`" and self._in_backquotes):
                self._unclosed(closer, opened)
            if char == "#":
                self._take(re.compile(r"[^\n`]*" if self._in_backquotes else r"[^\n]*"))
            elif self._take(_COMMENT_IN_BACKQUOTES) or self._redirection():
                command.asides.append((start, self.at))
            elif separator := self._take(_SEPARATOR):
                if command.words or separator[0] != "\n":
                    self._finish(command, condition)
                    command, condition = Command(), separator[0]
                if separator[0] == "\n":
                    self._skip_here_documents()
            elif char in "()":
                self._finish(command, condition)
                command = Command()
                self._bracket(in_case and char == "(" and self._starts_pattern())
            else:
                self._add(command, self._word())

    def _finish(self, command: Command, condition: str) -> None:
        if command.words:
            guard = [Block(condition, self.at)] if condition in ("&&", "||") else []
            command.blocks = (*self._blocks, *guard)
            self.commands.append(command)

    def _add(self, command: Command, word: Word) -> None:
        """Adds a scanned command.

        Reserved words shape the blocks, and are no part of the command after them.
        """
        source = self.text[word.start : word.end]
        if source == "{" and [known.text for known in command.words[:1]] == ["function"]:
            command.words.clear()
        if command.words or source not in {*_OPENERS, *_CLOSERS, *_BRANCHES, "!"}:
            command.words.append(word)
        elif source in _OPENERS:
            self._blocks.append(Block(source, word.start))
            command.words += [word] if source in ("for", "select", "case") else []
        elif source in _CLOSERS:
            del self._blocks[-1:]
        elif source in _BRANCHES:
            self._next_branch()

    def _next_branch(self) -> None:
        if self._blocks:
            self._blocks[-1] = self._blocks[-1]._replace(start=self.at)

    def _starts_pattern(self) -> bool:
        return bool(re.search(r"(;;&?|;&|\bin)\s*$", self.text[: self.at]))

    def _bracket(self, is_pattern: bool) -> None:
        if self.text.startswith("((", self.at):
            self._skip_balanced("(", ")")
            return
        char = self._peek()
        self.at += 1
        if char == ")":
            self._next_branch()  # The end of a pattern of `case`.
        elif not is_pattern:
            self.commands_until(")")

    def _redirection(self) -> bool:
        operator = self._take(_REDIRECTION)
        if operator:
            self._take(_BLANKS)
            target = self._word().text
            if operator[1] in ("<<", "<<-"):
                self._delimiters.append("".join(part.source for part in parts(target)))
        return bool(operator)

    def _skip_here_documents(self) -> None:
        for delimiter in self._delimiters:
            last = re.compile(rf"^\t*{re.escape(delimiter)}$", re.MULTILINE)
            found = last.search(self.text, self.at)
            end = found.end() if found else len(self.text)
            self.here_documents.append((self.at, end))
            self.at = end
        self._delimiters.clear()

    def _word(self) -> Word:
        start, text = self.at, ""
        while char := self._peek():
            if char in "<>" and self._peek(1) == "(":
                text += self._substitution(2, ")", Quoting.BARE)
            elif char == "(" and ASSIGNMENT.fullmatch(text):
                elements = self._elements()
                return Word(text, start, self.at, elements)
            elif char in " \t\n\x1a;&|<>()" or (char == "`" and self._in_backquotes):
                break
            elif char == "\\":
                text += self._peek(1).strip("\n")
                self.at = min(self.at + 2, len(self.text))
            elif char == "'":
                text += self._single_quoted()
            elif char == '"' or self.text.startswith('$"', self.at):
                text += self._double_quoted()
            elif ansi_quoted := self._take(_ANSI_QUOTED):
                text += expansion(ansi_quoted[0], Quoting.BARE)
            else:
                text += self._expansion(Quoting.BARE) or self._unquoted(text)
        end = self.at
        while end - 2 > start and self.text.startswith("\\\n", end - 2):
            end -= 2
        return Word(text, start, end)

    def _unquoted(self, before: str) -> str:
        """Scans one plain character, or a pattern that the shell would expand."""
        if not before and (tilde := self._take(_TILDE)):
            if tilde[0] in ("~", "~/"):
                return expansion("$HOME", Quoting.QUOTED) + tilde[0][1:]
            return expansion(tilde[0], Quoting.PATTERN)
        if braces := self._take(_BRACES):
            return expansion(braces[0], Quoting.PATTERN)
        # No file is called `--name=…`, and a word that starts with a bracket is a list.
        is_path = not before.startswith("-")
        if is_path and before and (bracketed := self._take(_BRACKET_GLOB)):
            return expansion(bracketed[0], Quoting.PATTERN)
        char = self._peek()
        self.at += 1
        return expansion(char, Quoting.PATTERN) if is_path and char in "*?" else char

    def _elements(self) -> tuple[str, ...]:
        opened, elements = self.at, []
        self.at += 1
        while self._take(re.compile(r"(?:\s|\\\n|#[^\n]*)*")) and self._peek() != ")":
            word = self._word()
            if word.start == self.at:
                self._unclosed(")", opened)
            elements.append(word.text)
        self.at += 1
        return tuple(elements)

    def _single_quoted(self) -> str:
        quoted = self._take(re.compile(r"'([^']*)'"))
        return quoted[1] if quoted else self._unclosed("'", self.at)

    def _double_quoted(self) -> str:
        opened, text = self.at, ""
        self.at = self.text.index('"', self.at) + 1
        while (char := self._peek()) != '"':
            if not char:
                self._unclosed('"', opened)
            if escaped := self._take(re.compile(r'\\([$`"\\\n])')):
                text += escaped[1].strip("\n")
            elif expanded := self._expansion(Quoting.QUOTED):
                text += expanded
            else:
                text += char
                self.at += 1
        self.at += 1
        return text

    def _expansion(self, quoting: Quoting) -> str:
        """Scans the expansion that starts here, if any."""
        start = self.at
        if self._peek() == "`":
            return self._substitution(1, "`", quoting)
        if self.text.startswith(("$((", "${"), start):
            self.at += 1
            self._skip_balanced(*("()" if self._peek() == "(" else "{}"))
        elif self.text.startswith("$(", start):
            return self._substitution(2, ")", quoting)
        elif not self._take(_PARAMETER):
            return ""
        return expansion(self.text[start : self.at], quoting)

    def _substitution(self, opener_length: int, closer: str, quoting: Quoting) -> str:
        start, outer = self.at, self._in_backquotes
        self.at += opener_length
        self._in_backquotes = closer == "`"
        self.commands_until(closer)
        self._in_backquotes = outer
        return expansion(self.text[start : self.at], quoting)

    def _skip_balanced(self, opener: str, closer: str) -> None:
        opened, depth = self.at, 0
        while char := self._peek():
            if char == '"':
                self._double_quoted()
            elif not self._take(re.compile(r"'[^'\n]*'|\\.", re.DOTALL)):
                self.at += 1
                depth += (char == opener) - (char == closer)
                if depth == 0:
                    return
        self._unclosed(closer, opened)

    def _peek(self, ahead: int = 0) -> str:
        return self.text[self.at + ahead : self.at + ahead + 1]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match

    def _unclosed(self, closer: str, opened: int) -> NoReturn:
        raise InputError(
            f"{self.origin}, line {line_of(self.text, opened)}: the closing {closer} is missing. "
            "Add it, or check that this is an sh or bash script."
        )
