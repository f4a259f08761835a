"""A syntax tree for Python 3 or Python 2 source, which is never imported or run."""

import ast
import dataclasses
import io
import re
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenInfo

from converters.flags.script_text import ScriptText
from lockstep_common.errors import InputError

_OLD_SYNTAX = {"print", "exec", "raise", "except", "`", "async", "await", "nonlocal"}
_EMPTY_HEADERS = {
    "if": "if ...:",
    "elif": "elif ...:",
    "else": "else:",
    "while": "while ...:",
    "for": "for _ in ...:",
    "with": "with ...:",
    "try": "try:",
    "except": "except ...:",
    "finally": "finally:",
    "def": "def _():",
    "class": "class _:",
}
_SPACING = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
# Strings and comments come first, so that what looks like an old number in them stays.
_OLD_LITERAL = re.compile(
    r"""\#[^\n]*
    |(?P<prefix>\b[uUbB]?[rR]?)?(?P<string>(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote))
    |(?<![\w.])(?<![\d.][eE][-+])(?P<integer>0[xX][\da-fA-F]+|\d+)[lL]?(?![\w.])
    |(?P<unequal><>)""",
    re.VERBOSE | re.DOTALL,
)


@dataclasses.dataclass(frozen=True)
class PythonSource:
    tree: ast.Module
    floors_division: bool
    """Whether `1 / 2` is known to be 0 here, as in Python 2."""


def read_python(path: Path) -> PythonSource:
    text = _decoded(ScriptText(path))
    is_python_2 = bool(re.match(r"#!.*python2", text))
    try:
        try:
            tree = _parse(text)
        except SyntaxError:
            tree, is_python_2 = _parse(_modernised(text)), True
    except (SyntaxError, tokenize.TokenError) as error:
        line = error.lineno if isinstance(error, SyntaxError) else error.args[1][0]
        raise InputError(
            f"{path}, line {line}: neither Python 2 nor Python 3 ({error.args[0]}). "
            "Correct the line, or check the path."
        ) from None
    except (RecursionError, MemoryError):
        raise InputError(f"{path} nests too deeply for Python's parser. Check it.") from None
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    future = {name.name for node in imports if node.module == "__future__" for name in node.names}
    return PythonSource(tree, is_python_2 and "division" not in future)


def _decoded(source: ScriptText) -> str:
    """Applies a `coding:` line to bytes that are not UTF-8. Without one, they are Latin-1."""
    text = source.text.rstrip("\x1a") + "\n"
    if not re.search("[\udc80-\udcff]", text):
        return text
    content = text.encode(errors="surrogateescape")
    declared = re.match(r"(?:.*\n)?\s*#.*?coding[:=]\s*([-\w.]+)", text)
    try:
        return content.decode(declared[1] if declared else "latin-1", "replace")
    except LookupError:
        return content.decode("latin-1")


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Old sources are full of escapes such as "\d".
        return ast.parse(text)


def _modernised(text: str) -> str:
    """Python 3 with the same line numbers. A statement in old syntax that defines no flag goes."""
    lines = _OLD_LITERAL.sub(_modern_literal, text).split("\n")
    for tokens in _statements(lines):
        first, last = tokens[0].start[0] - 1, tokens[-1].end[0]
        body = lines[first].lstrip(" \t\f")
        indent = lines[first].removesuffix(body).replace("\f", "").expandtabs(8)
        lines[first] = indent + body
        if stand_in := _stand_in([token.string for token in tokens]):
            lines[first:last] = [indent + stand_in, *[""] * (last - first - 1)]
    return "\n".join(lines)


def _modern_literal(match: re.Match[str]) -> str:
    if match["string"]:
        prefix = (match["prefix"] or "").lower()
        if prefix in ("u", "br"):
            return match[0]
        if "r" in prefix:
            return f"r{match['string']}"
        # In a byte string, as in 'C:\Users', these were not escapes.
        return re.sub(r"\\(.)", lambda m: "\\" * (m[1] in "uUN") + m[0], match["string"])
    if match["integer"]:
        return re.sub(r"^0(?=\d)", "0o", match["integer"])
    return "!=" if match["unequal"] else match[0]


def _statements(lines: Sequence[str]) -> Iterator[list[TokenInfo]]:
    # Without indentation, the tokenizer cannot object to a mixture of tabs and spaces.
    stripped = io.StringIO("\n".join(line.lstrip(" \t\f") for line in lines))
    tokens: list[TokenInfo] = []
    for token in tokenize.generate_tokens(stripped.readline):
        if token.type == tokenize.NEWLINE and tokens:
            yield tokens
            tokens = []
        elif token.type not in _SPACING and token.string.strip():
            tokens.append(token)


def _stand_in(tokens: list[str]) -> str | None:
    joined = " ".join(tokens)
    unpacks_parameters = re.search(r"^def \w+ (\( \(|\(.* , \()|\blambda ([\w ,=]+ , )?\(", joined)
    if not (unpacks_parameters or _OLD_SYNTAX & set(tokens)):
        return None
    if re.search(r"\b(add_argument|DEFINE_\w+) \(", joined):
        return None
    if tokens[0] in _EMPTY_HEADERS:
        return _EMPTY_HEADERS[tokens[0]] + ("" if tokens[-1] == ":" else " pass")
    return f"{tokens[0]} = unknown" if tokens[1:2] == ["="] else "pass"
