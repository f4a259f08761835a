"""The choices that every kind of flag conversion has."""

import dataclasses

from converters.flags.originals import PROGRAMS
from lockstep_common.cli.options import Options, flag


@dataclasses.dataclass(frozen=True, kw_only=True)
class FlagsOptions(Options):
    program: str | None = flag(
        None, "The program, where its script's name and flags do not tell.", choices=PROGRAMS
    )
    to: str = flag("tf2", "The path that the new command runs.", choices=("tf1", "tf2"))
