"""All the flags that a source defines, as a module and as a script to convert commands for."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from converters.flags.definitions.absl_module import absl_module
from converters.flags.definitions.calls import DefiningCall, find_calls
from converters.flags.definitions.definition import (
    Definition,
    Unreadable,
    adapt_to_absl,
    attribute_name,
)
from converters.flags.definitions.from_argparse import from_argparse
from converters.flags.definitions.from_tf_flags import from_tf_flags, needs_absl
from converters.flags.definitions.python_source import read_python
from converters.flags.dialects import Dialect, OldFlag
from converters.flags.old_script import OldScript
from converters.flags.readers import TF13_BOOLEAN
from converters.flags.translation import Translation
from lockstep_common.errors import InputError


@dataclasses.dataclass(frozen=True)
class Definitions:
    path: Path
    flags: Sequence[Definition]
    general_notes: Sequence[str]
    calls: Sequence[DefiningCall]
    is_partial: bool
    """Whether some definition could not be read."""

    @property
    def module(self) -> str:
        """Returns the source of a module that defines these flags with absl."""
        return absl_module(self.flags, self.general_notes)

    @property
    def notes(self) -> list[str]:
        own = [f"Line {f.line}: {f.name}: {note}" for f in self.flags for note in f.notes]
        return [*own, *self.general_notes]

    @property
    def script(self) -> OldScript:
        names = [call.name for call in self.calls]
        is_lenient = "parse_known_args" in names or any("DEFINE_" in name for name in names)
        dialect = Dialect(
            [flag for definition in self.flags for flag in definition.old_flags],
            ignores_unknown=is_lenient or self.is_partial,
            # An unread flag must not pass for the abbreviation of another.
            abbreviates=not self.is_partial
            and all(call.keywords.get("allow_abbrev") is not False for call in self.calls),
        )
        return OldScript(
            name=self.path.name, dialect=dialect, rules=self._translate, is_partial=self.is_partial
        )

    def _translate(self, translation: Translation) -> None:
        for definition in self.flags:
            name = definition.name
            if name not in translation.flags:
                continue
            old = translation.old[name]
            if old.value == [] and definition.is_repeated:
                translation.drop(name, "absl cannot be given an empty list of numbers")
            elif not isinstance(old.value, list | bool | int | float | str):
                translation.drop(name, "absl cannot be given None, or a value that is no constant")
            is_apart = old.given and not old.is_joined
            if old.flag.reader == TF13_BOOLEAN and is_apart and any(map(needs_absl, self.calls)):
                translation.explain(
                    name,
                    "it is read as in TF 1.3, but this source needs a later version, where it "
                    "meant true whatever word followed",
                )
            if definition.new_name:
                translation.rename(name, definition.new_name, f"{name} is absl's or TensorFlow's")
            if definition.is_repeated:
                translation.repeated.add(definition.absl_name)
        for note in self.general_notes:
            translation.note(f"{self.path.name}: {note}")


def read_definitions(path: str | Path) -> Definitions:
    """Reads the argparse and `tf.app.flags` definitions of a source without importing it."""
    path = Path(path)
    try:
        calls = find_calls(read_python(path))
    except RecursionError:
        raise InputError(f"{path} has an expression too deep to read. Shorten it.") from None
    found: dict[str, Definition] = {}
    notes: list[str] = []
    for call in calls:
        try:
            if definition := _definition(call, calls):
                _add(definition, found)
        except Unreadable as reason:
            named = f" of {name}" if isinstance(name := call.argument(0), str) else ""
            notes.append(f"Line {call.line}: the {call.name}{named} is left out: {reason}.")
    if not found:
        raise InputError(
            f"{path} has no argparse or tf.app.flags definition that can be read. "
            f"{notes[0] + ' ' if notes else ''}Give the file that calls add_argument or DEFINE_…."
        )
    for call in calls:
        _amend(call, found)
    adapt_to_absl(list(found.values()), prefix=path.stem)
    remarks = [remark for call in calls for remark in _remarks(call)]
    is_partial = bool(notes) or any("parents" in call.keywords for call in calls)
    return Definitions(path, list(found.values()), notes + remarks, calls, is_partial)


def _definition(call: DefiningCall, calls: Sequence[DefiningCall]) -> Definition | None:
    if call.name == "add_subparsers":
        name = dest if isinstance(dest := call.keywords.get("dest"), str) else "command"
        commands = [other.argument(0, "name") for other in calls if other.name == "add_parser"]
        note = "The subcommand is a flag now, and every subcommand's flags are defined together."
        old_flags = [OldFlag(name, positional=True)]
        return Definition(
            name=name, line=call.line, old_flags=old_flags, kind=str, choices=commands, notes=[note]
        )
    if call.name != "add_argument" and not call.name.startswith("DEFINE_"):
        return None
    if not call.is_complete:
        raise Unreadable("its arguments show only when the program runs")
    return from_argparse(call) if call.name == "add_argument" else from_tf_flags(call)


def _add(definition: Definition, found: dict[str, Definition]) -> None:
    """Adds a definition.

    Options with one `dest`, such as `--cuda` and `--no-cuda`, become one flag.
    """
    taken = {s for known in found.values() for flag in known.old_flags for s in flag.spellings}
    first = found.setdefault(definition.name, definition)
    fresh = [
        dataclasses.replace(flag, options=spellings)
        for flag in definition.old_flags
        if (spellings := tuple(s for s in flag.spellings if s not in taken))
        or (flag.positional and first is definition)
    ]
    if first is definition:
        if not fresh:
            del found[definition.name]
            raise Unreadable("an earlier flag has its spelling")
        first.old_flags = fresh
    elif (first.kind, first.is_list) != (definition.kind, definition.is_list):
        raise Unreadable(f"line {first.line} defines {first.name} with another type")
    elif fresh:
        first.old_flags += fresh
        first.help = first.help or definition.help
    elif repr(first.default) != repr(definition.default):
        first.notes.append(f"Line {definition.line} defines it again with another default.")


def _amend(call: DefiningCall, found: dict[str, Definition]) -> None:
    if call.name == "set_defaults":
        for name in call.keywords.keys() & found.keys():
            found[name].default = call.keywords[name]
    elif call.name.startswith("mark_flag"):
        names = call.argument(0, "flag_name", "flag_names")
        for name in names if isinstance(names, list) else [names]:
            definition = found.get(attribute_name(name)) if isinstance(name, str) else None
            if definition and definition.default is None:
                definition.required = True


def _remarks(call: DefiningCall) -> list[str]:
    if call.name == "add_mutually_exclusive_group":
        return [f"Line {call.line}: the flags of this group no longer exclude each other."]
    if call.name == "add_argument" and call.keywords.get("action") == "version":
        return [f"Line {call.line}: the version option is left out, since it holds no value."]
    if call.name == "ArgumentParser":
        return [
            f"Line {call.line}: {keyword} is not followed; {advice}."
            for keyword, advice in (
                ("parents", "a parser from another file needs its own conversion"),
                ("fromfile_prefix_chars", "absl has --flagfile for that"),
                ("argument_default", "such defaults are None here"),
            )
            if keyword in call.keywords
        ]
    return []
