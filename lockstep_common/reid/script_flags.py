"""Lets the original's functions take an old script's `FLAGS` as well as `Settings`."""

from collections.abc import Mapping
from typing import Any

from lockstep_common.options import flag_specs
from lockstep_common.reid.settings import Settings

_SCOPE_LISTS = ("trainable_scopes", "checkpoint_exclude_scopes")


def values_of(FLAGS: Any) -> dict[str, Any]:
    if isinstance(FLAGS, Settings):
        return FLAGS.values()
    if hasattr(FLAGS, "flag_values_dict"):
        return dict(FLAGS.flag_values_dict())
    return {name: getattr(FLAGS, name) for name in dir(FLAGS) if not name.startswith("_")}


def as_settings(FLAGS: Any) -> Settings:
    """None stands for the defaults."""
    if isinstance(FLAGS, Settings):
        return FLAGS
    values = {} if FLAGS is None else values_of(FLAGS)
    # To a script, an unset list of scopes is an empty one and not the stage's default.
    values |= {name: () for name in _SCOPE_LISTS if name in values and values[name] is None}
    known = flag_specs(Settings)
    return Settings.from_values({n: v for n, v in values.items() if n in known and v is not None})


def changed(FLAGS: Any, changes: Mapping[str, Any]) -> Any:
    """A changed copy of frozen `Settings`; other flags change in place, as in the original."""
    if isinstance(FLAGS, Settings):
        return FLAGS.updated(**changes)
    for name, value in changes.items():
        setattr(FLAGS, name, list(value) if isinstance(value, tuple) else value)
    return FLAGS
