"""The original scripts' command lines. Each program has a module of its name, with `SCRIPTS`."""

import importlib
import pkgutil

from converters.flags.old_script import OldScript

PROGRAMS = tuple(module.name for module in pkgutil.iter_modules(__path__))


def original_scripts(program: str | None = None) -> list[OldScript]:
    names = [program] if program else PROGRAMS
    return [s for name in names for s in importlib.import_module(f"{__name__}.{name}").SCRIPTS]
