"""The code that `lockstep port` writes for a `legacy_tf1` graph, timed on its captured batches.

Usage: python -m benchmarks.ported PROGRAM PORT
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.turns import Stopwatch
from benchmarks.workloads import WORKLOADS, flags_of
from lockstep_common.cli.options import spell
from lockstep_common.registry import program_named
from tf2.startup import load_tensorflow


def write_port(name: str, data: Path, folder: Path) -> Path:
    """Captures one training step of a program, ports and proves it, and returns the port."""
    module = f"legacy_tf1.{name}.{program_named(name).legacy_entry.partition(':')[0]}"
    # `lockstep run` starts to watch when a script of the user's imports TensorFlow.
    (script := folder / "script.py").write_text(
        f"import runpy, tensorflow\nrunpy.run_module({module!r}, run_name='__main__')\n"
    )
    flags = [f"--{key}={spell(v)}" for key, v in flags_of(name, data, folder / "run").items()]
    capture = [f"--capture={folder}/capture", "--capture_calls=1"]
    for arguments in (
        ["run", *capture, script, *flags],
        ["port", folder / "capture", folder / "port"],
    ):
        subprocess.run([sys.executable, "-m", "converters", *arguments], stdout=2, check=True)
    return folder / "port"


def time_port(name: str, folder: Path) -> dict[str, Any]:
    load_tensorflow()
    sys.path.insert(0, str(folder))
    import faithful
    import train

    trainer, watch = train.load(), Stopwatch(WORKLOADS[name].timed_steps)
    batches = faithful.batches.read_batches(folder / "batches.npz")[: WORKLOADS[name].session_runs]
    steps = [getattr(trainer, str(batch[faithful.batches.METHOD])) for batch in batches]
    while not watch.is_done:
        for step, batch in zip(steps, batches, strict=True):
            float(step(**faithful.training.arguments_for(step, batch))["loss"])
        watch.end_step()
    return watch.figures()


if __name__ == "__main__":
    print(json.dumps(time_port(sys.argv[1], Path(sys.argv[2]))))
