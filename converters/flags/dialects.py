"""Reads an old command line with argparse, which TF 1.3's `tf.app.flags` used too."""

import argparse
import dataclasses
import enum
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from converters.flags.readers import TEXT, TF13_BOOLEAN, BracketedNumbers, Reader
from converters.flags.shell import words
from lockstep_common.errors import InputError, suggestion


class Repeat(enum.Enum):
    """What giving a flag again does."""

    REPLACES = enum.auto()
    APPENDS = enum.auto()
    """To the default, as argparse does."""
    COLLECTS = enum.auto()
    """In place of the default, as absl's `DEFINE_multi_…` does."""
    COUNTS = enum.auto()


@dataclasses.dataclass(frozen=True)
class OldFlag:
    """One `add_argument`. Several may set the same `name`, as `--x` and `--nox` do."""

    name: str
    reader: Reader = TEXT
    options: tuple[str, ...] = ()
    """Its spellings, if not just `--name`."""
    nargs: int | str | None = None
    const: Any = None
    """The value when no word follows."""
    choices: Sequence[Any] | None = None
    required: bool = False
    positional: bool = False
    repeat: Repeat = Repeat.REPLACES
    initial: Any = None
    """The default, which appending and counting start from."""

    @property
    def spellings(self) -> tuple[str, ...]:
        return () if self.positional else self.options or (f"--{self.name}",)


def tf13_boolean(name: str) -> tuple[OldFlag, OldFlag]:
    """Declares a flag as `DEFINE_boolean` did in TensorFlow 1.3."""
    return (
        OldFlag(name, TF13_BOOLEAN, nargs="?", const=True),
        OldFlag(name, options=(f"--no{name}",), nargs=0, const=False),
    )


def typed(reader: Reader, names: str) -> list[OldFlag]:
    """Declares a plain `--name VALUE` flag for each of these space-separated names."""
    return [OldFlag(name, reader) for name in names.split()]


@dataclasses.dataclass(frozen=True)
class Dialect:
    flags: Sequence[OldFlag]
    ignores_unknown: bool = False
    """As `parse_known_args` and `tf.app.flags` do."""
    abbreviates: bool = True

    @property
    def spellings(self) -> list[str]:
        return [spelling for flag in self.flags for spelling in flag.spellings]

    def knows(self, word: str, *, exactly: bool = False) -> bool:
        option = word.partition("=")[0]
        if not option.startswith("--"):
            return option[:2] in self.spellings or option in self.spellings
        return any(s == option or (not exactly and s.startswith(option)) for s in self.spellings)


@dataclasses.dataclass(frozen=True)
class Setting:
    """A flag's final value, and how the command line gave it."""

    flag: OldFlag
    value: Any
    option: str
    given: tuple[str, ...]
    remarks: tuple[str, ...]
    segment: int
    """How many groups of forwarded words stand before it."""
    is_joined: bool = False
    """Whether its value followed an `=`."""

    @property
    def written(self) -> str:
        if self.is_joined:
            return words.join([f"{self.option}={self.given[0]}"])
        return words.join([self.option, *self.given] if self.option else self.given)


@dataclasses.dataclass
class Reading:
    settings: dict[str, Setting] = dataclasses.field(default_factory=dict)
    ignored: list[list[str]] = dataclasses.field(default_factory=list)
    """Each unknown flag with the words after it, and each stray word."""
    forwarded: list[list[str]] = dataclasses.field(default_factory=list)
    """Words such as `"$@"`, which may turn into any flags when the script runs."""
    asks_for_help: bool = False


def is_flag(word: str) -> bool:
    return bool(re.match(r"--?[^\s\d.-][^\s=]*(=|$)", word))


def read(
    dialect: Dialect,
    arguments: Sequence[str],
    may_hold_flags: Callable[[str], bool] = lambda word: False,
) -> Reading:
    """Returns the settings that the old program took from these arguments."""
    reading = Reading()
    arguments = list(_with_lists_apart(dialect, arguments))
    for number, (segment, forwarded) in enumerate(_segments(dialect, arguments, may_hold_flags)):
        uses, left_over = _parse(dialect, segment)
        for use in uses:
            if use.flag is _HELP:
                reading.asks_for_help = True
            else:
                earlier = reading.settings.pop(use.flag.name, None)
                reading.settings[use.flag.name] = _setting(use, earlier, number)
        reading.ignored += [[segment[i] for i in group] for group in _grouped(segment, left_over)]
        reading.forwarded += [forwarded] if forwarded else []
    if reading.ignored and not dialect.ignores_unknown:
        _refuse(dialect, reading.ignored[0][0])
    return reading


class _Use(NamedTuple):
    flag: OldFlag
    option: str
    given: tuple[str, ...]
    is_joined: bool = False


class _Numbered(str):
    """argparse hands back the very objects that it did not use, so they can carry their place."""

    place: int


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(
            f"The old program refused this too: {words.shown(message)}. Correct the command."
        )


_HELP = OldFlag("help", nargs=0)


