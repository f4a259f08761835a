"""Turning SIGTERM and Ctrl-C into a request to stop after the current step."""

import signal
import threading
from types import FrameType
from typing import Any


class StopSignals:
    """Within this context the first signal is only noted. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.received = 0
        """The signal's number, or 0."""
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *details: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # A scheduler may send SIGTERM to a wrapper and to its group, so that one can come twice.
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number


def exit_for(number: int) -> BaseException:
    """What ends the process with the shell's status for this signal, so a script stops too."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
