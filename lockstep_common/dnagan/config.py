"""The original's `Config`, for code that imports it from either path's `dataset` module."""

import os
from pathlib import Path

from lockstep_common.dnagan.records import check_folder
from lockstep_common.dnagan.settings import Settings, decayed


class Config:
    """The settings under the original's names. Output folders are made on first use."""

    g_lr = staticmethod(decayed)
    d_lr = staticmethod(decayed)

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings = settings or Settings()
        self.nhwc = settings.nhwc
        self.num_threads = settings.num_threads
        self.shuffle = settings.shuffle
        self.buffer_size = settings.buffer_size
        self.max_iter = settings.max_iter
        self.weight_decay = settings.weight_decay
        self.second_ratio = settings.second_ratio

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


def _made(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    return os.path.abspath(folder)
