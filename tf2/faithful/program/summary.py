"""Summaries that a step returns, so that the loop decides whether and where they are written."""

import os
import re
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, internals
from tf2.faithful.program.context import unique_name
from tf2.faithful.program.groups import Keys

Summary = internals.Summary
_shared: dict[str, "Writer"] = {}


def _tag(name: str, family: str | None) -> str:
    name = re.sub(r"[^-/\w.]", "_", name).lstrip("/")
    return f"{family}/{unique_name(f'{family}/{name}')}" if family else unique_name(name)


def _collected(summary: tf.Tensor, tag: str, collections: Any) -> tf.Tensor:
    groups.add_to_collections(
        [Keys.SUMMARIES] if collections is None else collections, summary, tag
    )
    return summary


def scalar(name: str, tensor: Any, collections: Any = None, family: Any = None) -> tf.Tensor:
    tag = _tag(name, family)
    return _collected(tf.raw_ops.ScalarSummary(tags=tag, values=tensor), tag, collections)


def text(name: str, tensor: Any, collections: Any = None) -> tf.Tensor:
    tag, described = _tag(name, None), Summary.Value().metadata
    described.plugin_data.plugin_name = "text"
    made = tf.raw_ops.TensorSummaryV2(
        tag=tag, tensor=tensor, serialized_summary_metadata=described.SerializeToString()
    )
    return _collected(made, tag, collections)


def histogram(name: str, values: Any, collections: Any = None, family: Any = None) -> tf.Tensor:
    tag = _tag(name, family)
    return _collected(tf.raw_ops.HistogramSummary(tag=tag, values=values), tag, collections)


def image(
    name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: Any = None
) -> tf.Tensor:
    tag = _tag(name, family)
    made = tf.raw_ops.ImageSummary(tag=tag, tensor=tensor, max_images=max_outputs)
    return _collected(made, tag, collections)


def audio(
    name: str,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Any = None,
    family: Any = None,
) -> tf.Tensor:
    tag, rate = _tag(name, family), tf.cast(sample_rate, tf.float32)
    made = tf.raw_ops.AudioSummaryV2(
        tag=tag, tensor=tensor, sample_rate=rate, max_outputs=max_outputs
    )
    return _collected(made, tag, collections)


def merge(inputs: Any, collections: Any = None, name: Any = None) -> tf.Tensor:
    parts = list(inputs)
    if any(isinstance(part, list | tuple) for part in parts):
        parts = tf.nest.flatten(parts)
    return _collected(tf.raw_ops.MergeSummary(inputs=parts), name or "Merge", collections or ())


def merge_all(key: str = Keys.SUMMARIES, scope: Any = None, name: Any = None) -> tf.Tensor | None:
    found = groups.collection(key, scope)
    return merge(found) if found else None


class Writer:
    """Writes what a step has returned through `tf.summary`."""

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: Any = None,
    ) -> None:
        self._folder = os.fspath(logdir)
        self._options = max_queue, int(flush_secs * 1000), filename_suffix
        self._writer: Any = None
        self.reopen()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def get_logdir(self) -> str:
        return self._folder

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        if self._writer is not None and summary is not None:
            serialized = summary if isinstance(summary, bytes) else summary.SerializeToString()
            with self._writer.as_default():
                tf.summary.experimental.write_raw_pb(serialized, step=int(global_step or 0))

    def flush(self) -> None:
        if self._writer is not None:
            self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None

    def reopen(self) -> None:
        self._writer = self._writer or tf.summary.create_file_writer(self._folder, *self._options)


def writer_for(logdir: Any) -> Writer:
    """Returns the one writer that all hooks share for a folder."""
    folder = os.path.abspath(logdir)
    if folder not in _shared or not os.path.isdir(folder):
        _shared[folder] = Writer(logdir)
    return _shared[folder]


def of_numbers(numbers: dict[str, Any]) -> Any:
    return Summary(value=[{"tag": tag, "simple_value": own} for tag, own in numbers.items()])
