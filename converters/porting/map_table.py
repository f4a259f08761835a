"""A map as a table, for a spreadsheet or for a few lines written by hand."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from lockstep_common.errors import InputError
from lockstep_common.tables import read_table

SEPARATORS = {".csv": ",", ".tsv": "\t"}

_COLUMNS = ("variable", "from", "as", "forget_bias", "candidates")
_PATH = re.compile(r"[A-Za-z_][\w.-]*(/[\w.-]+)+")

Entry = tuple[str, dict[str, Any]]
"""A variable, and the fields that the JSON form has for it."""


def write_entries(path: Path, version: int, entries: Iterable[Entry]) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=SEPARATORS[path.suffix.lower()], lineterminator="\n")
        writer.writerows([("format_version", version), _COLUMNS])
        for name, fields in entries:
            cells = (fields.get(column) for column in _COLUMNS[1:])
            writer.writerow([name, *("+".join(c) if isinstance(c, list) else c for c in cells)])


def read_entries(path: Path, is_known: Callable[[str], bool]) -> tuple[Any, list[Entry]]:
    """The version, which is 1 unless a row gives it, and the entries."""

    def is_data(cells: list[str]) -> bool:
        """A misspelt first row must not pass for a title."""
        return any(is_known(cell) or _PATH.fullmatch(cell) for cell in cells)

    table = read_table(path, is_data, "a variable and the tensor that fills it")
    above = [[_key(cell) for cell in row.cells] for row in table.preamble]
    version = next((_number(row[-1]) for row in above if "format_version" in row), 1)
    header = next((row for row in above if {"variable", "from"} <= set(row)), list(_COLUMNS))

    def entries() -> Iterator[Entry]:
        for line, cells in table.rows:
            if len(cells) > len(header):
                raise InputError(f"{path}, line {line}: more cells than columns. Correct the line.")
            fields: dict[str, Any] = {
                column: cell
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
