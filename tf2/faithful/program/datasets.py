"""Slim's descriptions of data sets, and what reads and decodes their records."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program import internals, queues
from tf2.faithful.program.context import entered, remembered
from tf2.faithful.program.parts import building


class Dataset:
    def __init__(
        self,
        data_sources: Any,
        reader: Any,
        decoder: Any,
        num_samples: int,
        items_to_descriptions: Any,
        **more: Any,
    ) -> None:
        self.data_sources, self.reader, self.decoder = data_sources, reader, decoder
        self.num_samples, self.items_to_descriptions = num_samples, items_to_descriptions
        vars(self).update(more)


class Tensor:
    def __init__(self, tensor_key: str, *, shape: Any = None, default_value: Any = 0) -> None:
        self._key, self._shape, self._default = tensor_key, shape, default_value

    def tensors_to_item(self, parsed: dict[str, Any]) -> tf.Tensor:
        value = parsed[self._key]
        if isinstance(value, tf.SparseTensor):
            value = tf.sparse.to_dense(value, self._default)
        return value if self._shape is None else tf.reshape(value, self._shape)


class Image:
    def __init__(
        self,
        image_key: Any = None,
        format_key: Any = None,
        shape: Any = None,
        channels: int = 3,
        dtype: Any = tf.uint8,
    ) -> None:
        self._keys = image_key or "image/encoded", format_key or "image/format"
        self._shape, self._channels, self._dtype = shape, channels, dtype

    def tensors_to_item(self, parsed: dict[str, Any]) -> tf.Tensor:
        encoded, kind = (parsed[key] for key in self._keys)
        image = tf.cond(
            tf.strings.lower(kind) == "raw",
            lambda: tf.io.decode_raw(encoded, self._dtype),
            lambda: tf.cast(tf.io.decode_image(encoded, self._channels), self._dtype),
        )
        if self._shape is not None:
            return tf.reshape(image, self._shape)
        return tf.ensure_shape(image, [None, None, self._channels])


class ItemHandlerCallback:
    def __init__(self, keys: Any, func: Any) -> None:
        self.tensors_to_item = func


class TFExampleDecoder:
    def __init__(self, keys_to_features: dict[str, Any], items_to_handlers: dict[str, Any]) -> None:
        self._features, self._handlers = keys_to_features, items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._handlers)

    def decode(self, serialized_example: Any, items: Sequence[str] | None = None) -> list[Any]:
        parsed = tf.io.parse_single_example(serialized_example, self._features)
        return [self._handlers[item].tensors_to_item(parsed) for item in items or self._handlers]


def _files_of(sources: Any) -> list[str]:
    if not isinstance(sources, str):
        return [file for source in sources for file in _files_of(source)]
    if files := tf.io.gfile.glob(sources) if set("*?[") & set(sources) else [sources]:
        return files
    raise ValueError(f"No file matches {sources}.")


class DatasetDataProvider:
    """Gives the decoded items of one record at a time."""

    def __init__(
        self,
        dataset: Dataset,
        num_readers: int = 1,
        reader_kwargs: Any = None,
        shuffle: bool = True,
        num_epochs: Any = None,
        common_queue_capacity: int = 256,
        common_queue_min: int = 128,
        record_key: str = "record_key",
        seed: Any = None,
    ) -> None:
        def batches() -> queues.Queue:
            files = _files_of(dataset.data_sources)
            with entered(traced=None), building():
                names = queues.string_input_producer(files, num_epochs, shuffle, seed)
                readers = [dataset.reader(**reader_kwargs or {}) for _ in range(num_readers)]
                mixed = common_queue_capacity * shuffle
                return queues.batched([each.read(names) for each in readers], 1, 1, mixed, seed)

        self._dataset, self._key, self._batches = (
            dataset,
            record_key,
            remembered("records", batches),
        )
        self._items: dict[Any, dict[str, Any]] = {}
        """For each trace."""

    def get(self, items: Sequence[str]) -> list[Any]:
        if (graph := internals.current_graph()) not in self._items:
            (keys, records), decoder = self._batches.dequeue(), self._dataset.decoder
            values = [keys[0], *decoder.decode(records[0])]
            self._items[graph] = dict(zip(self.list_items(), values, strict=True))
        return [self._items[graph][item] for item in items]

    def list_items(self) -> list[str]:
        return [self._key, *self._dataset.decoder.list_items()]

    def num_samples(self) -> int:
        return self._dataset.num_samples
