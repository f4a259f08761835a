"""The map that `--write_map` writes and `--map` reads: which tensors fill which variable."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from converters.porting.recipes import KEEP, TRANSFORMS, Recipe
from lockstep_common.errors import InputError, suggestion
from lockstep_common.files import staged_file
from lockstep_common.tables import read_lines
from lockstep_common.versioned import check_version

FORMAT_VERSION = 1
INFERRED = ""
"""The transform of an entry that names none."""

_FIELDS = ("from", "as", "forget_bias", "candidates")


def write_map(
    path: Path, recipes: Mapping[str, Recipe | None], candidates: Mapping[str, list[str]]
) -> None:
    """One variable a line, for editing."""
    lines = [
        f"    {_json(name)}: {_json(_entry(recipe, candidates.get(name, [])))}"
        for name, recipe in recipes.items()
    ]
    head = f'{{\n  "format_version": {FORMAT_VERSION},\n  "variables": {{\n'
    with staged_file(path) as staged:
        staged.write_text(head + ",\n".join(lines) + "\n  }\n}\n", encoding="utf-8")


def read_map(path: Path) -> dict[str, Recipe]:
    """The entries that are filled in. The others are matched as if there were no map."""

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{path} has two entries for {repeated[0]}. Remove one.")
        return dict(pairs)

    text = "\n".join(line for _, line in read_lines(path))
    try:
        content = json.loads(text, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not JSON ({error.msg}). Correct it, or start again "
            "from --write_map."
        ) from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int | float):
        raise InputError(f"{path} has no format_version. Start from the file of --write_map.")
    check_version(math.ceil(version) if math.isfinite(version) else 0, FORMAT_VERSION, path)
    if not isinstance(content.get("variables"), dict):
        raise InputError(f'{path} has no "variables". Start from the file of --write_map.')
    entries = content["variables"].items()
    recipes = {name.strip(): _recipe(entry, f"{path}, {name}") for name, entry in entries}
    return {name: recipe for name, recipe in recipes.items() if recipe}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _entry(recipe: Recipe | None, candidates: list[str]) -> Any:
    if recipe is None:
        return {"from": None, "candidates": candidates}
    if recipe.transform == KEEP:
        return {"as": KEEP}
    sources = recipe.sources[0] if len(recipe.sources) == 1 else recipe.sources
    if recipe.transform == "copy":
        return sources
    extra = {} if recipe.forget_bias is None else {"forget_bias": recipe.forget_bias}
    return {"from": sources, "as": recipe.transform, **extra}


def _recipe(entry: Any, place: str) -> Recipe | None:
    fields = entry if isinstance(entry, dict) else {"from": entry}
    for key in fields:
        if key not in _FIELDS:
            raise InputError(f'{place}: "{key}" is unknown. Use "from", "as" or "forget_bias".')
    sources, transform = fields.get("from"), fields.get("as") or INFERRED
    forget_bias = fields.get("forget_bias")
    if transform == KEEP:
        return Recipe((), KEEP)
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
    return Recipe(
        tuple(name.strip().removesuffix(":0") for name in sources), transform, forget_bias
    )
