"""Converts a program's checkpoint between the name-based and the object-based kind."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from converters.checkpoints.destination import destination_prefix, publish_copy, refuse_same_kind
from converters.checkpoints.detect import program_of
from converters.implementations import IMPLEMENTATIONS, open_checkpoint
from lockstep_common import console
from lockstep_common.checkpoints.matching import match_all
from lockstep_common.checkpoints.record import Position, Record
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.cli.options import Options, flag, flag_specs
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import guarded
from lockstep_common.runs.program import Program
from lockstep_common.runs.settings import Settings
from lockstep_common.tensors import Array
from tf2.training.entry import trainer_class


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvertOptions(Options):
    to: str = flag("tf2", "The kind to write.", choices=IMPLEMENTATIONS)
    program: str = flag("", "Refuse a checkpoint that is not this program's.")
    recalibrate: str = flag("", "Set the moving statistics to their mean over these data.")
    step: int | None = flag(None, "Batches trained so far, where the guess is wrong.", minimum=0)
    force: bool = flag(False, "Write although the destination holds a checkpoint.")


@dataclasses.dataclass(frozen=True)
class Conversion:
    program: str
    source: Path
    destination: Path
    kind: str
    position: Position
    tensors: dict[str, int]
    """How many there are of each role."""
    assumed: dict[str, Any]
    """Settings of the network that neither the checkpoint nor a flag gave."""
    recalibrated_batches: int


@guarded()
def convert(
    source: str | Path,
    destination: str | Path,
    options: ConvertOptions | None = None,
    program_flags: Mapping[str, Any] | None = None,
) -> Conversion:
    """Carries every tensor over bit for bit, or raises `InputError` and writes nothing."""
    options = options or ConvertOptions()
    checkpoint = open_checkpoint(source)
    prefix = destination_prefix(Path(destination), checkpoint.prefix, options.force)
    program = program_of(checkpoint, options.program)
    if not options.recalibrate and options.step is None:
        refuse_same_kind(checkpoint, options.to)
    settings = program.settings_class.from_values(program_flags or {})
    settings = program.settings_for(settings, checkpoint)
    if options.recalibrate:
        settings = program.settings_with_data(program.pointed_at(settings, options.recalibrate))

    from converters.checkpoints.streaming import paths_in
    from tf2.checkpoints.name_map import layout_of

    trainer = trainer_class(program.name)
    model, variables = trainer.outline(settings)
    names = match_all(checkpoint, layout_of(variables), program.may_lack)
    batches, statistics = 0, dict[str, Array]()
    if options.recalibrate:
        batches, statistics = _recalibrate(trainer(settings), checkpoint)
    is_whole = all(name in checkpoint for name in variables if role_of(name).is_model)
    aliases = paths_in(model, {n: variables[n] for n in names}) if is_whole else {}
    position = _position(program, checkpoint, settings, options.step)

    record = Record(
        program.name,
        options.to,
        "convert",
        position,
        _settings_to_record(settings, checkpoint),
        str(checkpoint.prefix.resolve()),
    )
    sources = {name: name for name in names}
    publish_copy(
        prefix, Path(destination), checkpoint, sources, record, replaced=statistics, aliases=aliases
    )
    if not options.recalibrate and checkpoint.has_untouched_statistics():
        console.warn(
            "The moving statistics are untouched, so inference mode will give nonsense. "
            "Convert with --recalibrate=DATA to set them."
        )
    specs = flag_specs(type(settings))
    return Conversion(
        program=program.name,
        source=checkpoint.prefix,
        destination=prefix,
        kind=options.to,
        position=position,
        tensors=dict(collections.Counter(role_of(name).value for name in names)),
        assumed={
            name: value
            for name, value in settings.values().items()
            if specs[name].model and not settings.is_given(name)
        },
        recalibrated_batches=batches,
    )


def _position(
    program: Program[Any], checkpoint: StoredCheckpoint, settings: Settings, step: int | None
) -> Position:
    if step is None:
        return program.position_of(checkpoint, settings)
    record = checkpoint.record
    known = record.position if record else program.guess_position(checkpoint, settings)[0]
    return dataclasses.replace(known, step=step)


def _recalibrate(trainer: Any, checkpoint: StoredCheckpoint) -> tuple[int, dict[str, Array]]:
    """Returns the number of batches, and the moving statistics that they give."""
    from tf2.checkpoints.reading import restore
    from tf2.faithful import recalibrate

    if not any(role_of(name) is Role.STATISTIC for name in checkpoint):
        raise InputError(f"{checkpoint.prefix} has no batch norm. Drop --recalibrate.")
    variables = {name: v for name, v in trainer.name_map().items() if name in checkpoint}
    restore(checkpoint, variables)
    batches = console.progress(trainer.calibration_batches(), unit="batch")
    count = recalibrate(trainer.model, trainer.forward, batches)
    if count == 0:
        raise InputError("The data of --recalibrate hold no records. Name the training data.")
    return count, {n: v.numpy() for n, v in variables.items() if role_of(n) is Role.STATISTIC}


def _settings_to_record(settings: Settings, checkpoint: StoredCheckpoint) -> dict[str, Any]:
    """Merges the source's recorded settings, such as its `--fix`, with the given flags."""
    recorded = checkpoint.record.settings if checkpoint.record else {}
    return recorded | {
        name: value
        for name, value in settings.values().items()
        if settings.is_given(name) or name not in recorded
    }
