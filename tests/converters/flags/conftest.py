import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.commands import run_command


@pytest.fixture(scope="session")
def lockstep_flags():
    """Runs `lockstep flags` on an old command, which is split as a shell would split it."""

    def run(command, *options):
        return run_command("lockstep", "flags", *options, "--", *shlex.split(command))

    return run


@pytest.fixture(scope="session")
def converted(lockstep_flags):
    return lambda command, *options: lockstep_flags(command, "--json", *options).json()


@pytest.fixture(scope="session")
def bash(tmp_path_factory):
    """Runs a script in bash, and returns the arguments of each call of a stand-in `python`."""
    folder = tmp_path_factory.mktemp("bin")
    calls = folder / "calls"
    stand_in = folder / "python"
    stand_in.write_text(
        "#!/bin/bash\n"
        f"printf '%s\\0' \"$@\" $'\\1' >> {shlex.quote(str(calls))}\n"
        'echo "gpus=$CUDA_VISIBLE_DEVICES"\n'
    )
    stand_in.chmod(0o755)
    (folder / "python3").symlink_to(stand_in)

    def run(script, *arguments, cwd=folder, **variables):
        calls.write_bytes(b"")
        environment = {"PATH": f"{folder}:{os.defpath}", "HOME": "/home/me", **variables}
        command = ["bash", "-ec", script, "script", *arguments]
        subprocess.run(command, cwd=cwd, env=environment, check=True, capture_output=True)
        recorded = calls.read_bytes().decode().split("\1\0")[:-1]
        return [call.split("\0")[:-1] for call in recorded]

    return run


@pytest.fixture(scope="session")
def values_in_absl():
    """Imports a generated module under `absl.app.run`, and returns its flags' values."""
    main = (
        "import json, runpy, sys\n"
        "from absl import app, flags\n"
        "app.define_help_flags()\n"
        "before = set(flags.FLAGS)\n"
        "runpy.run_path(sys.argv.pop(1))\n"
        "own = {flags.FLAGS[name].name for name in set(flags.FLAGS) - before}\n"
        "app.run(lambda argv: print(json.dumps({n: flags.FLAGS[n].value for n in own})))\n"
    )

    def run(module, *arguments):
        command = [sys.executable, "-c", main, str(module), *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise ValueError(done.stderr)
        return json.loads(done.stdout)

    return run
