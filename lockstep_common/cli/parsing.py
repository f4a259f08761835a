"""Reads a command line with absl, and turns wrong input into exit status 2."""

import dataclasses
import itertools
import os
import textwrap
from collections.abc import Sequence
from typing import Any

from absl import flags, logging

from lockstep_common.cli.flagfiles import Word, expand_flagfiles
from lockstep_common.cli.options import AnyOptions, FlagSpec, Options, flag_specs, spell
from lockstep_common.errors import InputError, suggestion


@dataclasses.dataclass(frozen=True)
class CommandLine:
    """The flags that were given, by name, and the words that are not flags."""

    values: dict[str, Any]
    words: list[str]
    origins: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each word or `--name` that came from a flagfile, the file and the line."""

    def options(self, options: type[AnyOptions]) -> AnyOptions:
        specs = flag_specs(options)
        values = {name: value for name, value in self.values.items() if name in specs}
        for name, value in values.items():
            try:
                specs[name].parse(value)
            except InputError as error:
                raise Word(name, self.origins.get(f"--{name}", "")).error(str(error)) from None
        return options.from_values(values)

    def expect(self, *names: str) -> list[str]:
        """Returns the positional arguments, and raises unless they are exactly the named ones."""
        if len(self.words) < len(names):
            raise InputError(f"{names[len(self.words)]} is missing. See --help.")
        if len(self.words) > len(names):
            word = self.words[len(names)]
            advice = "Lists are written with commas, as in --name=a,b. See --help."
            if self.origins.get(word):
                advice = "Start a flag with -- and a title or comment with #."
            raise Word(word, self.origins.get(word, "")).error(
                f"Unexpected argument {word!r}. {advice}"
            )
        return self.words


def parse(
    arguments: Sequence[str],
    usage: str,
    *shown: type[Options],
    unlisted: Sequence[type[Options]] = (),
) -> CommandLine:
    """Parses the flags of these classes. A name that two classes share is one flag."""
    specs = _merged_specs(*shown, *unlisted)
    expanded = list(expand_flagfiles([Word(argument) for argument in arguments], specs))
    arguments = [word.text for word in expanded]
    origins = {
        text.partition("=")[0] if text.startswith("-") else text: origin
        for text, origin in expanded
    }
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(before_separator(arguments)):
        print(help_text(usage, *shown))
        raise SystemExit(0)
    _refuse_stray_booleans(before_separator(arguments), specs)
    # A registry of its own keeps these flags apart from absl's and from other programs'.
    registry = flags.FlagValues()
    for spec in specs.values():
        define = flags.DEFINE_boolean if spec.is_switch else flags.DEFINE_string
        define(spec.name, None, spec.help, flag_values=registry)
    for own in flags.FLAGS.get_flags_for_module(logging):
        if own.name not in specs:
            registry[own.name] = own
    flags.DEFINE_boolean("only_check_args", False, "Exit after parsing.", flag_values=registry)
    try:
        words = registry(["", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        unknown = f"--{error.flagname}"
        hint = suggestion(unknown, [f"--{name}" for name in specs])
        word = Word(unknown, origins.get(unknown, ""))
        raise word.error(f"Unknown flag {unknown}.{hint}") from None
    except flags.Error as error:
        named = (origin for text, origin in origins.items() if f"flag {text}=" in str(error))
        raise Word("", next(named, "")).error(f"{error}. See --help.") from None
    values = {n: _at_home(registry[n].value, s) for n, s in specs.items() if registry[n].present}
    line = CommandLine(values, words, origins)
    if registry.only_check_args:
        for options in shown:
            line.options(options)
        raise SystemExit(0)
    return line


def read(arguments: Sequence[str], usage: str, *classes: type[Options]) -> list[Any]:
    """Parses a command line that has only flags, and returns an instance of each class."""
    line = parse(arguments, usage, *classes)
    line.expect()
    return [line.options(options) for options in classes]


def help_text(usage: str, *classes: type[Options]) -> str:
    lines = [textwrap.dedent(usage).strip(), "", "Flags:"]
    quirks = {n: text for c in classes for n, text in getattr(c, "QUIRKS", {}).items()}
    for spec in _merged_specs(*classes).values():
        choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
        default = f" Default: {spell(spec.default)}." if spell(spec.default) else ""
        lines.append(f"  --{'[no]' if spec.is_switch else ''}{spec.name}")
        paragraphs = [spec.help + choices + default]
        if spec.name == "fix":
            paragraphs += [f"{name}: {text}" for name, text in quirks.items()]
        lines += [textwrap.indent(textwrap.fill(text, 92), " " * 6) for text in paragraphs]
    lines += ["  --flagfile", "      Read more flags from a file, one per line."]
    return "\n".join([*lines, "", "absl's own flags, such as --verbosity and --pdb, work too."])


def _merged_specs(*classes: type[Options]) -> dict[str, FlagSpec]:
    specs: dict[str, FlagSpec] = {}
    for options in classes:
        for name, spec in flag_specs(options).items():
            specs.setdefault(name, spec)
    return specs


def _at_home(value: Any, spec: FlagSpec) -> Any:
    """Expands the `~` in a value such as `--output=~/run`, which no shell does."""
    is_path = spec.kind is str and not spec.model and value.startswith("~/")
    return os.path.expanduser(value) if is_path else value


def before_separator(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _refuse_stray_booleans(arguments: Sequence[str], specs: dict[str, FlagSpec]) -> None:
    """Raises for `--flag False`, which absl would read as true and a stray word."""
    switches = {name for name, spec in specs.items() if spec.is_switch}
    for argument, following in itertools.pairwise(arguments):
        name = argument.lstrip("-")
        name = name if name in switches else name.removeprefix("no")
        if argument.startswith("-") and name in switches and following.lower() in ("true", "false"):
            raise InputError(
                f"`{argument} {following}` would ignore the word {following}. "
                f"Write --{name}=true or --{name}=false."
            )
