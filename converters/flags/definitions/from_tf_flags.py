"""A `DEFINE_…` call as a definition."""

import dataclasses

from converters.flags.definitions.calls import DefiningCall
from converters.flags.definitions.definition import Definition, Unreadable, attribute_name
from converters.flags.dialects import OldFlag, Repeat, tf13_boolean
from converters.flags.readers import READERS, CommaList, Reader

_KINDS = {"string": str, "integer": int, "float": float, "boolean": bool, "bool": bool, "enum": str}
_LISTS = {"list": CommaList(), "spaceseplist": Reader(str.split)}
_OF_TF_13 = ("DEFINE_string", "DEFINE_integer", "DEFINE_float", "DEFINE_boolean", "DEFINE_bool")


def needs_absl(call: DefiningCall) -> bool:
    """Returns whether the call uses something that TF 1.3 did not have."""
    is_definition = call.name.startswith("DEFINE_")
    return is_definition and (call.name not in _OF_TF_13 or "short_name" in call.keywords)


def from_tf_flags(call: DefiningCall) -> Definition:
    name, variety = call.argument(0, "flag_name", "name"), call.name.removeprefix("DEFINE_")
    if not isinstance(name, str) or not name.strip("-"):
        raise Unreadable("its name shows only when the program runs")
    kind = str if variety in _LISTS else _KINDS.get(variety.removeprefix("multi_"))
    if kind is None:
        raise Unreadable(f"{call.name} has no plain counterpart")
    has_choices, is_repeated = variety.endswith("enum"), variety.startswith("multi_")
    help_text = call.argument(2 + has_choices, "docstring", "help")
    short_name = call.keywords.get("short_name")
    short_name = short_name if isinstance(short_name, str) else None
    old_flags = list(tf13_boolean(name))
    if kind is not bool:
        repeat = Repeat.COLLECTS if is_repeated else Repeat.REPLACES
        old_flags = [OldFlag(name, _LISTS.get(variety, READERS[kind]), repeat=repeat)]
    if short_name:
        old_flags[0] = dataclasses.replace(old_flags[0], options=(f"-{short_name}", f"--{name}"))

    definition = Definition(
        name=attribute_name(name),
        line=call.line,
        old_flags=[dataclasses.replace(flag, options=flag.spellings) for flag in old_flags],
        kind=kind,
        default=call.argument(1, "default_value", "default"),
        help=help_text if isinstance(help_text, str) else "",
        is_list=variety in _LISTS or is_repeated,
        is_repeated=is_repeated,
        choices=call.argument(2, "enum_values") if has_choices else None,
        required=call.keywords.get("required") is True,
        short_name=short_name,
    )
    definition.read_with(name=definition.name)
    if variety in _LISTS and isinstance(definition.default, str):
        definition.default = _LISTS[variety].read(definition.default)
    for place, bound in enumerate(("lower_bound", "upper_bound"), start=3):
        if variety in ("integer", "float") and type(call.argument(place, bound)) in (int, float):
            definition.bounds[bound] = call.argument(place, bound)
    return definition
