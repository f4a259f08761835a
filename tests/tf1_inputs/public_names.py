"""Prints TensorFlow's public names, or, given a file of them, those that it lacks."""
import functools
import sys
import types

import tensorflow as tf


def names_in(module, path):
    for name in sorted(dir(module)):
        if not name.startswith("_") and name not in ("compat", "contrib", "raw_ops", "experimental"):
            value = getattr(module, name)
            if not isinstance(value, types.ModuleType):
                yield path + name
            elif "_api" in value.__name__ or ".api." in value.__name__:
                yield from names_in(value, path + name + ".")


for name in open(sys.argv[1]).read().split() if sys.argv[1:] else names_in(tf, ""):
    try:
        functools.reduce(getattr, name.split("."), tf)
    except AttributeError as error:
        assert any(word in str(error) for word in name.split(".")), error
        print(name)
    else:
        sys.argv[1:] or print(name)
