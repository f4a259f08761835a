"""What rewritten code calls, as `_lockstep.NAME`, in place of an operator or a built-in function.

NumPy is imported only once the script has done so, since it reads its settings at its import.
"""

import builtins
import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from legacy_tf1.runtime.old_operators import OPERATORS, REMOVED_METHODS
from legacy_tf1.runtime.python2 import semantics as python2

__all__ = ["python2"]
Operator = Callable[[Any, Any], Any]
_NEAREST = 0
survey: Any = None
"""What instrumented code reports to."""


class _IsNumpy(dict[type, bool]):
    def __missing__(self, kind: type) -> bool:
        bases = {(base.__module__, base.__name__) for base in kind.__mro__}
        self[kind] = not bases.isdisjoint({("numpy", "ndarray"), ("numpy", "generic")})
        return self[kind]


_IS_NUMPY = _IsNumpy()


@functools.cache
def _old_numpy() -> Any:
    from legacy_tf1.runtime.removed import promotion

    return promotion


def _promoting(plain: Operator, in_place: bool = False) -> Operator:
    divides = plain in (operator.truediv, operator.itruediv)

    def apply(left: Any, right: Any) -> Any:
        if _IS_NUMPY[type(left)] or _IS_NUMPY[type(right)]:
            left, right = _old_numpy().promoted(left, right, in_place, divides)
        return plain(left, right)

    return apply


for _name in OPERATORS.values():
    globals()[_name] = _promoting(getattr(operator, _name))
    globals()[f"i{_name}"] = _promoting(getattr(operator, f"i{_name.rstrip('_')}"), in_place=True)
div = _promoting(python2.divide)
idiv = _promoting(functools.partial(python2.divide, in_place=True), in_place=True)
_add = _promoting(operator.add)


def item(owner: Any, index: Any) -> Any:
    if type(index) is list and _IS_NUMPY[type(owner)]:
        index = _old_numpy().old_index(index)
    return owner[index]


def assigning(owner: Any) -> Any:
    return _old_numpy().OldAssignment(owner) if _IS_NUMPY[type(owner)] else owner


def number(value: Any) -> Any:
    """Unwraps an array of one element, which NumPy once took for a number."""
    return value.item() if _IS_NUMPY[type(value)] and value.size == 1 else value


def formatted(template: str, values: Any) -> str:
    try:
        return template % values
    except TypeError:
        return template % tuple(map(number, values if isinstance(values, tuple) else (values,)))


def method(owner: Any, name: str) -> Any:
    if name == "resize":
        image = sys.modules.get("PIL.Image")
        is_image = image is not None and isinstance(owner, image.Image)
        return functools.partial(_resize, owner) if is_image else owner.resize
    is_lost = not hasattr(owner, name) and hasattr(owner, "tobytes")
    return getattr(owner, REMOVED_METHODS[name] if is_lost else name)


def _resize(image: Any, size: Any, resample: int = _NEAREST, *more: Any, **options: Any) -> Any:
    """Pillow took the nearest pixel by default, and NumPy's numbers for a size."""
    return image.resize(tuple(map(operator.index, size)), resample, *more, **options)


def builtin(function: Any) -> Any:
    """Returns the old form of a built-in function, and anything else of its name as it is."""
    return _OLD_BUILTINS.get(id(function), function)


def _sum(items: Iterable[Any], start: Any = 0) -> Any:
    return functools.reduce(_add, items, start)


def _type(value: Any) -> Any:
    """TF1 had one class for all tensors of a graph."""
    kind = type(value)
    if kind.__name__ != "SymbolicTensor":
        return kind
    return next(base for base in kind.__mro__ if base.__name__ == "Tensor")


_OLD_BUILTINS = {id(builtins.sum): _sum, id(type): _type}
