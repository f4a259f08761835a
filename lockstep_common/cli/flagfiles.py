"""absl's flagfiles, also as people type them or paste them from a shell."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lockstep_common.cli.options import FlagSpec
from lockstep_common.errors import InputError
from lockstep_common.formats.tables import read_lines

_FLAG = re.compile(r"--?([\w-]+)(?:(=|\s+=\s*|\s+)(.*))?")  # `--alphabet= abc` keeps its space.
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1(?=\s+(?:#|--)|$)""")
_COMMENT = re.compile(r"(^|\s+)#(\s.*)?$")
_CONTINUATION = re.compile(r"\s+\\$")


class Word(NamedTuple):
    text: str
    origin: str = ""
    """The flagfile and line that it came from, if any."""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.origin}: {message}" if self.origin else message)


def expand_flagfiles(
    words: Sequence[Word], specs: Mapping[str, FlagSpec], within: tuple[Path, ...] = ()
) -> Iterator[Word]:
    remaining = iter(words)
    for word in remaining:
        name, has_value, value = word.text.partition("=")
        if word.text == "--":
            yield from (word, *remaining)
        elif name in ("--flagfile", "-flagfile"):
            value = value if has_value else next(remaining, Word("")).text
            if not value:
                raise word.error("--flagfile needs the name of a file.")
            path = Path(value).expanduser() if value.startswith("~/") else Path(value)
            if path.resolve() in within:
                raise InputError(f"{path} includes itself through --flagfile. Remove that line.")
            yield from expand_flagfiles(list(_words(path, specs)), specs, (*within, path.resolve()))
        else:
            yield word


def needs_own_line(value: str) -> bool:
    """Returns whether `--name=value` could be read as shell syntax.

    Alone on the next line it is not.
    """
    return bool(re.search(r"""^["']|^#(\s|$)|\s(#|--|\\$)""", value))


def _words(path: Path, specs: Mapping[str, FlagSpec]) -> Iterator[Word]:
    is_value = False
    for number, line in read_lines(path):
        word = Word(line.strip(), f"{path}, line {number}")
        if not word.text or word.text.startswith(("#", "//", "```")):
            continue
        if is_value:
            is_value = False
            yield word
            continue
        for text in _flags_in(word._replace(text=_CONTINUATION.sub("", word.text)), specs):
            spec = specs.get(text.lstrip("-")) if text.startswith("-") else None
            is_value = spec is not None and not spec.is_switch
            yield word._replace(text=text)


def _flags_in(line: Word, specs: Mapping[str, FlagSpec]) -> Iterator[str]:
    """Yields each flag of a line as `--name=value`, and other words as they are."""
    known = {*specs, *(f"no{name}" for name, spec in specs.items() if spec.is_switch), "flagfile"}
    rest = line.text
    while match := _FLAG.fullmatch(rest):
        name, sign, rest = match[1], match[2] or "", match[3] or ""
        name = name.lower() if name not in known and name.lower() in known else name
        if "=" not in sign and (not rest or rest.startswith("--") or _COMMENT.match(rest)):
            yield f"--{name}"
        else:
            value, rest = _split_value(rest, specs.get(name), known, line)
            yield f"--{name}={value}"
        rest = "" if rest.lstrip().startswith("#") else rest.lstrip()
    if rest:
        yield rest


def _split_value(
    text: str, spec: FlagSpec | None, known: Collection[str], line: Word
) -> tuple[str, str]:
    """Returns the value at the start of the text, and what follows it."""
    is_text = spec is None or spec.kind is str
    if not is_text and not text.lstrip().startswith("--"):
        text = text.lstrip()
    quoted = _QUOTED.match(text)
    # In a list of texts, absl itself reads double quotes: they keep a comma within an item.
    if quoted and not (spec and spec.is_list and is_text and quoted[1] == '"'):
        return quoted[2], text[quoted.end() :]
    flags = re.finditer(r"\s+--([\w-]+)", text)
    end = next((flag.start() for flag in flags if flag[1] in known or not is_text), len(text))
    if comment := _COMMENT.search(text[:end]) if is_text else re.search(r"\s*#", text[:end]):
        if is_text and not quoted:
            raise line.error(
                f"cannot tell whether {text[comment.start() :].strip()!r} is a comment or part of "
                "the value. Put quotation marks round the value."
            )
        end = comment.start()
    return text[:end], text[end:]
