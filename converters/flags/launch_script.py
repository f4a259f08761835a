"""Rewrites the old commands in a shell script, and nothing else in it."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from converters.flags.invocation import (
    Invocation,
    base_name,
    find_invocation,
    is_python,
    is_python_2,
)
from converters.flags.old_script import NewCommand, OldScript, convert_invocation
from converters.flags.options import FlagsOptions
from converters.flags.originals import original_scripts
from converters.flags.recognition import (
    recognise_in_script,
    takes_only_flags_of,
    why_not_recognised,
)
from converters.flags.script_text import Edit, ScriptText
from converters.flags.shell import words
from converters.flags.shell.scanner import ASSIGNMENT, Command, Word, line_of, scan
from converters.flags.shell.variables import Variables
from lockstep_common.errors import InputError

# Commands that run the rest of their line. After any other, such as `echo`, it is only text.
_LAUNCHERS = re.compile(
    r"env|exec|command|time|timeout|nohup|setsid|nice|ionice|stdbuf|unbuffer|sudo|taskset|numactl"
    r"|flock|xvfb-run|srun|bsub|mpirun|mpiexec|conda|mamba|micromamba|poetry|pipenv|uv"
)
_PRINTERS = ("echo", "printf")
_SPACE_AFTER_BACKSLASH = re.compile(r"\\[ \t]+\n")


@dataclasses.dataclass
class RewrittenScript:
    text: str = ""
    content: bytes = b""
    """The text in the encoding of the old script."""
    commands: list[tuple[int, NewCommand]] = dataclasses.field(default_factory=list)
    """Each new command, with the line of the old one."""
    notes: list[str] = dataclasses.field(default_factory=list)
    failures: list[tuple[int, str]] = dataclasses.field(default_factory=list)
    """The lines that match but could not be converted, and why. They stay as they were."""


def rewrite_script(
    path: str | Path, options: FlagsOptions | None = None, own: OldScript | None = None
) -> RewrittenScript:
    """Converts the originals' commands in the script and, given `own`, that script's too."""
    return _Rewriter(Path(path), options or FlagsOptions(), own).rewrite()


class _Rewriter:
    def __init__(self, path: Path, options: FlagsOptions, own: OldScript | None) -> None:
        self._options, self._own = options, own
        self._source = ScriptText(path)
        self._text = self._source.text
        if path.suffix == ".py" or re.match(r"#!.*python", self._text):
            raise InputError(f"{path} is Python, not a shell script. Use --definitions={path}.")
        self._scanned = scan(self._text, str(path))
        self._variables = Variables(self._scanned.commands)
        self._result = RewrittenScript()
        self._notes: list[tuple[int, str]] = []
        self._seen: list[tuple[int, int]] = []
        """The words that named a script of a command which was read."""
        names = {script.name for script in [*original_scripts(), *([own] if own else [])]}
        self._mention = re.compile(
            rf"python\S*[^\S\n].*?(?<![\w.-])({'|'.join(map(re.escape, names))})"
        )

    def rewrite(self) -> RewrittenScript:
        result, edits = self._result, list[Edit]()
        for command in self._scanned.commands:
            start = command.words[0].start
            if any(edit.start <= start < edit.end for edit in edits):
                continue  # It is a substitution in the value of a converted flag.
            try:
                edits += self._convert(command)
            except InputError as error:
                result.failures.append((line_of(self._text, start), str(error)))
        runs = [c.words for c in self._scanned.commands if c.words[0].text not in _PRINTERS]
        for span in [*((w[0].start, w[-1].end) for w in runs), *self._scanned.here_documents]:
            self._note_mentions(*span)
        in_order = sorted(dict.fromkeys(self._notes), key=lambda note: note[0])
        result.notes = [f"Line {line}: {text}" for line, text in in_order]
        if not result.commands and not result.failures:
            result.notes.append("No command was converted.")
        elif self._source.has_carriage_returns:
            result.notes.append("The line ends are kept, but bash needs LF: run dos2unix on it.")
        result.text = self._source.edited(sorted(edits))
        result.content = self._source.encoded(result.text)
        return result

    def _convert(self, command: Command) -> Iterator[Edit]:
        start = command.words[0].start
        inlined: list[str] = []
        resolved = [new for word in command.words for new in self._resolve(word, command, inlined)]
        texts = [word.text for word in resolved]
        invocation = find_invocation(texts)
        if invocation is None or invocation.is_converted or not _is_launched(invocation.launcher):
            return
        self._seen.append((resolved[invocation.script].start, resolved[invocation.script].end))
        script = self._script_of(invocation)
        if script is None:
            if reason := why_not_recognised(invocation):
                self._note(start, f"left as it is: {reason}.")
            return
        if _SPACE_AFTER_BACKSLASH.match(self._text, command.words[-1].end - 2):
            raise InputError("A space after the backslash ends the command there. Remove it.")
        new = convert_invocation(
            script, invocation, self._options.to, self._variables.may_hold_flags
        )
        if script is self._own and invocation.script_name != script.name:
            name = words.shown(invocation.script_name)
            new.notes.append(f"{name} is taken to read the flags of {script.name}.")
        if inlined:
            new.notes.append(f"{', '.join(inlined)} written out, so that it could be converted.")
        self._result.commands.append((line_of(self._text, start), new))
        for note in new.notes:
            self._note(start, note)
        yield self._edit(command, resolved, invocation, new)

    def _script_of(self, invocation: Invocation) -> OldScript | None:
        if self._own and invocation.script_name == self._own.name:
            return self._own
        if self._own and not self._options.program and takes_only_flags_of(self._own, invocation):
            return self._own  # Its flags are defined in a file that the script imports.
        return recognise_in_script(invocation, self._options.program)

    def _resolve(self, word: Word, command: Command, inlined: list[str]) -> list[Word]:
        """Returns the word or, for a variable that hides the script or its flags, what it holds."""
        held = self._variables.words_of(word.text, word.start, command.blocks)
        if held is None:
            return [word]
        scripts = [other.start for other in command.words if other.text.endswith(".py")]
        hides_start = any(text.endswith(".py") or is_python_2(text) for text in held) or (
            any(map(is_python, held)) and not is_python(word.text)
        )
        # Flags before the script are a launcher's or Python's own.
        hides_flags = self._variables.may_hold_flags(word.text)
        if (hides_start and all(start > word.start for start in scripts)) or (
            hides_flags and all(start < word.start for start in scripts)
        ):
            inlined.append(f"`{words.shown(word.text)}`")
            return [word._replace(text=text) for text in held]
        return [word]

    def _edit(
        self, command: Command, resolved: Sequence[Word], invocation: Invocation, new: NewCommand
    ) -> Edit:
        """Replaces from the first word that changes, in the old command's layout."""
        changed = (i for i, text in enumerate(new.start) if text != resolved[i].text)
        first = min(next(changed, invocation.script), invocation.script)
        start, end = resolved[first].start, command.words[-1].end
        first = next(i for i, word in enumerate(resolved) if word.start == start)
        continuation = re.search(r"\\\n([ \t]*)", self._text[start:end])
        gap = f" \\\n{continuation[1]}" if continuation else " "
        asides = [self._text[a:b] for a, b in command.asides if start <= a < end]
        lines = [words.join(new.start[first:]), *map(words.join, new.arguments)]
        return Edit(start, end, " ".join([gap.join(lines), *asides]))

    def _note_mentions(self, start: int, end: int) -> None:
        """Points out a command in a string, a here-document or after an unknown launcher."""
        for match in self._mention.finditer(self._text, start, end):
            if not any(first <= match.start(1) < last for first, last in self._seen):
                self._note(
                    match.start(),
                    f"left as it is: {match[1]} stands in text, or after a command that may not "
                    "run it. If it is run, convert it with `lockstep flags -- python …`.",
                )

    def _note(self, position: int, text: str) -> None:
        self._notes.append((line_of(self._text, position), text))


def _is_launched(launcher: Sequence[str]) -> bool:
    name = next((word for word in launcher if not ASSIGNMENT.match(word)), None)
    return name is None or words.is_deferred(name) or bool(_LAUNCHERS.fullmatch(base_name(name)))
