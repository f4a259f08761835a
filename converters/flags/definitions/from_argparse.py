"""An `add_argument` call as a definition."""

import ast
import re
from typing import Any

from converters.flags.definitions.calls import DefiningCall
from converters.flags.definitions.constants import Unknown
from converters.flags.definitions.definition import Definition, Unreadable, attribute_name
from converters.flags.dialects import OldFlag, Repeat
from converters.flags.readers import (
    FALSE_WORDS,
    READERS,
    TRUE_WORDS,
    BooleanWords,
    Reader,
    Truthiness,
)

_TYPES = {"int": int, "long": int, "float": float, "str": str, "unicode": str, "bool": bool}
_CONSTANTS = {"store_true": True, "store_false": False}
_REPEATS = {"append": Repeat.APPENDS, "extend": Repeat.APPENDS, "count": Repeat.COUNTS}


def from_argparse(call: DefiningCall) -> Definition | None:
    """Reads an `add_argument` call. Returns None for the help and version options."""
    options, keywords = call.arguments, call.keywords
    if not options or not all(isinstance(option, str) and option.strip("-") for option in options):
        raise Unreadable("its name shows only when the program runs")
    action = _last_word(keywords.get("action", "store"))
    if action in ("help", "version"):
        return None
    longest = next((option for option in options if option.startswith("--")), options[0])
    destination = keywords.get("dest")
    name = attribute_name(destination if isinstance(destination, str) else longest)
    is_positional = not options[0].startswith("-")
    if not is_positional and not all(option.startswith("-") for option in options):
        raise Unreadable("argparse would refuse its option names")
    default = keywords.get("default")
    is_suppressed = isinstance(default, Unknown) and _last_word(default) == "SUPPRESS"
    definition = Definition(
        name=name,
        line=call.line,
        old_flags=[OldFlag(name, options=tuple(options), positional=is_positional)],
        kind=str,
        default=None if is_suppressed else default,
        choices=keywords.get("choices"),
        required=keywords.get("required") is True,
        short_name=next((o[1] for o in options if re.fullmatch(r"-[A-Za-z]", o)), None),
    )
    if action in ("store", "append", "extend"):
        _takes_values(definition, keywords)
    else:
        _takes_no_value(definition, action, keywords)
    if action in _REPEATS:
        if definition.kind is bool:
            raise Unreadable("absl has no list of booleans")
        definition.read_with(repeat=_REPEATS[action])
        definition.is_list = definition.is_repeated = action != "count"
    if is_positional:
        definition.required = keywords.get("nargs") not in ("?", "*")
        definition.notes.append("It was a positional argument, and is a flag now.")
    definition.help = _help(keywords.get("help"), definition.default)
    return definition


def _takes_values(definition: Definition, keywords: dict[str, Any]) -> None:
    nargs = keywords.get("nargs")
    if isinstance(nargs, Unknown):
        nargs = {"OPTIONAL": "?", "ZERO_OR_MORE": "*", "ONE_OR_MORE": "+"}.get(_last_word(nargs), 0)
    if nargs not in (None, "?", "*", "+") and not (type(nargs) is int and nargs > 0):
        raise Unreadable("its nargs has no counterpart; absl leaves such words in argv")
    definition.is_list = nargs not in (None, "?")
    definition.kind, reader = _type_of(definition, keywords.get("type"))
    if definition.is_list and definition.kind is bool:
        raise Unreadable("absl has no list of booleans")
    # DEFINE_list would turn numbers into text.
    definition.is_repeated = definition.is_list and definition.kind is not str
    const = keywords.get("const")
    definition.read_with(reader=reader, nargs=nargs, const=const)
    if nargs == "?" and definition.kind is not bool and not definition.old_flags[0].positional:
        definition.notes.append("It could stand without a value, and now needs one.")


def _takes_no_value(definition: Definition, action: str, keywords: dict[str, Any]) -> None:
    if action == "count":
        definition.kind = int
        definition.notes.append("It counted its repetitions, and now takes the number.")
        definition.read_with(nargs=0)
    elif action == "BooleanOptionalAction":
        options = definition.old_flags[0].options
        negative = tuple(f"--no-{option[2:]}" for option in options if option.startswith("--"))
        definition.kind = bool
        definition.read_with(nargs=0, const=True)
        definition.old_flags.append(
            OldFlag(definition.name, options=negative, nargs=0, const=False)
        )
    elif action in (*_CONSTANTS, "store_const"):
        const = _CONSTANTS.get(action, keywords.get("const"))
        if type(const) not in _TYPES.values():
            raise Unreadable("what it stores is not a boolean, number or text")
        definition.kind = type(const)
        definition.read_with(nargs=0, const=const)
        if action in _CONSTANTS and "default" not in keywords:
            definition.default = not const
    else:
        raise Unreadable(f"absl has no action {action}")
    if definition.kind is not bool or action == "store_false":
        definition.short_name = None  # Under absl, the bare short name would mean something else.


def _type_of(definition: Definition, declared: Any) -> tuple[type, Reader]:
    default = definition.default
    sample = default[0] if isinstance(default, list) and default and definition.is_list else default
    implied = type(sample) if type(sample) in _TYPES.values() else str
    name = _last_word(declared)
    if declared is None:
        if implied is not str:
            definition.notes.append(
                f"It had no type, so a given value was text. It is now {implied.__name__}, like "
                "its default."
            )
        kind = implied
    elif isinstance(declared, Unknown) and name in _TYPES:
        kind = _TYPES[name]
    elif reader := _boolean_reader(declared, name, implied):
        return bool, reader
    else:
        definition.notes.append(
            f"Its type `{name}` is not carried over. It is {implied.__name__} now; apply the "
            "type where the flag is read."
        )
        return implied, READERS[implied]
    if kind is bool:
        definition.notes.append(
            "Any text but the empty one meant true, `False` included. Under absl, =false is false."
        )
        return bool, Truthiness()
    return kind, READERS[kind]


def _boolean_reader(declared: Any, name: str, implied: type) -> BooleanWords | None:
    """Returns the words that a `str2bool` function or lambda compares with, if it is one."""
    node = declared.node if isinstance(declared, Unknown) else ast.Pass()
    compared = {
        constant.value
        for comparison in ast.walk(node)
        if isinstance(comparison, ast.Compare)
        for constant in ast.walk(comparison)
        if isinstance(constant, ast.Constant) and isinstance(constant.value, str)
    }
    ignores_case = bool(re.search(r"\.(lower|upper|casefold)\(", ast.unparse(node)))
    compared = {word.lower() for word in compared} if ignores_case else compared
    true = frozenset(word for word in compared if word.lower() in TRUE_WORDS)
    false = frozenset(word for word in compared if word.lower() in FALSE_WORDS)
    if not (implied is bool or "bool" in name.lower() or "true" in map(str.lower, true)):
        return None
    if not true and not false:
        return BooleanWords()
    otherwise = None if true and false else not true
    return BooleanWords(true=true, false=false, otherwise=otherwise, ignores_case=ignores_case)


def _help(text: Any, default: Any) -> str:
    if not isinstance(text, str):
        return ""
    shown = default.source if isinstance(default, Unknown) else str(default)
    return re.sub(r"%%|%\(default\)[\d.]*\w", lambda m: "%" if m[0] == "%%" else shown, text)


def _last_word(value: Any) -> str:
    """Returns `SUPPRESS` for `argparse.SUPPRESS`, and text as it is."""
    if not isinstance(value, Unknown):
        return value if isinstance(value, str) else ""
    return value.node.attr if isinstance(value.node, ast.Attribute) else value.source
