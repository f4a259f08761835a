"""The map that `--write_map` writes and `--map` reads: which tensors fill which variable."""

import collections
import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from converters.weights.recipes import KEEP, TRANSFORMS, Recipe
from lockstep_common.errors import InputError, suggestion
from lockstep_common.formats.outputs import staged_file
from lockstep_common.formats.tables import read_lines, read_table
from lockstep_common.formats.versioned import check_version

SEPARATORS = {".csv": ",", ".tsv": "\t"}

_COLUMNS = ("variable", "from", "as", "forget_bias", "candidates")
_NUMBERED = re.compile(r"mod_rows_([1-9]\d{0,5})")
"""How a map spells `mod_rows` with its number of parts."""
_PATH = re.compile(r"[A-Za-z_][\w.-]*(/[\w.-]+)+")

# A spreadsheet takes such a cell for a formula, unless an apostrophe leads it.
_FORMULA = re.compile(r"^(?='*[=+@\t\r-])")
_APOSTROPHE = re.compile(r"^'(?='*[=+@\t\r-])")

Entry = tuple[str, dict[str, Any]]
"""A variable, and the fields that the JSON form has for it."""


def _write_table(path: Path, version: int, entries: Iterable[Entry]) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=SEPARATORS[path.suffix.lower()], lineterminator="\n")
        writer.writerows([("format_version", version), _COLUMNS])
        for name, fields in entries:
            cells = (fields.get(column) for column in _COLUMNS[1:])
            row = [name, *("+".join(cell) if isinstance(cell, list) else cell for cell in cells)]
            writer.writerow([_FORMULA.sub("'", c) if isinstance(c, str) else c for c in row])


def _read_table(path: Path, is_known: Callable[[str], bool]) -> tuple[Any, list[Entry]]:
    """Returns the version, which is 1 unless a row gives it, and the entries."""

    def is_data(cells: list[str]) -> bool:
        """A misspelt first row must not pass for a title."""
        return any(is_known(_APOSTROPHE.sub("", c)) or _PATH.fullmatch(c) for c in cells)

    table = read_table(path, is_data, "a variable and the tensor that fills it")
    above = [[_key(cell) for cell in row.cells] for row in table.preamble]
    version = next((_number(row[-1]) for row in above if "format_version" in row), 1)
    header = next((row for row in above if {"variable", "from"} <= set(row)), list(_COLUMNS))

    def entries() -> Iterator[Entry]:
        for line, cells in table.rows:
            if len(cells) > len(header):
                raise InputError(f"{path}, line {line}: more cells than columns. Correct the line.")
            fields: dict[str, Any] = {
                column: _APOSTROPHE.sub("", cell)
                for column, cell in zip(header, cells, strict=False)
                if cell and column in _COLUMNS
            }
            if "from" in fields and not is_known(fields["from"]):
                fields["from"] = fields["from"].split("+")
            if "forget_bias" in fields:
                fields["forget_bias"] = _number(fields["forget_bias"])
            if not (name := fields.pop("variable", "")).startswith("#"):
                yield name, fields

    return version, list(entries())


def _key(cell: str) -> str:
    return "_".join(cell.lower().split())


def _number(cell: str) -> float | str:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return cell


FORMAT_VERSION = 1
INFERRED = ""
"""The transform of an entry that names none."""

_FIELDS = ("from", "as", "forget_bias", "candidates")


def write_map(
    path: Path, recipes: Mapping[str, Recipe | None], candidates: Mapping[str, list[str]]
) -> None:
    """Writes the map with one variable a line, for editing."""
    entries = [(name, _fields(r, candidates.get(name, []))) for name, r in recipes.items()]
    with staged_file(path) as staged:
        if path.suffix.lower() in SEPARATORS:
            _write_table(staged, FORMAT_VERSION, entries)
            return
        lines = [
            f"    {_json(name)}: {_json(fields['from'] if [*fields] == ['from'] else fields)}"
            for name, fields in entries
        ]
        head = f'{{\n  "format_version": {FORMAT_VERSION},\n  "variables": {{\n'
        staged.write_text(head + ",\n".join(lines) + "\n  }\n}\n", encoding="utf-8")


