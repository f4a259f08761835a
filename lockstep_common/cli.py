"""Reading a command line with absl, and turning wrong input into exit status 2."""

import dataclasses
import io
import itertools
import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from absl import flags

from lockstep_common import console
from lockstep_common.errors import InputError, suggestion
from lockstep_common.options import AnyOptions, FlagSpec, Options, flag_specs, spell
from lockstep_common.tables import read_lines


@dataclasses.dataclass(frozen=True)
class CommandLine:
    """The flags that were given, by name, and the words that are not flags."""

    values: dict[str, Any]
    words: list[str]

    def options(self, options: type[AnyOptions]) -> AnyOptions:
        known = flag_specs(options)
        return options.from_values({n: v for n, v in self.values.items() if n in known})

    def expect(self, *names: str) -> list[str]:
        """The words, which must be exactly the named ones."""
        if len(self.words) < len(names):
            raise InputError(f"{names[len(self.words)]} is missing. See --help.")
        if len(self.words) > len(names):
            raise InputError(
                f"Unexpected argument {self.words[len(names)]!r}. "
                "Lists are written with commas, as in --name=a,b. See --help."
            )
        return self.words


def parse(
    arguments: Sequence[str],
    usage: str,
    *shown: type[Options],
    unlisted: Sequence[type[Options]] = (),
) -> CommandLine:
    """Parses the flags of these classes. A name that two classes share is one flag."""
    arguments = list(_expand_flagfiles(arguments))
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(_before_separator(arguments)):
        print(help_text(usage, *shown))
        raise SystemExit(0)
    specs = _merged_specs(*shown, *unlisted)
    _refuse_stray_booleans(_before_separator(arguments), specs)
    # A registry of its own keeps these flags apart from absl's and from other programs'.
    registry = flags.FlagValues()
    for spec in specs.values():
        define = flags.DEFINE_boolean if _is_switch(spec) else flags.DEFINE_string
        define(spec.name, None, spec.help, flag_values=registry)
    try:
        words = registry(["", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{name}" for name in specs])
        raise InputError(f"Unknown flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise InputError(f"{error}. See --help.") from None
    return CommandLine({n: registry[n].value for n in specs if registry[n].present}, words)


def help_text(usage: str, *classes: type[Options]) -> str:
    lines = [textwrap.dedent(usage).strip(), "", "Flags:"]
    quirks = {n: text for c in classes for n, text in getattr(c, "QUIRKS", {}).items()}
    for spec in _merged_specs(*classes).values():
        choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
        default = f" Default: {spell(spec.default)}." if spell(spec.default) else ""
        lines.append(f"  --{'[no]' if _is_switch(spec) else ''}{spec.name}")
        paragraphs = [spec.help + choices + default]
        if spec.name == "fix":
            paragraphs += [f"{name}: {text}" for name, text in quirks.items()]
        lines += [textwrap.indent(textwrap.fill(text, 92), " " * 6) for text in paragraphs]
    return "\n".join([*lines, "  --flagfile", "      Read more flags from a file, one per line."])


def exit_status(main: Callable[[], int | None]) -> int:
    """Runs a command. Wrong input gives one message and status 2, without a traceback."""
    try:
        return main() or 0
    except InputError as error:
        console.notice(f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has gone; Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        console.notice(f"Error: {place}{error.strerror or error}. Check the path and the disk.")
    except KeyboardInterrupt:
        console.notice("Interrupted.")
        return 130
    return 2


def launch(main: Callable[[Sequence[str]], int | None]) -> NoReturn:
    """The entry point of a script whose `main` takes the arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    raise SystemExit(exit_status(lambda: main(sys.argv[1:])))


def _merged_specs(*classes: type[Options]) -> dict[str, FlagSpec]:
    specs: dict[str, FlagSpec] = {}
    for options in classes:
        for name, spec in flag_specs(options).items():
            specs.setdefault(name, spec)
    return specs


def _is_switch(spec: FlagSpec) -> bool:
    return spec.kind is bool and not spec.is_list


def _before_separator(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _refuse_stray_booleans(arguments: Sequence[str], specs: dict[str, FlagSpec]) -> None:
    """absl reads `--flag False` as true and a stray word, the opposite of what was meant."""
    switches = {name for name, spec in specs.items() if _is_switch(spec)}
    for argument, following in itertools.pairwise(arguments):
        name = argument.lstrip("-")
        name = name if name in switches else name.removeprefix("no")
        if argument.startswith("-") and name in switches and following.lower() in ("true", "false"):
            raise InputError(
                f"`{argument} {following}` would ignore the word {following}. "
                f"Write --{name}=true or --{name}=false."
            )


def _expand_flagfiles(arguments: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """absl's flagfiles, also with a byte-order mark or in UTF-16, which absl would misread."""
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if argument == "--":
            yield from (argument, *remaining)
        elif name in ("--flagfile", "-flagfile"):
            path = Path(value if has_value else next(remaining, "")).expanduser()
            if path.resolve() in within:
                raise InputError(f"{path} includes itself through --flagfile. Remove that line.")
            lines = [line.strip() for _, line in read_lines(path)]
            kept = [line for line in lines if line and not line.startswith(("#", "//"))]
            yield from _expand_flagfiles(kept, (*within, path.resolve()))
        else:
            yield argument
