"""Frozen dataclasses whose fields are command-line flags."""

import dataclasses
import functools
import inspect
import math
import os
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from lockstep_common.errors import InputError, suggestion

T = TypeVar("T")
AnyOptions = TypeVar("AnyOptions", bound="Options")


def flag(
    default: T,
    help: str,
    *,
    choices: Sequence[str] | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    model: bool = False,
) -> T:
    """Declares a field. `model` marks one that defines the network, so checkpoints carry it on."""
    limits = {"choices": choices, "minimum": minimum, "maximum": maximum}
    return dataclasses.field(default=default, metadata={"help": help, "model": model, **limits})


@dataclasses.dataclass(frozen=True)
class FlagSpec:
    """One field, which is a bool, int, float or str, an optional one, or a tuple of them."""

    name: str
    default: Any
    kind: type
    is_list: bool
    help: str
    model: bool
    choices: Sequence[str] | None
    minimum: float | None
    maximum: float | None

    @property
    def is_switch(self) -> bool:
        return self.kind is bool and not self.is_list

    def parse(self, value: Any) -> Any:
        """Converts and checks text from a command line, or a Python or JSON value."""
        if value is None and self.default is None:
            return None
        if not self.is_list:
            return self._parse_one(value)
        if isinstance(value, str):
            try:
                value = flags.ListParser().parse(value)
            except ValueError as error:
                raise InputError(f"--{self.name}: {error}") from error
        return tuple(self._parse_one(item) for item in value)

    def _parse_one(self, value: Any) -> Any:
        if self.kind is str:
            parsed = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        else:
            parser, wanted = _PARSERS[self.kind]
            try:
                parsed = parser.parse(str(value))
            except ValueError:
                raise InputError(f"--{self.name} takes {wanted}, not {value!r}.") from None
        self._check(parsed)
        return parsed

    def _check(self, value: Any) -> None:
        if self.choices is not None and value not in self.choices:
            raise InputError(
                f"--{self.name} takes one of {', '.join(self.choices)}, not {value!r}."
                + suggestion(value, self.choices)
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"--{self.name} must be finite, not {value}.")
        if self.minimum is not None and value < self.minimum:
            raise InputError(f"--{self.name} must be at least {self.minimum}, not {value}.")
        if self.maximum is not None and value > self.maximum:
            raise InputError(f"--{self.name} must be at most {self.maximum}, not {value}.")


_PARSERS: dict[type, tuple[Any, str]] = {
    bool: (flags.BooleanParser(), "true or false"),
    int: (flags.IntegerParser(), "a whole number"),
    float: (flags.FloatParser(), "a number"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every set of flags. Values are converted and checked on construction."""

    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, spec in flag_specs(type(self)).items():
            object.__setattr__(self, name, spec.parse(getattr(self, name)))

    @classmethod
    def from_values(cls: type[AnyOptions], values: Mapping[str, Any]) -> AnyOptions:
        """Builds from flag names and values, remembering that these were chosen."""
        _refuse_unknown(cls, values)
        return cls(**values, given=frozenset(values))

    def updated(self: AnyOptions, **values: Any) -> AnyOptions:
        _refuse_unknown(type(self), values)
        return dataclasses.replace(self, **values, given=self.given | set(values))

    def is_given(self, name: str) -> bool:
        """Returns whether someone chose this value, as opposed to leaving the default."""
        return name in self.given or getattr(self, name) != flag_specs(type(self))[name].default

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in flag_specs(type(self))}

    def require(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) in (None, "", ()):
                raise InputError(f"--{name} is required: {flag_specs(type(self))[name].help}")


def _flag_specs(options: type) -> dict[str, FlagSpec]:
    """Returns the flags of an `Options` class by name, its own before those that it inherits."""
    hints = typing.get_type_hints(options)
    own = inspect.get_annotations(options)
    specs = {}
    for field in sorted(dataclasses.fields(options), key=lambda field: field.name not in own):
        if "help" not in field.metadata:
            continue
        kind = hints[field.name]
        if typing.get_origin(kind) in (types.UnionType, typing.Union):
            kind = typing.get_args(kind)[0]
        is_list = typing.get_origin(kind) is tuple
        kind = typing.get_args(kind)[0] if is_list else kind
        specs[field.name] = FlagSpec(field.name, field.default, kind, is_list, **field.metadata)
    return specs


flag_specs: Callable[[type], dict[str, FlagSpec]] = functools.cache(_flag_specs)


def spell(value: object) -> str:
    """Formats a value as it is written on a command line."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return flags.CsvListSerializer(",").serialize([spell(item) for item in value])
    return "" if value is None else str(value)


def refuse_other_flags(
    given: Collection[str], allowed: Collection[type[Options]], why: str, also: Collection[str] = ()
) -> None:
    """Raises for a flag that no allowed class has. `why` completes `--NAME does not apply …`."""
    known = {name for options in allowed for name in flag_specs(options)}
    for name in given:
        if name not in known and name not in also:
            raise InputError(f"--{name} does not apply {why}. Drop it.")


def refuse_without(given: Collection[str], names: Collection[str], needed: str) -> None:
    for name in given:
        if name in names:
            raise InputError(f"--{name} needs {needed}. Add that, or drop it.")


def _refuse_unknown(options: type[Options], values: Mapping[str, Any]) -> None:
    known = flag_specs(options)
    for name in values:
        if name not in known:
            hint = suggestion(f"--{name}", [f"--{other}" for other in known])
            raise InputError(f"Unknown flag --{name}.{hint}")
