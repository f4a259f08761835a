"""Python 2's strings of bytes.

ASCII text stays a `str`, as does `unicode`. Any other string of bytes is a `Bytes`, which counts
and slices by byte, equals the text that it encodes in UTF-8, and suits every binary interface.
"""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

_WITH_STRINGS = """center count endswith expandtabs find index join ljust lower lstrip partition
    replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase
    title translate upper zfill capitalize"""
_BETWEEN_BYTES = ("hex", "base64", "zlib", "zip", "bz2", "quopri")
_MOST_RESULTS_SEARCHED = 32
PATTERN_METHODS = {"search": 2, "match": 2, "findall": 2, "finditer": 2, "compile": 1}
PATTERN_METHODS |= {"split": 3, "sub": 4, "subn": 4}
"""Where the module's function of each name has its flags."""


def text_of(value: Any) -> Any:
    return bytes.decode(value, "utf-8", "surrogateescape") if isinstance(value, bytes) else value


def raw_of(value: Any) -> Any:
    """Returns plain bytes for a string of either kind, also inside a tuple."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, tuple):
        return tuple(map(raw_of, value))
    return bytes(memoryview(value)) if isinstance(value, Bytes) else value


def is_unicode(value: Any) -> bool:
    return isinstance(value, str) and not value.isascii()


def narrowed(raw: bytes) -> "str | Bytes":
    return raw.decode() if raw.isascii() else Bytes(raw)


class Bytes(bytes):
    def __str__(self) -> str:
        return text_of(self)

    def __repr__(self) -> str:
        return super().__repr__().removeprefix("b")

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> Any:
        return bytes, (raw_of(self),)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Bytes([found] if isinstance(found, int) else found)

    def __iter__(self) -> Iterator[Any]:
        return map(_SINGLES.__getitem__, super().__iter__())

    def __add__(self, other: Any) -> Any:
        if is_unicode(other):
            return str(self) + other
        return (
            Bytes(super().__add__(raw_of(other)))
            if isinstance(other, str | bytes)
            else NotImplemented
        )

    def __radd__(self, other: Any) -> Any:
        if is_unicode(other):
            return other + str(self)
        return (
            Bytes(raw_of(other) + raw_of(self))
            if isinstance(other, str | bytes)
            else NotImplemented
        )

    def __mod__(self, values: Any) -> Any:
        return Bytes(raw_of(str(self) % values))

    def format(self, *values: Any, **named: Any) -> "Bytes":
        return Bytes(raw_of(str(self).format(*values, **named)))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> Any:
        if encoding.replace("-", "_") == "string_escape":
            return narrowed(codecs.escape_decode(self)[0])
        if encoding in _BETWEEN_BYTES:
            return Bytes(codecs.getdecoder(encoding)(raw_of(self))[0])  # type: ignore[arg-type]
        return super().decode(encoding, errors)

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> "Bytes":
        if encoding.replace("-", "_") == "string_escape":
            return Bytes(codecs.escape_encode(raw_of(self))[0])
        if encoding in _BETWEEN_BYTES:
            return Bytes(codecs.encode(raw_of(self), encoding))
        return Bytes(super().decode().encode(encoding, errors))


def _taking_text(name: str) -> Callable[..., Any]:
    def method(self: Bytes, *arguments: Any) -> Any:
        if name == "join":
            arguments = ([*map(raw_of, arguments[0])],)
        return as_old_strings(getattr(bytes, name)(self, *map(raw_of, arguments)))

    return method


for _name in _WITH_STRINGS.split():
    setattr(Bytes, _name, _taking_text(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "contains", "mul", "rmul"):
    setattr(Bytes, f"__{_name}__", _taking_text(f"__{_name}__"))
_SINGLES = [Bytes([code]) for code in range(256)]


def as_old_strings(value: Any) -> Any:
    """Turns the bytes that a call returned into `Bytes`, also in a list, a tuple or an array."""
    kind = type(value)
    if kind is bytes:
        return Bytes(value)
    if kind is list or kind is tuple:
        is_short = len(value) <= _MOST_RESULTS_SEARCHED
        if any(
            type(item) is bytes or _holds_bytes(item) for item in (value if is_short else value[:1])
        ):
            return kind(map(as_old_strings, value))
    elif _holds_bytes(value) and value.flags.writeable:
        for place, item in enumerate(value.flat):
            value.flat[place] = as_old_strings(item)
    return value


def _holds_bytes(value: Any) -> bool:
    """Returns whether it is an array of strings, as a Session gives."""
    is_array = type(value).__name__ == "ndarray" and value.dtype.kind == "O" and value.size
    return bool(is_array) and type(value.flat[0]) is bytes


def text_method(owner: str, name: str) -> Callable[..., Any]:
    """Returns a method of `str` that takes `Bytes` too."""

    def method(*arguments: Any, **keywords: Any) -> Any:
        if name == "join":
            arguments = (list(arguments[0]),)
        given = arguments[0] if name == "join" else arguments
        if not any(isinstance(value, bytes) for value in given):
            return getattr(owner, name)(*arguments, **keywords)
        if not any(map(is_unicode, (owner, *given))):
            return getattr(Bytes(raw_of(owner)), name)(*arguments)
        texts = [*map(text_of, given)]
        return owner.join(texts) if name == "join" else getattr(owner, name)(*texts)

    return method


def recoding(owner: str, name: str) -> Callable[..., Any]:
    """Returns `encode` or `decode` of a `str`."""

    def method(encoding: str = "utf-8", errors: str = "strict") -> Any:
        if is_unicode(owner):  # What came from the system, such as a file's name, is decoded.
            return owner if name == "decode" else owner.encode(encoding, errors)
        return getattr(Bytes(raw_of(owner)), name)(encoding, errors)

    return method


def pattern_method(owner: Any, name: str) -> Callable[..., Any]:
    """Returns a function of `re`, or a pattern's method. Classes such as `\\w` were ASCII's."""

    def method(*arguments: Any, **keywords: Any) -> Any:
        pattern, rest, place = owner, list(arguments), PATTERN_METHODS[name]
        if owner is re:
            flags = rest.pop(place) if rest[place:] else keywords.pop("flags", 0)
            pattern = rest.pop(0) if rest else keywords.pop("pattern")
            pattern = pattern if isinstance(pattern, re.Pattern) else _compiled(pattern, flags)
        if name == "compile":
            return pattern
        subject = keywords["string"] if "string" in keywords else rest[name.startswith("sub")]
        convert = raw_of if isinstance(subject, bytes) else text_of
        if isinstance(subject, bytes) != isinstance(pattern.pattern, bytes):
            pattern = re.compile(convert(pattern.pattern), pattern.flags & ~re.UNICODE)
        if rest and callable(replace := rest[0]):
            rest[0] = lambda found: convert(replace(found))
        return getattr(pattern, name)(*map(convert, rest), **keywords)

    return method


@functools.lru_cache(512)
def _compiled(pattern: Any, flags: int) -> re.Pattern[Any]:
    is_unicode_aware = flags & re.UNICODE or "(?u" in text_of(pattern)
    if isinstance(pattern, bytes):
        return re.compile(raw_of(pattern), flags & ~re.UNICODE)
    return re.compile(pattern, flags if is_unicode_aware else flags | re.ASCII)
