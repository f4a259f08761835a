"""Turns Python 2's syntax into Python 3's, and leaves the meaning to the caller."""

import ast
import functools
import re
import warnings
from typing import Any

_SYNTAX_FIXERS = "except exec ne numliterals paren print raise repr tuple_params unicode"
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
    for leaf in tree.leaves():
        leaf.value += "_" * (leaf.value in _LATER_KEYWORDS)
    return str(tree)


@functools.cache
def _tool() -> Any:
    from fissix import refactor

    return refactor.RefactoringTool([f"fissix.fixes.fix_{n}" for n in _SYNTAX_FIXERS.split()])
