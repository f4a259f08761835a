"""`dnagan` as the shared machinery sees it."""

import math
import re
from pathlib import Path
from types import MappingProxyType

from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.dnagan import records
from lockstep_common.dnagan.settings import Settings, are_unnamed, unnamed_attributes
from lockstep_common.errors import InputError
from lockstep_common.runs.program import Program, Sample
from lockstep_common.tensors import Layout, TensorInfo

FINAL_CHECKPOINT = "model.ckpt"

_SCORE_KERNEL = "D/fct/W"
_CRITIC_STRIDE, _CRITIC_CHANNELS = 16, 512


class DnaGan(Program[Settings]):
    name = "dnagan"
    settings_class = Settings
    run_folder_flag = "exp_dir"
    data_flag = "data_dir"
    final_checkpoint = FINAL_CHECKPOINT
    checkpoints_kept = 5
    loss_name = "g_loss"
    gradient_tolerance = 5e-2
    output_scales = MappingProxyType(
        dict.fromkeys(("d_loss", "d_loss_x", "d_loss_e"), "d_scores")
        | dict.fromkeys(("adversarial_Bx", "adversarial_Ae"), "g_scores")
    )
    telltales = ("encoder/conv1/W", "decoder/deconv1/W", _SCORE_KERNEL)

    def recognises(self, layout: Layout) -> bool:
        return super().recognises(layout) and len(layout[_SCORE_KERNEL].shape) == 2

    def settings_for(self, settings: Settings, checkpoint: StoredCheckpoint) -> Settings:
        self.check_owns(checkpoint)
        origin = str(checkpoint.prefix)
        recorded = checkpoint.record.settings if checkpoint.record else {}
        facts = {n: v for n, v in recorded.items() if n in ("height", "width", "second_ratio")}
        if not are_unnamed(recorded.get("attributes", ())):
            facts["attributes"] = recorded["attributes"]
        features, count = (size or 0 for size in checkpoint.layout[_SCORE_KERNEL].shape)
        settings = _with_attribute_count(settings.adopt(facts, origin), count, origin)
        return _with_critic_features(settings, features, origin)

    def guess_position(
        self, checkpoint: StoredCheckpoint, settings: Settings
    ) -> tuple[Position, str]:
        if named := re.fullmatch(r"model_(\d+)\.ckpt", checkpoint.prefix.name):
            step = int(named[1]) + 1
            how = f"its file name says that it followed iteration {step - 1}, counted from 0"
        elif checkpoint.prefix.name == FINAL_CHECKPOINT:
            # --max_iter is how one trains it further, so it cannot also say where it stands.
            step = Settings.max_iter
            how = "its file name is that of the end of the original's schedule"
        else:
            step, how = 0, "it stores no count, and its file name gives none"
        return Position(step, 0, step), how

    def checkpoint_name(self, position: Position, settings: Settings) -> str:
        return f"model_{max(position.step - 1, 0):06d}.ckpt"

    def run_folder(self, settings: Settings) -> Path:
        return settings.model_folder

    def feed_layout(self, settings: Settings) -> Layout:
        settings.require("attributes")
        count = len(settings.attributes)
        layout = {}
        for stream in stream_names(count):
            layout[stream] = TensorInfo((None, settings.height, settings.width, 3))
            layout[f"label_{stream}"] = TensorInfo((None, count))
        return layout

    def settings_with_data(self, settings: Settings) -> Settings:
        check_data(settings.data_folder, settings)
        return settings

    def find_bad_data(self, settings: Settings) -> None:
        records.find_bad_record(settings.data_folder, settings.attributes)

    def sample(self, folder: Path) -> Sample:
        data = {"data_dir": folder / "train", "test_dir": folder / "test"}
        training = {"batch_size": 2, "g_lr": 2e-3, "d_lr": 5e-4, "burst_steps": 2}
        return Sample(data | training | {"attributes": ("Bangs", "Smiling")}, steps=20)


def stream_names(attribute_count: int) -> list[str]:
    """Returns the feed's name for each stream's images, in the order of the streams."""
    return [f"{'Ax' if has else 'Be'}_{index}" for index, has in records.streams(attribute_count)]


def check_data(folder: Path, settings: Settings) -> None:
    missing = set(settings.attributes) - set(records.attribute_names(folder))
    if missing and are_unnamed(settings.attributes):
        raise InputError(
            f"The checkpoint does not name its {len(settings.attributes)} attributes. Pass "
            "--attributes, in the order that it was trained with."
        )
    records.check_attributes(folder, settings.attributes)


def _with_attribute_count(settings: Settings, count: int, origin: str) -> Settings:
    if not settings.attributes:
        names = unnamed_attributes(count)
        console.notice(
            f"{origin} does not name its attributes; without --attributes they are called "
            f"{', '.join(names)}."
        )
        return settings.updated(attributes=names)
    if len(settings.attributes) != count:
        raise InputError(
            f"{origin} was trained on {count} attributes, but --attributes names "
            f"{len(settings.attributes)}. Name them all, in the order of training."
        )
    return settings


def _with_critic_features(settings: Settings, features: int, origin: str) -> Settings:
    """Infers a square image size from the critic's last kernel, which shows only the area."""
    if not (settings.is_given("height") or settings.is_given("width")):
        side = _CRITIC_STRIDE * max(1, math.isqrt(features // _CRITIC_CHANNELS))
        if side != settings.height:
            console.notice(f"{origin} is taken to be for images of {side}×{side}.")
            settings = settings.updated(height=side, width=side)
    rows, columns = (math.ceil(side / _CRITIC_STRIDE) for side in (settings.height, settings.width))
    if rows * columns * _CRITIC_CHANNELS != features:
        raise InputError(
            f"{origin} was not trained on images of {settings.height}×{settings.width}: "
            f"{_SCORE_KERNEL} takes {features} features. Pass the --height and --width of training."
        )
    return settings


PROGRAM = DnaGan()
