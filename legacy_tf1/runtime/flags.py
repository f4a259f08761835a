"""`tf.app.flags` as in 1.15, which also takes what only TensorFlow 1.4 and earlier took."""

import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

from absl import flags

_EARLIER_NAMES = {"flag_name": "name", "default_value": "default", "docstring": "help"}
_defined: set[str] = set()


class _Flags:
    """absl's flags, parsed at the first read. Unknown flags and new attributes are let through."""

    def __init__(self) -> None:
        vars(self)["_lists_values"] = False

    def _parse_flags(self, args: list[str] | None = None) -> list[str]:
        vars(self)["_lists_values"] = True
        return flags.FLAGS(sys.argv if args is None else ["", *args], known_only=True)[1:]

    def __getattr__(self, name: str) -> Any:
        is_table = name.endswith("__flags")  # Python puts a class's name before it.
        if (is_table or name in flags.FLAGS) and not flags.FLAGS.is_parsed():
            flags.FLAGS(sys.argv, known_only=True)
        if not is_table:
            return getattr(flags.FLAGS, name)
        # Only the earlier versions had `_parse_flags`, and there the table held the values.
        if self._lists_values:
            return {flag: flags.FLAGS[flag].value for flag in flags.FLAGS if flag in _defined}
        return {flag: flags.FLAGS[flag] for flag in flags.FLAGS}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in flags.FLAGS:
            flags.DEFINE(
                flags.ArgumentParser(), name, None, "", serializer=flags.ArgumentSerializer()
            )
            _defined.add(name)
        setattr(flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(flags.FLAGS, name)

    def __call__(self, *arguments: Any, **options: Any) -> list[str]:
        return flags.FLAGS(*arguments, **options)

    def __getitem__(self, name: str) -> Any:
        return flags.FLAGS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(flags.FLAGS)

    def __len__(self) -> int:
        return len(flags.FLAGS)

    def __str__(self) -> str:
        return str(flags.FLAGS)


def _define(kind: str, *arguments: Any, **keywords: Any) -> Any:
    given = dict(zip(("name", "default", "help"), arguments, strict=False))
    given |= {_EARLIER_NAMES.get(key, key): value for key, value in keywords.items()}
    name, default, text = (given.pop(key) for key in ("name", "default", "help"))
    if name in flags.FLAGS and name not in _defined:
        delattr(flags.FLAGS, name)  # absl has its own `log_dir`.
    _defined.add(name)
    given.setdefault("module_name", _caller())
    define = getattr(flags, f"DEFINE_{kind}")
    if kind == "boolean":
        _warn_of_stray_word(name)
    try:
        return define(name, default, text, *arguments[3:], **given)
    except flags.IllegalFlagValueError:  # A default was not checked, so 1e6 stayed a float.
        holder = define(name, None, text, *arguments[3:], **given)
        flags.FLAGS[name].default = flags.FLAGS[name].value = default
        return holder


def _caller() -> str:
    name = sys._getframe(2).f_globals.get("__name__", "")
    return sys.argv[0] if name == "__main__" else name


def _warn_of_stray_word(name: str) -> None:
    for word, following in itertools.pairwise(sys.argv):
        if word == f"--{name}" and following.lower() == "false":
            print(
                f"Warning: `{word} {following}` means true, as in TensorFlow 1.15. Up to 1.4 it "
                f"meant false; for that, write {word}=false.",
                file=sys.stderr,
            )


FLAGS = _Flags()
DEFINE_string = functools.partial(_define, "string")
DEFINE_integer = functools.partial(_define, "integer")
DEFINE_float = functools.partial(_define, "float")
DEFINE_boolean = functools.partial(_define, "boolean")
