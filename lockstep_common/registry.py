"""The programs that Lockstep knows. Each has a package of this name in every layer."""

import importlib
from typing import Any

from lockstep_common.errors import InputError, suggestion
from lockstep_common.runs.program import Program

NAMES = ("ocr", "arcface", "motivation", "reid", "dnagan")


def program_named(name: str) -> Program[Any]:
    if name not in NAMES:
        raise InputError(
            f"There is no program {name!r}. Choose from {', '.join(NAMES)}."
            + suggestion(name, NAMES)
        )
    return importlib.import_module(f"lockstep_common.{name}.program").PROGRAM


def all_programs() -> list[Program[Any]]:
    return [program_named(name) for name in NAMES]
