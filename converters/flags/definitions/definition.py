"""One flag of the user's program: how it was read, and how absl is to define it."""

import dataclasses
import re
from typing import Any

from converters.flags.dialects import OldFlag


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
    """`batch_size` for `--batch-size`."""
    return re.sub(r"[^\w.]", "_", option.lstrip("-"))
