"""The original's `Config` and `Dataset` for eager code. As a script, it times 100 batches.

Usage: python -m tf2.dnagan.dataset [--data_dir=FOLDER] [--attributes=Bangs,Smiling]
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lockstep_common import cli
from lockstep_common.dnagan import records
from lockstep_common.dnagan.dataset import Config, Streams, settings_to_time, time_batches
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.seeds import derive_seed
from tf2.dnagan.record_index import RecordIndex
from tf2.startup import load_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = ["Config", "Dataset", "config"]

config = Config()


class Dataset(Streams):
    """Two endless streams for each attribute: the faces with it, then the faces without it.

    Arguments that are left out come from `config`. Only record numbers are shuffled and filtered,
    so a stream decodes just the images that it yields, and can start at any iteration.

    As in the original, a batch's labels are those of the following batch, unless `paired`.
    """

    config = config

    def __init__(
        self,
        feature_list: Sequence[str],
        data_dir: str | Path | None = None,
        nhwc: Sequence[int] | None = None,
        num_threads: int | None = None,
        shuffle: bool | None = None,
        buffer_size: int | None = None,
        seed: int = 0,
        paired: bool = False,
    ) -> None:
        super().__init__(feature_list, data_dir, nhwc, num_threads, shuffle, buffer_size, seed)
        self.paired = paired
        self._index = RecordIndex(self.data_dir, self.feature_list)
        load_tensorflow()

    @classmethod
    def from_settings(cls, settings: Settings, folder: Path) -> Dataset:
        order = (settings.num_threads, settings.shuffle, settings.buffer_size, settings.seed)
        return cls(settings.attributes, folder, settings.nhwc, *order, settings.fixes("labels"))

    def __len__(self) -> int:
        """Returns the number of records."""
        return len(self._index.labels)

    def parse_fn(self, serialized_example: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Returns the resized image, from 0 to 255, and ±1 for each attribute of `feature_list`."""
        from tf2.dnagan.pipeline import parse_face

        image, labels = parse_face(serialized_example, self.feature_list, (self.height, self.width))
        return image, [labels[index] for index in range(self.n_feat)]

    def input(self) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Returns the next batch of images and the next batch of labels from each stream."""
        images, labels = next(self._iterator)
        return list(images), list(labels)

    def batches(self, start: int = 0) -> tf.data.Dataset:
        """Returns a dataset of what `input` returns, from iteration `start` on."""
        from tf2.dnagan import pipeline
        from tf2.pipelines import without_autotuner

        reads = 1 if self.paired else 2
        orders = [
            pipeline.record_numbers(
                members=self.get_filter_fn(feature_id, positive)(None, self._index.labels),
                buffer_size=self.buffer_size if self.shuffle else None,
                seed=derive_seed(self.seed, "shuffle", feature_id, int(positive)),
                skip=start * reads * self.batch_size,
            ).batch(reads * self.batch_size, drop_remainder=True)
            for feature_id, positive in records.streams(len(self.feature_list))
        ]
        shape = (self.batch_size, self.height, self.width, 3)
        batches = pipeline.face_batches(orders, self._index, shape, self.num_threads)
        return without_autotuner(batches)

    @functools.cached_property
    def _iterator(self) -> Iterator[Any]:
        return iter(self.batches())


def main(arguments: list[str]) -> None:
    settings = settings_to_time(arguments, __doc__)
    time_batches(Dataset.from_settings(settings, settings.data_folder).input)


if __name__ == "__main__":
    cli.launch(main)
