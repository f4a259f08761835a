"""The fate of each old flag on its way into the new command."""

import dataclasses
import enum
import itertools
from collections.abc import Mapping
from typing import Any

from absl import flags

from converters.flags.dialects import Reading, Setting
from converters.flags.shell import words
from lockstep_common.cli.options import spell
from lockstep_common.errors import InputError


def flag_words(name: str, value: Any, *, repeated: bool = False) -> list[str]:
    """Spells a flag and its value as command-line words.

    `repeated` is for absl's `DEFINE_multi_…`, which takes the flag once for each item.
    """
    if not isinstance(value, list | tuple):
        text = spell(value)
        return [f"--{name}", text] if words.has_pattern(text) else [f"--{name}={text}"]
    items = [spell(item) for item in value]
    if not repeated:
        return [f"--{name}={_with_commas(name, items)}"]
    return [word for item in items for word in _each(name, item)]


def _each(name: str, item: str) -> list[str]:
    if not words.may_split(item):
        return flag_words(name, item)
    command = f"$(printf -- '--{name}=%s ' {words.quote(item)})"
    return [words.expansion(command, words.Quoting.BARE)]


def _with_commas(name: str, items: list[str]) -> str:
    if any(map(words.may_split, items)):
        cells = [item if words.is_deferred(item) else spell([item]) for item in items]
        return words.output_of(f'set -- {words.join(cells)}; IFS=,; printf %s "$*"')
    text = spell(items)
    for item in items:
        if item != item.strip():
            raise InputError(
                f"--{name}: absl strips the space around a list's items, so {words.shown(item)!r} "
                "would change. Rename it without that space."
            )
    if flags.ListParser().parse(text) != items:
        raise InputError(f"--{name}: an absl list cannot hold {items!r}. Rename those items.")
    return text


class Fate(enum.Enum):
    KEPT = "kept"
    RENAMED = "renamed"
    TRANSLATED = "translated"
    DROPPED = "dropped"


@dataclasses.dataclass
class _Outcome:
    fate: Fate
    reasons: list[str]
    new_names: list[str]


class Translation:
    """Starts with every flag kept. A program's rules then rename, translate and drop."""

    def __init__(self, reading: Reading, target: str = "tf2") -> None:
        self.target = target
        self.old: Mapping[str, Setting] = reading.settings
        self.flags: dict[str, Any] = {name: old.value for name, old in self.old.items()}
        self.repeated: set[str] = set()
        """The lists that take their flag once for each item, and not commas."""
        self._forwarded = reading.forwarded
        self._outcomes = {name: _first_outcome(old) for name, old in self.old.items()}
        self._general: list[str] = []

    def rename(self, name: str, new_name: str, reason: str) -> None:
        if name in self.flags:
            self.translate(name, {new_name: self.flags[name]}, reason)
            self._outcomes[name].fate = Fate.RENAMED

    def translate(self, name: str, flags: Mapping[str, Any], reason: str) -> None:
        pairs = [flags.items() if n == name else [(n, value)] for n, value in self.flags.items()]
        self.flags = dict(itertools.chain(*pairs))
        reasons = [reason, *self.old[name].remarks]
        self._outcomes[name] = _Outcome(Fate.TRANSLATED, reasons, list(flags))

    def drop(self, name: str, reason: str) -> None:
        if name in self.flags:
            del self.flags[name]
            self._outcomes[name] = _Outcome(Fate.DROPPED, [reason], [])

    def explain(self, name: str, reason: str) -> None:
        if name in self.flags:
            self._outcomes[name].reasons.append(reason)

    def without_effect(self, *names: str) -> None:
        for name in names:
            self.explain(name, "it had no effect, and still has none")

    def supply(self, defaults: Mapping[str, Any], reason: str) -> None:
        """Sets the flags that the old command left out."""
        missing = {name: value for name, value in defaults.items() if name not in self.flags}
        self.flags = missing | self.flags
        if missing:
            self.note(f"Supplied {', '.join(f'--{name}' for name in missing)}: {reason}.")

    def note(self, text: str) -> None:
        self._general.append(text)

    def arguments(self) -> list[list[str]]:
        """Returns each flag's words, in an order that keeps which setting overrides which."""
        segments = {
            new_name: self.old[name].segment
            for name, outcome in self._outcomes.items()
            for new_name in outcome.new_names
        }
        ordered = []
        for segment, forwarded in enumerate([*self._forwarded, []]):
            ordered += [self._words(n) for n in self.flags if segments.get(n, 0) == segment]
            ordered += [forwarded]
        return [group for group in ordered if group]

    def notes(self) -> list[str]:
        """Returns a line for each flag that did not simply stay, then the general ones."""
        lines = []
        for name, outcome in self._outcomes.items():
            if not outcome.reasons:
                continue
            new = " ".join(words.join(self._words(new_name)) for new_name in outcome.new_names)
            result = f" to `{new}`" if outcome.fate in (Fate.RENAMED, Fate.TRANSLATED) else ""
            reasons = "; ".join(outcome.reasons)
            lines.append(f"`{self.old[name].written}` {outcome.fate.value}{result}: {reasons}.")
        lines += [
            f"`{words.join(group)}` is passed on unread. What it holds must be in today's "
            "spelling: --name=value, and lists with commas."
            for group in self._forwarded
        ]
        return lines + self._general

    def _words(self, name: str) -> list[str]:
        return flag_words(name, self.flags[name], repeated=name in self.repeated)


def _first_outcome(old: Setting) -> _Outcome:
    name, fate, reasons = old.flag.name, Fate.KEPT, []
    if old.flag.positional:
        fate, reasons = Fate.TRANSLATED, ["the positional argument is a flag now"]
    elif old.option not in (f"--{name}", f"--no{name}"):
        fate, reasons = Fate.RENAMED, ["each flag now has one name"]
    elif not old.given and old.option == f"--{name}" and old.value is not True:
        fate, reasons = Fate.TRANSLATED, ["absl needs the value that it stood for"]
    is_as_absl_reads_it = old.is_joined and old.given[0].lower() == str(old.value).lower()
    if old.given and old.flag.reader.is_boolean and not is_as_absl_reads_it:
        fate, reasons = Fate.TRANSLATED, ["absl takes a boolean's value only after `=`"]
    elif len(old.given) > 1 or (isinstance(old.value, list) and words.is_deferred(old.value)):
        fate, reasons = Fate.TRANSLATED, ["absl takes one word after a flag"]
    return _Outcome(fate, list(old.remarks) or reasons, [name])
