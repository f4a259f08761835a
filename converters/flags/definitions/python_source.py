"""A syntax tree for Python 3 or Python 2 source, which is never imported or run."""

import ast
import dataclasses
import re
import tokenize
from pathlib import Path

from lockstep_common.errors import InputError
from lockstep_common.formats.python2 import modernised, parse


@dataclasses.dataclass(frozen=True)
class PythonSource:
    tree: ast.Module
    floors_division: bool
    """Whether `1 / 2` is known to be 0 here, as in Python 2."""


def read_python(path: Path) -> PythonSource:
    try:
        with tokenize.open(path) as file:
            text = file.read() + "\n"
        try:
            tree, is_python_2 = parse(text), bool(re.match(r"#!.*python2", text))
        except SyntaxError:
            tree, is_python_2 = parse(modernised(text)), True
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise InputError(
            f"{path}{line}: neither Python 2 nor Python 3 ({getattr(error, 'msg', error)}). "
            "Correct it and save it as UTF-8, or check the path."
        ) from None
    except (RecursionError, MemoryError):
        raise InputError(f"{path} nests too deeply for Python's parser. Check it.") from None
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    future = {name.name for node in imports if node.module == "__future__" for name in node.names}
    return PythonSource(tree, is_python_2 and "division" not in future)
