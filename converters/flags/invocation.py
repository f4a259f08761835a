"""Tells a command's launcher, interpreter, script and arguments apart."""

import dataclasses
import re
from collections.abc import Sequence

from converters.flags.shell import words

_PYTHON = re.compile(r"((i?python|pypy)[\d.]*|py)(\.exe)?", re.IGNORECASE)
_PYTHON_2 = re.compile(r"(i?python|pypy)2[\d.]*(\.exe)?", re.IGNORECASE)
_PYTHON_VARIABLE = re.compile(r"(?<![a-z])py|python|interpreter", re.IGNORECASE)
_OPTIONS_WITH_VALUE = ("-W", "-X", "-Q")
_MODULE_RUNNERS = ("pdb", "cProfile")


@dataclasses.dataclass(frozen=True)
class Invocation:
    """A command such as `nohup python -u train.py --batch_size 8`, and the place of each part."""

    words: Sequence[str]
    interpreter: int | None
    """None for `./train.py`."""
    script: int
    arguments: int

    @property
    def launcher(self) -> Sequence[str]:
        return self.words[: self.script if self.interpreter is None else self.interpreter]

    @property
    def script_name(self) -> str:
        if self.words[self.script] == "-m":
            return f"{self.words[self.script + 1].rpartition('.')[2]}.py"
        return base_name(self.words[self.script])

    @property
    def is_converted(self) -> bool:
        option, *module = self.words[self.script : self.arguments]
        return option == "-m" and module[0].startswith(("tf2.", "legacy_tf1."))

    @property
    def uses_python_2(self) -> bool:
        return self.interpreter is not None and is_python_2(self.words[self.interpreter])

    def starting(self, module: str | None) -> list[str]:
        """Returns the words up to the flags, to run this module or else the same script."""
        script = ["-m", module] if module else self.words[self.script : self.arguments]
        if self.interpreter is None:
            return [*self.launcher, *(["python"] if module else []), *script]
        python = "python" if self.uses_python_2 else self.words[self.interpreter]
        return [*self.launcher, python, *self.words[self.interpreter + 1 : self.script], *script]


def find_invocation(command: Sequence[str]) -> Invocation | None:
    for place, word in enumerate(command):
        if re.match(r"\w+=", word):
            continue
        if word.endswith(".py"):
            return Invocation(command, None, place, place + 1)
        if is_python(word) and not any(map(is_python, command[place + 1 : place + 2])):
            return _after_interpreter(command, place)
    return None


def base_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def is_python(word: str) -> bool:
    if part := words.sole_expansion(word):
        return bool(_PYTHON_VARIABLE.search(part.source))
    return bool(_PYTHON.fullmatch(base_name(word)))


def is_python_2(word: str) -> bool:
    return bool(_PYTHON_2.fullmatch(base_name(word)))


def _after_interpreter(command: Sequence[str], interpreter: int) -> Invocation | None:
    place = interpreter + 1
    while place < len(command) and command[place] != "-c":
        word = command[place]
        if word == "-m" and "".join(command[place + 1 : place + 2]) in _MODULE_RUNNERS:
            scripts = (i for i in range(place, len(command)) if command[i].endswith(".py"))
            return next((Invocation(command, interpreter, i, i + 1) for i in scripts), None)
        if word == "-m":
            has_module = place + 1 < len(command)
            return Invocation(command, interpreter, place, place + 2) if has_module else None
        script_follows = "".join(command[place + 1 : place + 2]).endswith(".py")
        if not word.startswith("-") and not (words.sole_expansion(word) and script_follows):
            return Invocation(command, interpreter, place, place + 1)
        place += 2 if word in _OPTIONS_WITH_VALUE else 1
    return None
