"""Command lines: flags declared as dataclasses, parsed with absl, and exit statuses."""

from lockstep_common.cli.parsing import CommandLine, help_text, parse, read
from lockstep_common.cli.process import exit_status, launch

__all__ = ["CommandLine", "exit_status", "help_text", "launch", "parse", "read"]
