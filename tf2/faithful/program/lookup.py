"""Vocabularies as `tf.lookup` tables, which fill themselves."""

from typing import Any

import tensorflow as tf

from tf2.faithful.program.context import remembered, store
from tf2.faithful.program.copying import evaluated

_LINE, _NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


def _table(content: Any, default: Any, buckets: int = 0) -> Any:
    def create() -> Any:
        with tf.init_scope():
            kind = tf.lookup.StaticVocabularyTable if buckets else tf.lookup.StaticHashTable
            table = kind(content(), buckets or default, experimental_is_anonymous=True)
        store().tables.append(table)
        return table

    return remembered("table", create)


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: Any = None,
    default_value: int = -1,
    name: Any = None,
) -> Any:
    columns = tf.string, _LINE, tf.int64, _NUMBER, vocab_size
    return _table(
        lambda: tf.lookup.TextFileInitializer(vocabulary_file, *columns),
        default_value,
        num_oov_buckets,
    )


def index_to_string_table_from_file(
    vocabulary_file: Any, vocab_size: Any = None, default_value: str = "UNK", name: Any = None
) -> Any:
    columns = tf.int64, _NUMBER, tf.string, _LINE, vocab_size
    return _table(lambda: tf.lookup.TextFileInitializer(vocabulary_file, *columns), default_value)


def _numbered(words: Any) -> tuple[tf.Tensor, tf.Tensor]:
    words = tf.convert_to_tensor(evaluated(words))
    return words, tf.range(tf.size(words, tf.int64))


def index_table_from_tensor(
    mapping: Any, num_oov_buckets: int = 0, default_value: int = -1, name: Any = None
) -> Any:
    return _table(
        lambda: tf.lookup.KeyValueTensorInitializer(*_numbered(mapping)),
        default_value,
        num_oov_buckets,
    )


def index_to_string_table_from_tensor(
    mapping: Any, default_value: str = "UNK", name: Any = None
) -> Any:
    return _table(
        lambda: tf.lookup.KeyValueTensorInitializer(*_numbered(mapping)[::-1]), default_value
    )