def read_map(path: Path, is_known: Callable[[str], bool]) -> dict[str, Recipe]:
    """Returns the entries that are filled in. The others are matched as if there were no map.

    `is_known` tells a variable's or a tensor's name from the words of a table's heading.
    """
    text = "\n".join(line for _, line in read_lines(path))
    if text.lstrip().startswith(("{", "[")) or path.suffix.lower() == ".json":
        version, entries = _json_entries(path, text)
    else:
        version, entries = _read_table(path, is_known)
    if type(version) not in (int, float) or not math.isfinite(version):
        raise InputError(f"{path} has no format_version. Start from the file of --write_map.")
    check_version(math.ceil(version), FORMAT_VERSION, path)
    if entries is None:
        raise InputError(f'{path} has no "variables". Start from the file of --write_map.')
    named = _once_each(path, [(name.strip(), entry) for name, entry in entries])
    recipes = {name: _recipe(entry, f"{path}, {name}") for name, entry in named.items()}
    return {name: recipe for name, recipe in recipes.items() if recipe}


def _json_entries(path: Path, text: str) -> tuple[Any, list[tuple[str, Any]] | None]:
    try:
        content = json.loads(text, object_pairs_hook=lambda pairs: _once_each(path, pairs))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not JSON ({error.msg}). Correct it, or start again "
            "from --write_map."
        ) from error
    content = content if isinstance(content, dict) else {}
    variables = content.get("variables")
    entries = list(variables.items()) if isinstance(variables, dict) else None
    return content.get("format_version"), entries


def _once_each(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = collections.Counter(key for key, _ in pairs)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise InputError(f"{path} has two entries for {repeated[0]}. Remove one.")
    return dict(pairs)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _fields(recipe: Recipe | None, candidates: list[str]) -> dict[str, Any]:
    if recipe is None:
        return {"from": None, "candidates": candidates}
    sources = recipe.sources[0] if len(recipe.sources) == 1 else list(recipe.sources) or None
    transform = None if recipe.transform == "copy" else recipe.transform
    transform = f"mod_rows_{recipe.partitions}" if transform == "mod_rows" else transform
    fields = {"from": sources, "as": transform, "forget_bias": recipe.forget_bias}
    return {key: value for key, value in fields.items() if value is not None}


def _recipe(entry: Any, place: str) -> Recipe | None:
    fields = entry if isinstance(entry, dict) else {"from": entry}
    for key in fields:
        if key not in _FIELDS:
            raise InputError(f'{place}: "{key}" is unknown. Use "from", "as" or "forget_bias".')
    sources, transform = fields.get("from"), fields.get("as") or INFERRED
    forget_bias = fields.get("forget_bias")
    if transform == KEEP:
        return Recipe((), KEEP)
    partitions = 1
    if numbered := _NUMBERED.fullmatch(str(transform)):
        transform, partitions = "mod_rows", int(numbered[1])
    elif transform == "mod_rows":
        raise InputError(f"{place}: add the number of parts to mod_rows, as in mod_rows_3.")
    if transform != INFERRED and str(transform) not in TRANSFORMS:
        raise InputError(
            f'{place}: "as" takes one of {", ".join([*TRANSFORMS, KEEP])}, not {transform!r}.'
            + suggestion(str(transform), TRANSFORMS)
        )
    if sources in (None, "", []):
        return None
    sources = sources if isinstance(sources, list) else [sources]
    if not all(isinstance(source, str) for source in sources):
        raise InputError(f"{place}: {sources} is not a tensor's name. Write it in quotes.")
    is_number = type(forget_bias) in (int, float) and math.isfinite(forget_bias or 0)
    if forget_bias is not None and not (is_number and transform == "lstm_bias"):
        raise InputError(f'{place}: "forget_bias" takes a number, beside "as": "lstm_bias".')
    names = tuple(name.strip().removesuffix(":0") for name in sources)
    return Recipe(names, transform, forget_bias, partitions)
