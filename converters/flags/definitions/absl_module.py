"""Definitions as the source of a module. The user's text enters only as literals and comments."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from converters.flags.definitions.definition import Definition
from lockstep_common.console import printable

_HEADER = '''"""Import this module, and start the program with `absl.app.run(main)`."""

from absl import flags

FLAGS = flags.FLAGS
'''
_TYPE_NAMES = {bool: "boolean", int: "integer", float: "float", str: "string"}
_WIDTH = 100


def absl_module(definitions: Sequence[Definition], notes: Sequence[str]) -> str:
    lines = [_HEADER, *_comments(notes), *([""] if notes else [])]
    for definition in definitions:
        lines += [*_comments(definition.notes), *_statements(definition)]
    return "\n".join(lines) + "\n"


def _statements(definition: Definition) -> Iterator[str]:
    name, choices = _literal(definition.absl_name), definition.choices
    is_enum = not definition.is_list and bool(choices) and {*map(type, choices or [])} == {str}
    variety = "enum" if is_enum and definition.kind is str else _TYPE_NAMES[definition.kind]
    if definition.is_list:
        variety = f"multi_{variety}" if definition.is_repeated else "list"
    values = [definition.default, *([choices] if variety == "enum" else []), definition.help]
    keywords = {**definition.bounds, "short_name": definition.short_name}
    yield _call(
        f"DEFINE_{variety}",
        name,
        *map(_literal, values),
        *(f"{key}={_literal(value)}" for key, value in keywords.items() if value is not None),
    )
    if choices and variety != "enum":
        allowed = _literal(choices)
        check = f"all(item in {allowed} for item in value)"
        check = check if definition.is_list else f"value in {allowed}"
        message = _literal(f"must be among {allowed}")
        yield _call("register_validator", name, f"lambda value: value is None or {check}", message)
    if definition.required:
        yield _call("mark_flag_as_required", name)


def _call(function: str, *arguments: str) -> str:
    line = f"flags.{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"flags.{function}(", *(f"    {argument}," for argument in arguments), ")"])


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _comments(notes: Sequence[str]) -> list[str]:
    return [f"# {line}" for note in notes for line in textwrap.wrap(printable(note), _WIDTH - 2)]
