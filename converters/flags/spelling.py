"""A flag and its value as the words that absl reads back to the same value."""

from typing import Any

from absl import flags

from converters.flags.shell import words
from lockstep_common.cli.options import spell
from lockstep_common.errors import InputError


def flag_words(name: str, value: Any, *, repeated: bool = False) -> list[str]:
    """`repeated` is for absl's `DEFINE_multi_…`, which takes the flag once for each item."""
    if not isinstance(value, list | tuple):
        text = spell(value)
        return [f"--{name}", text] if words.has_pattern(text) else [f"--{name}={text}"]
    items = [spell(item) for item in value]
    if not repeated:
        return [f"--{name}={_with_commas(name, items)}"]
    return [word for item in items for word in _each(name, item)]


def _each(name: str, item: str) -> list[str]:
    if not words.may_split(item):
        return flag_words(name, item)
    command = f"$(printf -- '--{name}=%s ' {words.quote(item)})"
    return [words.expansion(command, words.Quoting.BARE)]


def _with_commas(name: str, items: list[str]) -> str:
    if any(map(words.may_split, items)):
        cells = [item if words.is_deferred(item) else spell([item]) for item in items]
        return words.output_of(f'set -- {words.join(cells)}; IFS=,; printf %s "$*"')
    text = spell(items)
    for item in items:
        if item != item.strip():
            raise InputError(
                f"--{name}: absl strips the space around a list's items, so {words.shown(item)!r} "
                "would change. Rename it without that space."
            )
    if flags.ListParser().parse(text) != items:
        raise InputError(f"--{name}: an absl list cannot hold {items!r}. Rename those items.")
    return text
