"""What both paths' `dataset` modules share: the original's `Config`, and its timing script."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from lockstep_common import cli, console
from lockstep_common.dnagan import records
from lockstep_common.dnagan.records import check_folder
from lockstep_common.dnagan.settings import Settings, decayed

BATCHES = 100


def settings_to_time(arguments: Sequence[str], usage: str) -> Settings:
    (settings,) = cli.read(arguments, usage, Settings)
    return settings if settings.attributes else settings.updated(attributes=("Bangs", "Smiling"))


def time_batches(read: Callable[[], tuple[Sequence[Any], Sequence[Any]]]) -> None:
    """Times `read`, which returns the next image batches and label batches."""
    began = time.perf_counter()
    for _ in console.progress(range(BATCHES), unit="batch"):
        images, labels = read()
    console.say(f"{BATCHES} batches in {time.perf_counter() - began:.2f} s")
    for name, batches in (("images", images), ("labels", labels)):
        console.say(f"{name}: {' '.join(str(tuple(batch.shape)) for batch in batches)}")


class Config:
    """The settings under the original's names. Output folders are made on first use."""

    g_lr = staticmethod(decayed)
    d_lr = staticmethod(decayed)

    nhwc = Settings().nhwc
    num_threads = Settings.num_threads
    shuffle = Settings.shuffle
    buffer_size = Settings.buffer_size
    max_iter = Settings.max_iter
    weight_decay = Settings.weight_decay
    second_ratio = Settings.second_ratio
    _settings = Settings()

    def __init__(self, settings: Settings | None = None) -> None:
        if settings is not None:
            self._settings = settings
            for name in vars(Config).keys() & {"nhwc", *settings.values()}:
                if not name.endswith(("_dir", "_lr")):  # Those are properties and methods.
                    setattr(self, name, getattr(settings, name))

    @property
    def base_dir(self) -> str:
        return os.path.abspath(self._settings.base_dir)

    @property
    def data_dir(self) -> str:
        check_folder(self._settings.data_folder)
        return os.path.abspath(self._settings.data_folder)

    @property
    def exp_dir(self) -> str:
        return _made(self._settings.exp_folder)

    @property
    def model_dir(self) -> str:
        return _made(self._settings.model_folder)

    @property
    def log_dir(self) -> str:
        return _made(self._settings.summary_folder)

    @property
    def sample_img_dir(self) -> str:
        return _made(self._settings.strip_folder)


class Streams:
    """The arguments and attributes of the original's `Dataset`, without any tensors.

    Arguments that are left out come from the path's `config`.
    """

    config: ClassVar[Config]

    def __init__(
        self,
        feature_list: Sequence[str],
        data_dir: str | Path | None = None,
        nhwc: Sequence[int] | None = None,
        num_threads: int | None = None,
        shuffle: bool | None = None,
        buffer_size: int | None = None,
        seed: int = 0,
    ) -> None:
        config = self.config
        self.feature_list, self.n_feat = list(feature_list), len(feature_list)
        self.data_dir = Path(data_dir or config.data_dir)
        self.batch_size, self.height, self.width, self.channel = nhwc or config.nhwc
        self.num_threads = num_threads or config.num_threads
        self.shuffle = config.shuffle if shuffle is None else shuffle
        self.buffer_size, self.seed = buffer_size or config.buffer_size, seed
        records.check_attributes(self.data_dir, self.feature_list)
        self.tfrecords_dir = str(self.data_dir / records.RECORD_FOLDER)
        self.filenames = [str(file) for file in records.record_files(self.data_dir)]
        self.attribute_names = records.attribute_names(self.data_dir)

    def filter_fn(self, feat_id: int, pos: bool, image: Any, feature_val: Any) -> Any:
        """Returns whether a face has the attribute (`pos`) or lacks it."""
        is_list = isinstance(feature_val, list | tuple)
        label = feature_val[feat_id] if is_list else feature_val[..., feat_id]
        return label > 0 if pos else label < 0  # In a TF1 graph, `==` compares identities.

    def get_filter_fn(self, feat_id: int, pos: bool) -> Callable[[Any, Any], Any]:
        return lambda image, feature_val: self.filter_fn(feat_id, pos, image, feature_val)


def _made(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    return os.path.abspath(folder)
