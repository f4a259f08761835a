"""The tables of `tf.contrib.lookup` whose arguments had other names."""

from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.internals import lookup_ops


class HashTable(tf.lookup.StaticHashTable):
    def __init__(
        self, initializer: Any, default_value: Any, shared_name: Any = None, name: Any = None
    ) -> None:
        super().__init__(initializer, default_value, name)

    @property
    def init(self) -> Any:
        return self.initializer


def index_table_from_tensor(mapping: Any, *more: Any, **options: Any) -> Any:
    return lookup_ops.index_table_from_tensor(mapping, *more, **options)


def index_to_string_table_from_tensor(mapping: Any, *more: Any, **options: Any) -> Any:
    return lookup_ops.index_to_string_table_from_tensor(mapping, *more, **options)
