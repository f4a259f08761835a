"""Starts the workers of one migration, and reads what they leave."""

import dataclasses
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from converters.old_scripts import start_process
from converters.proving import worker
from converters.proving.worker import Job, Outcome
from lockstep_common import processor
from lockstep_common.errors import InputError
from lockstep_common.surveys import Survey


@dataclasses.dataclass
class Run:
    """All commands, once. It starts when it is made."""

    job: Job
    scratch: Path

    def __post_init__(self) -> None:
        self.outlet = self.scratch / "outlet"
        self.outlet.mkdir(parents=True)
        (self.outlet / "job").write_bytes(pickle.dumps(self.job))
        (self.outlet / "started").touch()
        command = [sys.executable, worker.__file__, str(self.outlet)]
        settings = {processor.ONEDNN: self.job.onednn} if self.job.onednn else {}
        self._wait: Callable[[], int] | None = start_process(command, 2, settings)

    def outcomes(self) -> list[Outcome]:
        """Waits for the end."""
        if self._wait:
            self._wait()
            self._wait = None
        if (self.outlet / "refusal").exists():
            raise InputError((self.outlet / "refusal").read_text(encoding="utf-8"))
        files = (self.outlet / f"{index}.outcome" for index in range(len(self.job.commands)))
        died = Outcome(1, "a crash of its process")
        return [pickle.loads(file.read_bytes()) if file.exists() else died for file in files]

    def weight_bytes(self) -> int:
        return max(outcome.facts.get("weight_bytes", 0) for outcome in self.outcomes())

    def survey(self) -> Survey:
        whole = Survey()
        for file in sorted(self.outlet.glob("*.survey"), key=lambda file: int(file.stem)):
            whole.extend(pickle.loads(file.read_bytes()))
        return whole

    def errors(self, index: int) -> str:
        file = self.outlet / f"{index}.err"
        return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
