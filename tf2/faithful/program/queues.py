"""TF1's producers, readers and batching queues, as `tf.data` pipelines.

Each takes tensors for one example, and repeats the ops behind them in a `Dataset.map`.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program import data, groups, internals
from tf2.faithful.program.context import entered, remembered
from tf2.faithful.program.copying import Twins, copied, ops_behind
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.parts import building
from tf2.faithful.program.steps import leave_to_a_pipeline, step_for
from tf2.faithful.program.symbols import is_symbol

observers: list[Callable[[list[tf.Operation]], dict[Any, Any]]] = []
"""Each is told of a pipeline's ops, and returns other tensors for some. A test uses that."""
_TAKING = ("IteratorGetNext", "QueueDequeue")
_RECORD_FRAME = 16
"""The bytes that a TFRecord file has for each record, besides its content."""


class Queue:
    """The end of a pipeline. All who take from it share its elements."""

    def __init__(self, pipeline: Callable[[], tf.data.Dataset]) -> None:
        def start() -> data.Iterator:
            with tf.init_scope(), entered(traced=None):
                return data.one_shot_iterator(pipeline())

        self._iterator = remembered("queue", start)

    def dequeue(self, name: Any = None) -> Any:
        element = self._iterator.get_next()
        if isinstance(element, tuple):
            return element[0] if len(element) == 1 else list(element)
        return element


def _as_tensors(values: Any) -> Any:
    """Returns a tuple or a dict of symbolic tensors."""

    def symbolic(value: Any) -> Any:
        return (
            value if isinstance(value, tf.SparseTensor) or is_symbol(value) else tf.identity(value)
        )

    if tf.executing_eagerly():
        with building():
            return _as_tensors(values)
    if isinstance(values, dict):
        return {key: symbolic(value) for key, value in values.items()}
    return tuple(map(symbolic, values))


def _examples(tensors: Any, threads: int = 1) -> tf.data.Dataset:
    """Returns the values that these tensors take, one after the other, until a source is empty."""
    flat = tf.nest.flatten(tensors, expand_composites=True)
    ops = ops_behind(flat)
    sources = [t for op in ops if op.type.startswith(_TAKING) for t in op.outputs]
    # Draws that share a seed stay paired only if the examples come in turn.
    is_seeded = any(op.node_def.attr["seed2"].i for op in ops if "seed2" in op.node_def.attr)

    def compute(*given: tf.Tensor) -> Any:
        twins: Twins = {old.ref(): new for old, new in zip(sources, given, strict=False)}
        twins |= {key: new for observer in observers for key, new in observer(ops).items()}
        return tf.nest.pack_sequence_as(tensors, copied(flat, twins), expand_composites=True)

    turns = tf.data.Dataset.from_tensors(0).repeat()
    if threads == 1 or is_seeded or not sources or any(t.dtype == tf.variant for t in sources):
        return internals.map_until_the_end(turns, _plainly(lambda _: compute()))
    taken = _examples(tuple(sources))
    return taken.map(_plainly(compute), num_parallel_calls=threads)


def _plainly(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.autograph.experimental.do_not_convert(function)


def _queue_of(values: Any, pipeline: Callable[[Any], tf.data.Dataset]) -> Queue:
    tensors = _as_tensors(values)
    leave_to_a_pipeline(tf.nest.flatten(tensors, expand_composites=True))
    return Queue(lambda: pipeline(tensors))


def _rows(lists: Sequence[Any], num_epochs: Any, shuffle: bool, seed: Any) -> Queue:
    def reordered(*columns: tf.Tensor) -> tuple[tf.Tensor, ...]:
        order = tf.random.shuffle(tf.range(tf.shape(columns[0])[0]), seed)
        return tuple(tf.gather(column, order) for column in columns)

    def pipeline(tensors: Any) -> tf.data.Dataset:
        if tensors[0].shape[:1] == [0]:
            raise ValueError("There is nothing to read: the list is empty.")
        epochs = _examples(tensors).take(num_epochs or -1)
        return (epochs.map(_plainly(reordered)) if shuffle else epochs).unbatch()

    return _queue_of(lists, pipeline)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: Any = None,
    shuffle: bool = True,
    seed: Any = None,
    capacity: int = 32,
    name: Any = None,
) -> Queue:
    return _rows([input_tensor], num_epochs, shuffle, seed)


def string_input_producer(
    string_tensor: Any,
    num_epochs: Any = None,
    shuffle: bool = True,
    seed: Any = None,
    capacity: int = 32,
    name: Any = None,
) -> Queue:
    return _rows([string_tensor], num_epochs, shuffle, seed)