def _parse(dialect: Dialect, arguments: Sequence[str]) -> tuple[list[_Use], list[int]]:
    """Returns each use of a flag, in order, and the places of the words that were left over."""
    uses: list[_Use] = []

    class Record(argparse.Action):
        def __call__(self, _: Any, __: Any, values: Any, option: str | None = None) -> None:
            given = [values] if isinstance(values, str) else values or []
            if given or option:
                written = _as_written(option, arguments, dialect) if option else ""
                is_joined = len(given) == 1 and f"{written}={given[0]}" in arguments
                uses.append(_Use(flags[int(self.dest)], written, tuple(map(str, given)), is_joined))

    parser = _Parser(add_help=False, allow_abbrev=dialect.abbreviates)
    flags = [*dialect.flags, _HELP]
    help_options = [option for option in ("-h", "--help") if option not in dialect.spellings]
    for number, flag in enumerate(flags):
        common: dict[str, Any] = {"action": Record, "nargs": flag.nargs}
        if flag.positional:
            parser.add_argument(str(number), metavar=flag.name, **common).required = False
        elif spellings := (help_options if flag is _HELP else flag.spellings):
            parser.add_argument(*spellings, dest=str(number), **common)
    numbered = [_Numbered(word) for word in arguments]
    for place, word in enumerate(numbered):
        word.place = place
    left_over = parser.parse_known_args(numbered)[1]
    if strays := [word for word in left_over if not isinstance(word, _Numbered)]:
        _refuse(dialect, strays[0])  # The unknown rest of joined short options.
    return uses, [word.place for word in left_over if isinstance(word, _Numbered)]


def _as_written(option: str, arguments: Sequence[str], dialect: Dialect) -> str:
    """Returns the abbreviation that argparse took for this option, if it was not written out."""
    written = [word.partition("=")[0] for word in arguments if re.match(r"--[^=]", word)]
    shorter = [w for w in written if option.startswith(w) and w not in dialect.spellings]
    return shorter[-1] if shorter and option not in written else option


def _grouped(arguments: Sequence[str], left_over: Sequence[int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for place in left_over:
        follows = bool(groups) and groups[-1][-1] == place - 1
        if follows and not is_flag(arguments[place]):
            groups[-1].append(place)
        else:
            groups.append([place])
    return groups


def _segments(
    dialect: Dialect, arguments: list[str], may_hold_flags: Callable[[str], bool]
) -> Iterator[tuple[list[str], list[str]]]:
    """Runs of words that can be read now, each with the words to forward after it."""
    for place, word in enumerate(arguments):
        if may_hold_flags(word) and _is_complete(dialect, arguments[:place]):
            *earlier, (last, _) = _segments(dialect, arguments[:place], lambda word: False)
            yield from (*earlier, (last, [word]))
            yield from _segments(dialect, arguments[place + 1 :], may_hold_flags)
            return
    start = 0
    if words.is_deferred(arguments):
        for group in _grouped(arguments, _parse(dialect, arguments)[1]):
            if words.is_deferred(arguments[group[0]].partition("=")[0]):
                yield arguments[start : group[0]], [arguments[place] for place in group]
                start = group[-1] + 1
    yield arguments[start:], []


def _is_complete(dialect: Dialect, arguments: Sequence[str]) -> bool:
    """Returns whether no flag is still waiting for its value."""
    try:
        _parse(dialect, arguments)
    except InputError:
        return False
    return True


def _with_lists_apart(dialect: Dialect, arguments: Sequence[str]) -> Iterator[str]:
    """Separates a bracketed list from its flag.

    After `--lr=[0.1,` argparse would take no more words, so the flag is set apart.
    """
    lists = Dialect([flag for flag in dialect.flags if isinstance(flag.reader, BracketedNumbers)])
    for word in arguments:
        option, _, value = word.partition("=")
        yield from (option, value) if value.startswith("[") and lists.knows(option) else (word,)


def _setting(use: _Use, earlier: Setting | None, segment: int) -> Setting:
    flag, given = use.flag, use.given
    texts = (" ".join(given),) if isinstance(flag.reader, BracketedNumbers) else given
    values = [_value(use, text) for text in texts]
    remarks = [remark for text in texts if (remark := flag.reader.remark(text))]
    value: Any
    if flag.nargs not in (None, "?", 0) and not isinstance(flag.reader, BracketedNumbers):
        value = values
    elif not values and flag.nargs is None:
        raise InputError(f"{use.option} has no value. Give it one.")
    else:
        value = values[0] if values else flag.const
    so_far = earlier.value if earlier else flag.initial
    if flag.repeat is Repeat.COUNTS:
        value = (so_far or 0) + 1
    elif flag.repeat is not Repeat.REPLACES:
        so_far = so_far if earlier or flag.repeat is Repeat.APPENDS else None
        value = [*(so_far or []), *(value if isinstance(value, list) else [value])]
    elif earlier and earlier.value != value:
        remarks.append(f"it overrode the earlier `{earlier.written}`")
    return Setting(flag, value, use.option, given, tuple(remarks), segment, use.is_joined)


def _value(use: _Use, text: str) -> Any:
    flag = use.flag
    if words.is_deferred(text):
        return flag.reader.defer(text)
    name = use.option or flag.name
    try:
        value = flag.reader.read(text)
    except ValueError:
        raise InputError(f"{name} takes {flag.reader.wanted}, not {text!r}. Correct it.") from None
    if flag.choices is not None and value not in flag.choices:
        choices = [str(choice) for choice in flag.choices]
        hint = suggestion(text, choices) or " Correct it."
        raise InputError(f"{name} takes one of {', '.join(choices)}, not {text!r}.{hint}")
    return value


def _refuse(dialect: Dialect, word: str) -> NoReturn:
    if not is_flag(word):
        raise InputError(
            f"{words.shown(word)!r} belongs to no flag, so the old program refused it too. "
            "Remove it, or quote it together with the word before."
        )
    option = words.shown(word.partition("=")[0])
    hint = suggestion(option, dialect.spellings) or " Remove it."
    raise InputError(f"The old program had no flag {option}, and refused it.{hint}")
