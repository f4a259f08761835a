"""`tf.contrib.training.HParams`: named settings that keep their types when overridden."""

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any

_ASSIGNMENT = re.compile(
    r"\s*([a-zA-Z][\w.]*)(?:\[\s*(\d+)\s*\])?\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))(?:$|,\s*)"
)


class HParams:
    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise ValueError("HParams cannot be read from a protocol buffer. Use parse_json.")
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"There is a hyperparameter or method named {name} already.")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"The list {name} cannot be empty.")
        self._hparam_types[name] = (type(value[0] if is_list else value), is_list)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"{name} takes {'a list' if is_list else 'one value'}, not {value!r}.")
        converted = [_converted(name, kind, item) for item in (value if is_list else [value])]
        setattr(self, name, converted if is_list else converted[0])

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> "HParams":
        """Overrides from text such as `rate=0.1,sizes=[1,2]`."""
        found: dict[str, Any] = {}
        position = 0
        while position < len(values):
            if not (match := _ASSIGNMENT.match(values, position)):
                raise ValueError(f"Cannot read the hyperparameters {values[position:]!r}.")
            position, (name, index, items, text) = match.end(), match.groups()
            if name not in self._hparam_types:
                raise ValueError(f"Unknown hyperparameter type for {name}")
            if name in found or index:
                raise ValueError(f"Give {name} once, and as a whole.")
            kind = self._hparam_types[name][0]
            words = [text] if items is None else filter(None, re.split("[ ,]", items))
            parsed = [_parsed(name, kind, word) for word in words]
            found[name] = parsed[0] if items is None else parsed
        return self.override_from_dict(found)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        values = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(values, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self._hparam_types else default

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"


def _parsed(name: str, kind: type, text: str) -> Any:
    if kind is bool and text in ("true", "True", "false", "False"):
        return text.lower() == "true"
    try:
        return bool(int(text)) if kind is bool else kind(text)
    except ValueError:
        raise ValueError(f"{name} takes a {kind.__name__}, not {text!r}.") from None


def _converted(name: str, kind: type, value: Any) -> Any:
    if kind is type(None):
        return value
    needed = {str: (str, bytes), int: numbers.Integral, float: numbers.Number}.get(kind, object)
    if not isinstance(value, needed) or (kind is bool) != isinstance(value, bool):  # type: ignore[arg-type]
        raise ValueError(f"{name} takes a {kind.__name__}, not {value!r}.")
    return value if isinstance(value, kind) else kind(value)
