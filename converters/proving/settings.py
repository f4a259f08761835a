"""Finds a program's numeric flags as it parses them, and gives some of them other values."""

import argparse
from typing import Any

from absl import flags


def second_value(value: float, is_large: bool) -> float:
    """Doubling keeps a size divisible by what divided it, but a large model has no room for it."""
    if not isinstance(value, int):
        return 0.75 * value
    return value // 2 if is_large and value > 3 else 2 * value


def watch_flags(changed: list[str], is_large: bool) -> dict[str, float]:
    """Returns a dict that gets each numeric flag's own value, once the program has parsed it."""
    found: dict[str, float] = {}
    absls_own = set(flags.FLAGS)

    def seen(name: str, value: Any) -> Any:
        if type(value) not in (int, float) or not value or abs(value) == float("inf"):
            return value
        found[name] = value
        return second_value(value, is_large) if name in changed else value

    parse, parse_flags = argparse.ArgumentParser.parse_known_args, flags.FlagValues.__call__

    def parse_and_change(parser: Any, *arguments: Any, **options: Any) -> Any:
        values, rest = parse(parser, *arguments, **options)
        for name in {action.dest for action in parser._actions if hasattr(values, action.dest)}:
            setattr(values, name, seen(name, getattr(values, name)))
        return values, rest

    def parse_flags_and_change(values: Any, *arguments: Any, **options: Any) -> Any:
        for name in found.keys() & set(values):  # A second parse starts from the first's values.
            values[name].value = found[name]
        rest = parse_flags(values, *arguments, **options)
        for name in set(values) - absls_own:
            values[name].value = seen(name, values[name].value)
        return rest

    argparse.ArgumentParser.parse_known_args = parse_and_change  # type: ignore[method-assign, assignment]
    flags.FlagValues.__call__ = parse_flags_and_change
    return found
