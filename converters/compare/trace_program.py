"""Records one path's named tensors for a given checkpoint and feed."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from converters.compare.findings import Kind
from converters.compare.judge import state_kind
from converters.implementations import IMPLEMENTATIONS, open_checkpoint, open_stepper
from lockstep_common import console
from lockstep_common.cli.options import Options, flag, flag_specs
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import guarded, note_inputs
from lockstep_common.formats.traces import ArrayFile, check_trace_path, writing_trace
from lockstep_common.registry import program_named
from lockstep_common.runs.program import Program, Start
from lockstep_common.runs.settings import Settings
from lockstep_common.tensors import Array, Computed, Feed, conform_feed


@dataclasses.dataclass(frozen=True, kw_only=True)
class TraceOptions(Options):
    impl: str = flag("tf2", "The path to run.", choices=IMPLEMENTATIONS)
    feed: str = flag("", "An .npz file with each step's inputs, as step0/images and so on.")
    output: str = flag("", "The .npz file to write.")
    force: bool = flag(False, "Replace that file although it is no trace.")


@guarded()
def trace(program_name: str, settings: Settings, options: TraceOptions) -> Path:
    """Records one path's inference on step 0's feed, and a training step for each group.

    Args:
      program_name: One of the five programs.
      settings: Its flags, with the checkpoint to start from.
      options: The path to run, the feed and the file to write.

    Returns:
      The trace's path.
    """
    program = program_named(program_name)
    options.require("feed", "output")
    output = Path(options.output)
    note_inputs(options.feed)
    check_trace_path(output, options.force)
    with contextlib.closing(ArrayFile(options.feed)) as file:
        sizes = {key: file[key].tolist() for key in file if key in flag_specs(type(settings))}
        checkpoint = open_checkpoint(program.checkpoint_to_use(settings))
        settings = program.settings_for(settings.adopt(sizes, options.feed), checkpoint)
        feeds = _read_feeds(file, program, settings)
    start = Start(settings, checkpoint, program.position_of(checkpoint, settings))

    with (
        contextlib.closing(open_stepper(program, options.impl, start)) as stepper,
        writing_trace(output, program.name) as add,
    ):
        for name in stepper.layout():
            if state_kind(name) is Kind.UPDATE:
                add(f"start/{name}", stepper.read(name))
        _add_pass(add, "eval", stepper.trace_inference(feeds[0]))
        for step, feed in enumerate(console.progress(feeds, unit="step")):
            computed = stepper.trace_step(feed)
            _add_pass(add, f"step{step}", computed._replace(gradients={}) if step else computed)
        for name in stepper.layout():
            add(f"final/{name}", stepper.read(name))
    return output


def _read_feeds(file: ArrayFile, program: Program[Any], settings: Settings) -> list[Feed]:
    steps = sorted({int(match[1]) for key in file if (match := re.match(r"step(\d+)/", key))})
    if not steps or steps != list(range(len(steps))):
        raise InputError(
            f"{file.path} needs the groups step0/, step1/ and so on without a gap, but has {steps}."
        )
    feeds: list[Feed] = []
    for step in steps:
        origin = f"{file.path}, step{step}"
        feeds.append(
            conform_feed(file.group(f"step{step}/"), program.feed_layout(settings), origin)
        )
        program.check_feed(feeds[-1], settings, origin)
    return feeds


def _add_pass(add: Callable[[str, Array], None], group: str, computed: Computed) -> None:
    for name, value in computed.layers.items():
        add(f"{group}/layer/{name}", value)
    for name, value in computed.outputs.items():
        add(f"{group}/{name}", value)
    for name, value in reversed(computed.gradients.items()):
        add(f"{group}/grad/{name}", value)
