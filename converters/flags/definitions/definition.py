"""One flag of the user's program: how it was read, and how absl is to define it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from converters.flags.definitions.constants import Unknown
from converters.flags.dialects import OldFlag
from converters.flags.readers import NUMBER, TEXT, CommaList


@dataclasses.dataclass(kw_only=True)
class Definition:
    name: str
    """As the old code read it: `args.name` or `FLAGS.name`."""
    line: int
    old_flags: list[OldFlag]
    kind: type
    """bool, int, float or str; of the items, for a list."""
    default: Any = None
    help: str = ""
    is_list: bool = False
    is_repeated: bool = False
    """A list that takes its flag once for each item: `DEFINE_multi_…`."""
    choices: list[Any] | None = None
    required: bool = False
    short_name: str | None = None
    bounds: dict[str, float] = dataclasses.field(default_factory=dict)
    new_name: str = ""
    """Set where absl has the old name for itself."""
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def absl_name(self) -> str:
        return self.new_name or self.name

    def read_with(self, **changes: Any) -> None:
        self.old_flags = [dataclasses.replace(flag, **changes) for flag in self.old_flags]


class Unreadable(Exception):
    """A definition that cannot be carried over. The message says why."""


def attribute_name(option: str) -> str:
    """Converts a flag's spelling to its attribute: `batch_size` for `--batch-size`."""
    return re.sub(r"[^\w.]", "_", option.lstrip("-"))


_ABSL_NAMES = """? alsologtostderr flagfile help helpfull helpshort helpxml log_dir logger_levels
    logtostderr only_check_args only_check_flags pdb pdb_post_mortem profile_file run_with_pdb
    run_with_profiling showprefixforinfo stderrthreshold undefok use_cprofile_for_profiling v
    verbosity"""
_TENSORFLOW_NAMES = """delta_threshold hbm_oom_exit op_conversion_fallback_to_while_loop
    runtime_oom_exit test_random_seed test_randomize_ordering_seed test_srcdir test_tmpdir
    tt_check_filter tt_single_core_summaries xml_output_file"""
RESERVED_NAMES = frozenset(_ABSL_NAMES.split() + _TENSORFLOW_NAMES.split())


def adapt_to_absl(definitions: Sequence[Definition], prefix: str) -> None:
    """Adapts the definitions to absl. `prefix` goes before a name that absl has for itself."""
    taken = {*RESERVED_NAMES, *(definition.name for definition in definitions)}
    for definition in definitions:
        _mend_names(definition, attribute_name(prefix), taken)
        _mend_default(definition)
        _mend_limits(definition)
        definition.read_with(required=definition.required, initial=definition.default)


def _mend_names(definition: Definition, prefix: str, taken: set[str]) -> None:
    if definition.name in RESERVED_NAMES:
        new_name = f"{prefix}_{definition.name}"
        while new_name in taken:
            new_name = f"my_{new_name}"
        definition.new_name = new_name
        taken.add(new_name)
        definition.notes.append(
            f"absl or TensorFlow has a flag {definition.name} of its own, so it is {new_name} now. "
            f"Read FLAGS.{new_name}."
        )
    short_name = definition.short_name
    if short_name in taken:
        definition.short_name = None
        if short_name != definition.name:
            definition.notes.append(f"Its short name -{short_name} is taken, and is left out.")
    elif short_name:
        taken.add(short_name)


def _mend_default(definition: Definition) -> None:
    default = definition.default
    if default is None:
        return
    if not _is_plain(default):
        source = default.source if isinstance(default, Unknown) else "a structure"
        definition.default = None
        definition.notes.append(
            f"Its default, `{source}`, is not a plain constant, and is None here. "
            f"Give it with FLAGS.set_default({definition.absl_name!r}, ...)."
        )
        return
    if isinstance(default, list) and not definition.is_list:
        definition.kind, definition.is_list = str, True
        definition.read_with(reader=CommaList())
        definition.notes.append(
            "absl refuses a list as the default of a flag with one value, so it is a list flag "
            "now. A given value arrives as a list of strings, no longer as one string."
        )
    items = default if isinstance(default, list) else [default]
    if definition.is_list and not definition.is_repeated:
        definition.default = items  # DEFINE_list takes any list as it is.
        return
    fractions = [item for item in items if isinstance(item, float) and not item.is_integer()]
    if definition.kind is int and fractions:
        definition.kind = float
        definition.read_with(reader=NUMBER)
        definition.notes.append(
            f"absl refuses the default {fractions[0]} on an integer flag, so it takes floats now. "
            "If Python 2 rounded a division down here, write that whole number instead."
        )
    try:
        fixed = [_as_kind(definition, item) for item in items]
    except (ValueError, OverflowError):
        definition.default = None
        definition.notes.append(f"Its default {default!r} does not fit its type, and is None here.")
        return
    definition.default = fixed if definition.is_list else fixed[0]
    widened = definition.kind is float and all(type(item) in (int, float) for item in items)
    if repr(definition.default) != repr(default) and not widened:
        definition.notes.append(
            f"Its default {default!r} is written {definition.default!r}, as absl needs its type."
        )


def _as_kind(definition: Definition, item: Any) -> Any:
    reader = definition.old_flags[0].reader
    if isinstance(item, str) and reader != TEXT:
        return reader.read(item)  # argparse passed a text default through the type.
    if isinstance(item, list) or item is None:
        raise ValueError(item)
    return definition.kind(item)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _mend_limits(definition: Definition) -> None:
    if definition.required and definition.default is not None:
        definition.default = None
        definition.notes.append("It is required, so its default, which was never used, is gone.")
    choices = (
        list(definition.choices) if isinstance(definition.choices, dict) else definition.choices
    )
    if choices is None or definition.kind is bool:
        definition.choices = None
        return
    if not (isinstance(choices, list) and choices and _is_plain(choices)):
        definition.choices = None
        definition.notes.append("Its choices are not a constant list, and are not checked here.")
        return
    default = definition.default
    defaults = default if isinstance(default, list) else [] if default is None else [default]
    if outside := [item for item in defaults if item not in choices]:
        definition.notes.append(f"absl checks defaults too, so {outside[0]!r} is a choice now.")
    definition.choices = choices + outside
    if not isinstance(definition.old_flags[0].reader, CommaList):
        definition.read_with(choices=definition.choices)
