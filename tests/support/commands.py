"""Running the project's command lines inside the test process, which saves importing TensorFlow."""

import contextlib
import dataclasses
import importlib
import io
import json

from converters import cli as lockstep
from lockstep_common.cli import exit_status


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    def check(self, status=0):
        assert self.status == status, f"stdout:\n{self.out}\nstderr:\n{self.err}"
        return self

    def json(self, status=0):
        return json.loads(self.check(status).out)

    def refused(self, *phrases):
        """Exit status 2 and one message, which holds all the phrases."""
        self.check(2)
        messages = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert len(messages) == 1, self.err
        for phrase in phrases:
            assert str(phrase) in messages[0], messages[0]
        return self


def run_command(command, *arguments):
    """`command` is `lockstep` or a module such as `tf2.ocr.train`."""
    main = lockstep.run if command == "lockstep" else importlib.import_module(command).main
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = exit_status(lambda: main([str(argument) for argument in arguments]))
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())
