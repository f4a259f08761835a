"""Read old TF1 code without running it, and list what stands between it and TensorFlow 2.

Usage: lockstep audit FOLDER

It lists, by file and line, what `lockstep run` lacks, where a natural TF2 rewrite would change the
numbers, and what `run` supplies. The exit status is 1 if something is missing, and else 0.
"""

import dataclasses

from converters.old_scripts import AuditOptions, audit
from lockstep_common import cli, console
from lockstep_common.runs.settings import OutputOptions

_TITLES = {
    "missing": "Missing from `lockstep run`",
    "trap": "Where a natural TF2 rewrite changes the numbers",
    "supplied": "Supplied by `lockstep run`",
}


def main(arguments: list[str]) -> int:
    line = cli.parse(arguments, __doc__, AuditOptions, OutputOptions)
    (folder,) = line.expect("FOLDER")
    entries = audit(folder, line.options(AuditOptions))
    if line.options(OutputOptions).json:
        console.say_json([dataclasses.asdict(entry) for entry in entries])
    else:
        for kind, title in _TITLES.items():
            rows = [(f"{e.file}:{e.line}", e.name, e.note) for e in entries if e.kind == kind]
            console.say(f"{title}: {len(rows) or 'nothing'}\n{console.table(rows)}".strip() + "\n")
    return int(any(entry.kind == "missing" for entry in entries))
