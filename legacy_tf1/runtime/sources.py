"""Reads the user's files as Python text and as syntax trees, notebooks among them."""

import ast
import json
import linecache
import re
import tokenize
from pathlib import Path

from lockstep_common.formats.python2 import modernised, parse

NOTEBOOK = ".ipynb"
_MAGIC = re.compile(r"(\s*)(!|%%?)(\w*)\s*(.*)")
_FOR_THE_DISPLAY = ("tensorflow_version", "matplotlib", "load_ext", "reload_ext", "autoreload")
_TIMING = ("time", "timeit", "capture")


def read_tree(file: str, is_python_2: bool) -> ast.Module:
    text = read_text(file)
    return parse(modernised(text, file) if is_python_2 else text, file)


def read_text(file: str | Path) -> str:
    """Returns a notebook as its code cells, one after the other."""
    if not str(file).lower().endswith(NOTEBOOK):
        with tokenize.open(file) as source:
            return source.read()
    try:
        cells = json.loads(Path(file).read_bytes())["cells"]
        texts = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError):
        raise SyntaxError("This is no notebook of version 4", (str(file), 1, 1, None)) from None
    lines = [f"{line}\n" for text in texts for line in _cell_as_python(text)]
    linecache.cache[str(file)] = (0, None, lines, str(file))  # For tracebacks.
    return "".join(lines)


def _cell_as_python(text: str) -> list[str]:
    lines = text.splitlines()
    magic = _MAGIC.fullmatch(lines[0]) if lines else None
    if magic and magic[2] == "%%" and magic[3] not in _TIMING:
        lines = lines[:1]  # The rest is in another language.
    python: list[str] = []
    for line in lines:
        magic = _MAGIC.fullmatch(line)
        is_statement = magic and (magic[3] or magic[4][:1] != "=") and _is_complete(python)
        python.append(_magic_as_python(magic) if magic and is_statement else line)
    return python


def _is_complete(lines: list[str]) -> bool:
    """Returns False inside brackets or a string, where a line may well start with `%`."""
    try:
        list(tokenize.generate_tokens(iter(f"{line}\n" for line in lines).__next__))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _magic_as_python(magic: re.Match[str]) -> str:
    indent, sign, name, rest = magic.groups()
    if sign != "!" and name in (*_TIMING, *_FOR_THE_DISPLAY):
        return indent + (rest if (sign, name) == ("%", "time") else "pass")
    if name == "pip":  # It would install the old libraries.
        return f"{indent}pass"
    message = f"`lockstep run` does not run {magic[0].strip()!r}. Do that by hand, and remove it."
    return f"{indent}raise SystemExit({message!r})"
