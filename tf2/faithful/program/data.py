"""Iterators over `tf.data` that steps share, and that start again only when they are told to."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf2.faithful.program import internals
from tf2.faithful.program.context import remembered, store
from tf2.faithful.program.copying import evaluated, ops_behind
from tf2.faithful.program.symbols import note_twins

substitutes: list[Callable[[list[tf.Tensor]], list[tf.Tensor]]] = []
"""The last of these gives a step other tensors for those of its batch, so that a test can."""


def taken(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    """Passes on the tensors that a step takes from a pipeline."""
    if substitutes and tf.is_symbolic_tensor(tensors[0]):
        tensors = substitutes[-1](tensors)
    note_twins(remembered("batch", lambda: tensors), tensors)
    return tensors


def output_types(dataset: Any) -> Any:
    return tf.nest.map_structure(lambda spec: spec.dtype, dataset.element_spec)


def output_shapes(dataset: Any) -> Any:
    return tf.nest.map_structure(lambda spec: spec.shape, dataset.element_spec)


class Iterator:
    def __init__(self, element_spec: Any, dataset: Any = None, handle: Any = None) -> None:
        self.element_spec, self._dataset = element_spec, dataset
        self._layout = internals.layout_of(element_spec)
        self._handle = remembered("iterator", self._new_handle) if handle is None else handle

    @classmethod
    def from_structure(cls, output_types: Any, output_shapes: Any = None) -> "Iterator":
        return cls(_specs(output_types, output_shapes))

    @classmethod
    def from_string_handle(
        cls, string_handle: Any, output_types: Any, output_shapes: Any = None
    ) -> "Iterator":
        specs = _specs(output_types, output_shapes)
        layout = internals.layout_of(specs)
        return cls(
            specs,
            handle=tf.raw_ops.IteratorFromStringHandleV2(string_handle=string_handle, **layout),
        )

    @property
    def initializer(self) -> Any:
        return self.make_initializer(self._dataset)

    def make_initializer(self, dataset: Any, name: Any = None) -> Any:
        """Returns a function that starts on the dataset.

        Where that is made of a step's inputs, the step starts on it at once.
        """
        variant = internals.variant_of(dataset)

        def start() -> None:
            with tf.init_scope():
                tf.raw_ops.MakeIterator(dataset=evaluated(variant), iterator=self._handle)

        store().datasets.append(dataset)
        starter = remembered("a start", lambda: None if _needs_inputs(variant) else start)
        return starter or tf.raw_ops.MakeIterator(dataset=variant, iterator=self._handle)

    def string_handle(self) -> tf.Tensor:
        return tf.raw_ops.IteratorToStringHandle(resource_handle=self._handle)

    def get_next(self, name: Any = None) -> Any:
        tensors = tf.raw_ops.IteratorGetNext(iterator=self._handle, **self._layout)
        return internals.element_from(self.element_spec, taken(tensors))

    def _new_handle(self) -> tf.Tensor:
        with tf.init_scope():
            return tf.raw_ops.AnonymousIteratorV3(**self._layout)


def _needs_inputs(tensor: tf.Tensor) -> bool:
    if not tf.is_symbolic_tensor(tensor):
        return False
    captured = {inner.ref() for inner in tensor.graph.internal_captures}
    return any("Placeholder" in op.type for op in ops_behind([tensor], captured))


def _specs(types: Any, shapes: Any) -> Any:
    if shapes is None:
        return tf.nest.map_structure(lambda dtype: tf.TensorSpec(None, dtype), types)
    if tf.nest.is_nested(types):
        pairs = types.items() if isinstance(types, dict) else enumerate(types)
        specs = {key: _specs(own, shapes[key]) for key, own in pairs}
        return specs if isinstance(types, dict) else tuple(specs.values())
    return tf.TensorSpec(shapes, types)


def initializable_iterator(dataset: Any, shared_name: Any = None) -> Iterator:
    return Iterator(dataset.element_spec, dataset)


def one_shot_iterator(dataset: Any) -> Iterator:
    """Goes through the dataset once, however many steps take from it."""
    iterator = Iterator(dataset.element_spec, dataset)
    remembered("first pass", lambda: _start(iterator, dataset))
    return iterator


def _start(iterator: Iterator, dataset: Any) -> None:
    variant = internals.variant_of(dataset)
    store().datasets.append(dataset)
    with tf.init_scope():
        tf.raw_ops.MakeIterator(dataset=evaluated(variant), iterator=iterator._handle)


def record_iterator(path: Any, options: Any = None) -> Any:
    """Yields the records of a TFRecord file."""
    return tf.data.TFRecordDataset(path, options and options.compression_type).as_numpy_iterator()