def range_input_producer(
    limit: Any,
    num_epochs: Any = None,
    shuffle: bool = True,
    seed: Any = None,
    capacity: int = 32,
    name: Any = None,
) -> Queue:
    return _rows([tf.range(limit)], num_epochs, shuffle, seed)


def slice_input_producer(
    tensor_list: Any,
    num_epochs: Any = None,
    shuffle: bool = True,
    seed: Any = None,
    capacity: int = 32,
    name: Any = None,
) -> list[tf.Tensor]:
    return tf.nest.flatten(_rows(tensor_list, num_epochs, shuffle, seed).dequeue())


class _Reader:
    """Gives the records of one file after another, each with the key `file:place`."""

    def __init__(self) -> None:
        self._records: dict[Any, Queue] = {}

    def read(self, queue: Any, name: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
        return self._read(queue, None)

    def read_up_to(self, queue: Any, num_records: int, name: Any = None) -> Any:
        return self._read(queue, num_records)

    def _read(self, queue: Any, count: int | None) -> tuple[tf.Tensor, tf.Tensor]:
        def records_in(file: tf.Tensor) -> tf.data.Dataset:
            return self._records_in(file).batch(count) if count else self._records_in(file)

        def pipeline(files: Any) -> tf.data.Dataset:
            return _examples(files).flat_map(_plainly(records_in))

        # Asked in each trace, though a reader that outlives it goes on where it was.
        fresh = _queue_of([queue.dequeue()], pipeline)
        key, value = self._records.setdefault((queue, count), fresh).dequeue()
        return key, value

    def _records_in(self, file: tf.Tensor) -> tf.data.Dataset:
        raise NotImplementedError


def _keyed(file: tf.Tensor, placed: tf.data.Dataset) -> tf.data.Dataset:
    return placed.map(_plainly(lambda place, own: (file + ":" + tf.as_string(place), own)))


class WholeFileReader(_Reader):
    def __init__(self, name: Any = None) -> None:
        super().__init__()

    def _records_in(self, file: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensors((file, tf.io.read_file(file)))


class TextLineReader(_Reader):
    def __init__(self, skip_header_lines: Any = None, name: Any = None) -> None:
        super().__init__()
        self._skipped = skip_header_lines or 0

    def _records_in(self, file: tf.Tensor) -> tf.data.Dataset:
        return _keyed(file, tf.data.TextLineDataset(file).enumerate(1).skip(self._skipped))


class FixedLengthRecordReader(_Reader):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        name: Any = None,
    ) -> None:
        super().__init__()
        self._sizes = record_bytes, header_bytes, footer_bytes

    def _records_in(self, file: tf.Tensor) -> tf.data.Dataset:
        return _keyed(file, tf.data.FixedLengthRecordDataset(file, *self._sizes).enumerate())


class TFRecordReader(_Reader):
    def __init__(self, name: Any = None, options: Any = None) -> None:
        super().__init__()
        self._compression = tf.io.TFRecordOptions.get_compression_type_string(options)

    def _records_in(self, file: tf.Tensor) -> tf.data.Dataset:
        def placed(offset: tf.Tensor, record: tf.Tensor) -> Any:
            length = tf.cast(tf.strings.length(record), tf.int64)
            return offset + length + _RECORD_FRAME, (offset, record)

        records = tf.data.TFRecordDataset(file, self._compression)
        return _keyed(file, records.scan(tf.constant(0, tf.int64), _plainly(placed)))


def _padded(examples: tf.data.Dataset, size: int, drop_remainder: bool) -> tf.data.Dataset:
    """`padded_batch` takes no sparse tensor, so each goes through it as three strings."""
    specs = examples.element_spec
    kinds = [isinstance(own, tf.SparseTensorSpec) and own.dtype for own in tf.nest.flatten(specs)]

    def packed(*example: Any) -> tuple[Any, ...]:
        pairs = zip(tf.nest.flatten(example), kinds, strict=True)
        return tuple(tf.io.serialize_sparse(part) if kind else part for part, kind in pairs)

    def unpacked(*batch: Any) -> Any:
        pairs = zip(batch, kinds, strict=True)
        parts = [tf.io.deserialize_many_sparse(own, kind) if kind else own for own, kind in pairs]
        return tf.nest.pack_sequence_as(specs, parts)

    batches = examples.map(_plainly(packed)).padded_batch(size, drop_remainder=drop_remainder)
    return batches.map(_plainly(unpacked))


def batched(
    branches: Sequence[Any],
    batch_size: Any,
    num_threads: int = 1,
    mixed: int = 0,
    seed: Any = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    name: Any = None,
) -> Queue:
    """`branches` take turns, and each batch is drawn from `mixed` examples more than it has."""
    tensors = [_as_tensors(branch) for branch in branches]
    leave_to_a_pipeline(tf.nest.flatten(tensors, expand_composites=True))

    def shaped(*example: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(map(tf.ensure_shape, example, shapes))

    def pipeline() -> tf.data.Dataset:
        size = int(tf.get_static_value(batch_size))
        examples, *others = (_examples(own, num_threads) for own in tensors)
        if others:
            turns = tf.data.Dataset.range(len(tensors)).repeat()
            examples = tf.data.Dataset.choose_from_datasets([examples, *others], turns, False)
        examples = examples.unbatch() if enqueue_many else examples
        examples = examples.map(_plainly(shaped)) if shapes else examples
        examples = examples.shuffle(mixed + size, seed) if mixed else examples
        join = functools.partial(_padded, examples) if dynamic_pad else examples.batch
        return join(size, drop_remainder=not allow_smaller_final_batch).prefetch(2)

    return Queue(pipeline)


def batch(
    tensors: Any, batch_size: Any, num_threads: int = 1, capacity: int = 32, *more: Any, **rest: Any
) -> Any:
    return batched([tensors], batch_size, num_threads, 0, None, *more, **rest).dequeue()


def batch_join(
    tensors_list: Any, batch_size: Any, capacity: int = 32, *more: Any, **rest: Any
) -> Any:
    return batched(tensors_list, batch_size, 1, 0, None, *more, **rest).dequeue()


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: Any = None,
    enqueue_many: bool = False,
    **options: Any,
) -> Any:
    mixed = max(min_after_dequeue, capacity - int(batch_size), 1)  # TF1's queue was mostly full.
    return batched(
        [tensors], batch_size, num_threads, mixed, seed, enqueue_many, **options
    ).dequeue()


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: Any = None,
    **options: Any,
) -> Any:
    mixed = max(min_after_dequeue, capacity - int(batch_size), 1)
    return batched(tensors_list, batch_size, 1, mixed, seed, **options).dequeue()


