"""What the converter knows about one old script, and the command that replaces it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from converters.flags import dialects
from converters.flags.dialects import Dialect
from converters.flags.invocation import Invocation
from converters.flags.shell import words
from converters.flags.translation import Translation
from lockstep_common.cli.options import Options, flag_specs
from lockstep_common.errors import InputError, suggestion

_PACKAGES = {"tf1": "legacy_tf1", "tf2": "tf2"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OldScript:
    name: str
    dialect: Dialect
    rules: Callable[[Translation], None] = lambda translation: None
    """Says what becomes of the flags that do not simply stay."""
    program: str = ""
    """Empty for the user's own script, which keeps running under its name."""
    telltale: str = ""
    """A value that marks a renamed copy as this script, and not another of the program's."""
    command: str = "train"
    legacy_command: str | None = None
    """Its name in `legacy_tf1` if that is another, or empty if that path has none."""
    options: Sequence[type[Options]] = ()
    """The new command's flags."""
    is_partial: bool = False
    """Whether it has flags that `dialect` lacks, because their definitions could not be read."""

    def module(self, target: str) -> str | None:
        if not self.program:
            return None
        if target == "tf2" or self.legacy_command == "":
            return f"tf2.{self.program}.{self.command}"
        return f"{_PACKAGES[target]}.{self.program}.{self.legacy_command or self.command}"


@dataclasses.dataclass(frozen=True)
class NewCommand:
    module: str
    """The module to run or, for the user's own program, its script."""
    flags: dict[str, Any]
    notes: list[str]
    start: list[str]
    """The words before the flags: launcher, interpreter and module."""
    arguments: list[list[str]]
    """The words of each flag."""

    @property
    def words(self) -> list[str]:
        return [*self.start, *(word for group in self.arguments for word in group)]

    def __str__(self) -> str:
        return words.join(self.words)

    def as_json(self) -> dict[str, Any]:
        flags = {name: _shown(value) for name, value in self.flags.items()}
        return {"module": self.module, "flags": flags, "notes": self.notes}


def convert_invocation(
    script: OldScript,
    invocation: Invocation,
    target: str,
    may_hold_flags: Callable[[str], bool] = lambda word: False,
) -> NewCommand:
    given = invocation.words[invocation.arguments :]
    reading = dialects.read(script.dialect, given, may_hold_flags)
    translation = Translation(reading, target)
    _note_surroundings(script, invocation, translation)
    script.rules(translation)
    _check(script, translation.flags, is_complete=not reading.forwarded)

    closing = [["--help"]] if reading.asks_for_help else []
    for group in reading.ignored:
        if script.is_partial:
            closing.append(group)
            translation.note(f"`{words.join(group)}` kept unread: no readable definition fits it.")
        elif script.program or dialects.is_flag(group[0]):
            translation.note(f"`{words.join(group)}` dropped: {_why_ignored(script, group[0])}")
        else:
            closing.append(group)  # The user's `main(argv)` got these words, and still does.
    missing = [f for f in script.dialect.flags if f.required and f.name not in reading.settings]
    if missing and not reading.forwarded and not reading.asks_for_help:
        names = ", ".join(flag.spellings[-1] if flag.spellings else flag.name for flag in missing)
        translation.note(f"The old program required {names}, which this command lacks.")

    module = script.module(target)
    return NewCommand(
        module or words.shown(invocation.words[invocation.arguments - 1]),
        translation.flags,
        translation.notes(),
        invocation.starting(module),
        translation.arguments() + closing,
    )


def _note_surroundings(script: OldScript, invocation: Invocation, translation: Translation) -> None:
    if script.program and invocation.script_name != script.name:
        taken = words.shown(invocation.script_name)
        translation.note(f"{taken} is taken to be {script.program}'s {script.name}.")
    if invocation.uses_python_2:
        translation.note("Python 2 cannot run the new command, so it uses `python`.")
    if translation.target == "tf1" and script.legacy_command == "":
        translation.note(f"Only tf2 has {script.command}. It reads TF1 checkpoints too.")


def _check(script: OldScript, flags: dict[str, Any], is_complete: bool) -> None:
    """Refuses now what the new command would refuse."""
    known = {name: value for name, value in flags.items() if not words.is_deferred(value)}
    try:
        for options in script.options:
            specs = flag_specs(options)
            values = {name: specs[name].parse(known[name]) for name in known if name in specs}
            if is_complete and len(known) == len(flags):
                options.from_values(values)
    except InputError as error:
        raise InputError(f"{script.program} would refuse this command: {error}") from None


def _why_ignored(script: OldScript, word: str) -> str:
    if not dialects.is_flag(word):
        return "it belongs to no flag, and the old program ignored it."
    name = words.shown(word.partition("=")[0]).lstrip("-")
    reason = "the old program had no flag spelled so, and silently ignored it."
    if not script.program:
        reason = f"{script.name} defines no such flag. Unless an import does, it was ignored."
    if any(name in flag_specs(options) for options in script.options):
        return f"{reason} Today --{name} exists; add it if it was meant to count."
    return reason + suggestion(f"--{name}", script.dialect.spellings)


def _shown(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return words.shown(value) if isinstance(value, str) else value
