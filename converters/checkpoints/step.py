"""Recovers the step of anyone's checkpoint."""

import math
import re
from collections.abc import Mapping

from converters.checkpoints.catalog import Catalog
from converters.checkpoints.detect import detect_program
from converters.checkpoints.optimizer_states import OptimizerState
from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.checkpoints.record import Position, Record, steps_from_powers
from lockstep_common.checkpoints.roles import Role

_SOURCE_KEY = "step_source"
_STEP_NAME = re.compile(r"(?<!local_)step|iter", re.IGNORECASE)

Step = tuple[int | None, str]
"""The step, if it is known, and how."""


def recover_step(catalog: Catalog, optimizers: Mapping[str, OptimizerState]) -> Step:
    """Returns the step of anyone's checkpoint, and how it is known.

    A counter may have any name, so one that is not plainly the step needs a second witness.
    """
    checkpoint, record = catalog.checkpoint, catalog.checkpoint.record
    if record and (record.program or _SOURCE_KEY in record.settings):
        return record.position.step, "recorded"
    if program := detect_program(checkpoint):
        settings = program.settings_class.from_values(
            program.settings_from_layout(checkpoint.layout)
        )
        position, how = program.guess_position(checkpoint, settings)
        return position.step, how
    counters = _counters(catalog)
    official = [name for name in counters if _leaf(name).lower() == "global_step"]
    if catalog.graph:
        nodes = catalog.graph.collection("global_step")
        official = [n for n in map(catalog.graph.stored_name, nodes) if n in counters] + official
    if official and counters[official[0]]:
        return counters[official[0]], f"its {path_of_key(official[0])}"

    number = re.search(r"-(\d+)$", catalog.checkpoint.prefix.name)
    by_name: Step = (int(number[1]) if number else None, "its file name, which may count epochs")
    by_powers = _from_powers(catalog, optimizers)
    likely = [n for n in counters if n in catalog.incremented or _STEP_NAME.search(_leaf(n))]
    confirmed = [n for n in counters if counters[n] in (by_powers[0], by_name[0])]
    moved = [name for name in likely if counters[name]]
    for names in ([n for n in moved if n in confirmed], moved, confirmed):
        if len({counters[name] for name in names}) == 1:
            return counters[names[0]], f"its counter {path_of_key(names[0])}"
    for found in (by_powers, by_name):
        if found[0] is not None:
            return found
    return (0, f"its {path_of_key(official[0])}") if official else (None, "not stored")


def record_of(catalog: Catalog, kind: str, step: Step) -> Record:
    """Returns the record for a conversion of a checkpoint that belongs to no program."""
    count, source = step
    settings = {} if count is None else {_SOURCE_KEY: source}
    origin = str(catalog.checkpoint.prefix.resolve())
    return Record("", kind, "convert", Position(count or 0), settings, origin)


def _counters(catalog: Catalog) -> dict[str, int]:
    checkpoint = catalog.checkpoint
    names = [n for n in catalog.having(Role.COUNTER) if checkpoint.layout[n].size == 1]
    values = {n: checkpoint[n].item() for n in names if _leaf(n) != "save_counter"}
    return {name: int(value) for name, value in values.items() if 0 <= value < math.inf}


def _from_powers(catalog: Catalog, optimizers: Mapping[str, OptimizerState]) -> Step:
    adams = [state for state in optimizers.values() if len(state.powers) == 2]
    counts = {
        steps_from_powers(catalog.checkpoint, state.settings.get("beta2", 0.999), state.powers[1])
        for state in adams
    } or {steps_from_powers(catalog.checkpoint)}
    is_sure = bool(adams) and all("beta2" in state.settings for state in adams)
    how = "counted from Adam's powers" + ("" if is_sure else ", if beta2 is 0.999")
    return counts.pop() if len(counts) == 1 else None, how


def _leaf(name: str) -> str:
    return path_of_key(name).rpartition("/")[2]
