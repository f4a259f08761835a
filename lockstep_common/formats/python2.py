"""Turns Python 2's syntax into Python 3's, and leaves the meaning to the caller."""

import ast
import functools
import re
import warnings
from typing import Any

_SYNTAX_FIXERS = "except exec ne numliterals paren print raise repr tuple_params"
_STRING = re.compile(r"""([A-Za-z]{0,2})(["'].*)""", re.DOTALL)
_LATER_KEYWORDS = ("async", "await", "nonlocal")


def parse(text: str, file: str = "<unknown>") -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Old sources are full of escapes such as "\d".
        return ast.parse(text, file)


def modernised(text: str, file: str = "") -> str:
    """Rewrites Python 2 syntax as Python 3, or raises `SyntaxError`."""
    from fissix.pgen2 import parse, tokenize

    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(8), text)
    try:
        tree = _tool().refactor_string(text + "\n", "source")
    except parse.ParseError as error:
        line, column = error.context[1]
        raise SyntaxError(error.msg, (file, line, column + 1, None)) from None
    except tokenize.TokenError:
        return text  # Python's own parser words this error better.
    are_unicode = "unicode_literals" in text
    for leaf in tree.leaves():
        if leaf.value in _LATER_KEYWORDS:
            leaf.value += "_"
        elif literal := _STRING.fullmatch(leaf.value):
            leaf.value = _modern_string(literal[1].lower(), literal[2], are_unicode)
    return str(tree)


def _modern_string(prefix: str, quoted: str, are_unicode: bool) -> str:
    if prefix == "ur":  # It was raw but for its \\u escapes.
        return "u" + re.sub(r"\\(?!u[0-9a-fA-F]{4}|['\"])", r"\\\\", quoted)
    if not quoted.isascii():
        prefix = prefix.replace("b", "")
    if not prefix and not are_unicode:  # These escapes were only for unicode.
        quoted = re.sub(r"\\(.)", lambda m: "\\" + m[0] if m[1] in "uUN" else m[0], quoted)
    return prefix + quoted


@functools.cache
def _tool() -> Any:
    from fissix import refactor

    return refactor.RefactoringTool([f"fissix.fixes.fix_{n}" for n in _SYNTAX_FIXERS.split()])