def prefetch_queue(
    tensors: Any, capacity: int = 8, num_threads: int = 1, name: Any = None
) -> Queue:
    return _queue_of(tensors, lambda own: _examples(own).prefetch(capacity))


def _filled_by_hand(kind: type) -> Callable[..., Any]:
    """Returns the maker of a queue of `tf.queue`, for a program that fills it itself."""

    class Shared(kind):
        def _dequeue_return_value(self, tensors: list[tf.Tensor]) -> Any:
            return super()._dequeue_return_value(data.taken(tensors))

    def make(*arguments: Any, **options: Any) -> Any:
        def create() -> Any:
            with tf.init_scope():
                return Shared(*arguments, **options)

        return remembered("queue", create)

    return make


FIFOQueue = _filled_by_hand(tf.queue.FIFOQueue)
PaddingFIFOQueue = _filled_by_hand(tf.queue.PaddingFIFOQueue)
RandomShuffleQueue = _filled_by_hand(tf.queue.RandomShuffleQueue)


class QueueRunner:
    """Has a thread for each of these ops fill a queue."""

    def __init__(self, queue: Any, enqueue_ops: Iterable[Any]) -> None:
        self.queue, self.enqueue_ops = queue, list(enqueue_ops)

    def create_threads(
        self, coord: Any = None, daemon: bool = True, start: bool = False
    ) -> list[threading.Thread]:
        fills = [step_for(op, "fill") for op in self.enqueue_ops]
        left = threading.Semaphore(len(fills) - 1)

        def fill(step: Any) -> None:
            try:
                while not (coord and coord.should_stop()):
                    step.watching(())
            except (tf.errors.OutOfRangeError, tf.errors.CancelledError):
                pass
            except Exception as error:
                if not coord:
                    raise
                coord.request_stop(error)
            finally:
                if not left.acquire(blocking=False):
                    self.queue.close()

        def close_at_the_end() -> None:
            coord.wait_for_stop()
            self.queue.close(cancel_pending_enqueues=True)

        jobs: list[Any] = [
            *(functools.partial(fill, step) for step in fills),
            *[close_at_the_end] * bool(coord),
        ]
        threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in threads if start else ():
            thread.start()
        return threads


def add_queue_runner(qr: QueueRunner, collection: str = Keys.QUEUE_RUNNERS) -> None:
    remembered("runner", lambda: groups.register(collection, qr))


def start_queue_runners(
    coord: Any = None, daemon: bool = True, start: bool = True, collection: str = Keys.QUEUE_RUNNERS
) -> list[threading.Thread]:
    """Starts the program's own runners. A `tf.data` pipeline needs none."""
    runners = groups.collection(collection)
    return [thread for each in runners for thread in each.create_threads(coord, True, start)]
