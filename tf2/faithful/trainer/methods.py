"""Lets a trainer's compiled methods outlive the last name for the trainer."""

import functools
from typing import Any

import tensorflow as tf


class _BoundMethod:
    def __init__(self, owner: object, function: Any) -> None:
        self._owner, self._function = owner, function
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def bind_methods(owner: object) -> None:
    """A `tf.function` holds its object only weakly, so `load().predict(x)` would find it gone."""
    for name, member in vars(type(owner)).items():
        if isinstance(member, tf.types.experimental.GenericFunction):
            setattr(owner, name, _BoundMethod(owner, getattr(owner, name)))
