"""Record one path's outputs, gradients and final state for a feed.

Usage: lockstep trace PROGRAM --impl=tf1|tf2 --checkpoint=CHECKPOINT --feed=feed.npz
           --output=trace.npz [the program's flags]
"""

from collections.abc import Sequence

from converters.commands.shared import parse_with_program_flags
from converters.compare.tracing import TraceOptions, trace
from lockstep_common import console
from lockstep_common.registry import program_named


def main(arguments: Sequence[str]) -> None:
    line, flags = parse_with_program_flags(arguments, __doc__, TraceOptions)
    (name,) = line.expect("PROGRAM")
    settings = program_named(name).settings_class.from_values(flags)
    console.say(f"Wrote {trace(name, settings, line.options(TraceOptions))}")
