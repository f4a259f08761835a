"""Which original script a command ran, judged by the script's name and its flags."""

import re
from collections.abc import Sequence

from converters.flags.dialects import is_flag
from converters.flags.invocation import Invocation
from converters.flags.old_script import OldScript
from converters.flags.originals import original_scripts
from converters.flags.shell import words
from lockstep_common.errors import InputError

_EVALUATES = re.compile(r"test|eval|infer|predict", re.IGNORECASE)
_TRAINS = re.compile(r"train", re.IGNORECASE)


def recognise(invocation: Invocation, program: str | None) -> OldScript:
    """Returns the script of a command that the user asked to convert, also under another name."""
    name, flags = invocation.script_name, _flags_of(invocation)
    scripts = original_scripts(program)
    named = [script for script in scripts if script.name == name]
    owners = [script.program for script in original_scripts() if script.name == name]
    if len(owners) == 1 and not named:
        raise InputError(f"{name} is {owners[0]}'s script, not {program}'s. Drop --program.")
    if named or program:
        return _only(_best(named or _in_role(scripts, name), flags), invocation)
    return _only(_told_by_flags(name, flags), invocation)


def recognise_in_script(invocation: Invocation, program: str | None) -> OldScript | None:
    """Works as `recognise`, but returns None for another program's command."""
    name, flags = invocation.script_name, _flags_of(invocation)
    candidates = [script for script in original_scripts() if script.name == name]
    if len(candidates) == 1:
        return candidates[0]
    declared = [script for script in candidates if script.program == program]
    if not candidates and program and flags and (_TRAINS.search(name) or _EVALUATES.search(name)):
        candidates = list(_in_role(original_scripts(program), name))
    fitting = [script for script in candidates if _knows_all(script, flags)]
    chosen = [script for script in fitting if script.program == program] or fitting or declared
    return _only(_best(chosen, flags), invocation) if chosen else None


def why_not_recognised(invocation: Invocation) -> str | None:
    """Returns a remark on a command that was left alone, if it resembles an original's."""
    name, flags = invocation.script_name, _flags_of(invocation)
    named = [script for script in original_scripts() if script.name == name]
    if named:
        nearest = _best(named, flags)[0]
        unknown = next(flag for flag in flags if not nearest.dialect.knows(flag))
        return (
            f"this {name} fits no program ({nearest.program}'s had no {words.shown(unknown)}). "
            "For your own, pass --definitions"
        )
    if words.is_deferred(name):
        return f"which script `{words.shown(name)}` is shows only when it runs"
    if programs := {script.program for script in _told_by_flags(name, flags)}:
        return f"{name} has the flags of {' or '.join(sorted(programs))}. If it is, pass --program"
    return None


def takes_only_flags_of(script: OldScript, invocation: Invocation) -> bool:
    """Returns whether a command has flags, and this script defines them all."""
    flags = _flags_of(invocation)
    is_known = all(script.dialect.knows(flag, exactly=True) for flag in flags)
    return invocation.script_name.endswith(".py") and bool(flags) and is_known


def _flags_of(invocation: Invocation) -> list[str]:
    given = invocation.words[invocation.arguments :]
    options = [word.partition("=")[0] for word in given if is_flag(word)]
    return [o for o in options if o not in ("-h", "--help") and not words.is_deferred(o)]


def _knows_all(script: OldScript, flags: Sequence[str]) -> bool:
    return all(script.dialect.knows(flag) for flag in flags)


def _told_by_flags(name: str, flags: Sequence[str]) -> list[OldScript]:
    """Recognises a script by its flags alone, which takes more than one flag in common."""
    if len(flags) < 2:
        return []
    fitting = [script for script in original_scripts() if _knows_all(script, flags)]
    return _best(_in_role(fitting, name), flags)


def _in_role(scripts: Sequence[OldScript], name: str) -> Sequence[OldScript]:
    """Keeps the scripts that evaluate, or those that train, if the name says which."""
    if _TRAINS.search(name):
        return [script for script in scripts if script.command == "train"]
    if _EVALUATES.search(name):
        return [script for script in scripts if script.command != "train"]
    return scripts


def _best(scripts: Sequence[OldScript], flags: Sequence[str]) -> list[OldScript]:
    def fit(script: OldScript) -> tuple[int, int]:
        known = sum(script.dialect.knows(flag) for flag in flags)
        return known, sum(script.dialect.knows(flag, exactly=True) for flag in flags)

    best = max(map(fit, scripts), default=None)
    return [script for script in scripts if fit(script) == best]


def _only(scripts: Sequence[OldScript], invocation: Invocation) -> OldScript:
    """Chooses among scripts that fit equally: by a telltale flag, or else by their order."""
    programs = list(dict.fromkeys(script.program for script in scripts))
    if len(programs) == 1:
        values = {word.rpartition("=")[2] for word in invocation.words}
        return next((s for s in scripts if s.telltale and s.telltale in values), scripts[0])
    choices = programs or list(dict.fromkeys(script.program for script in original_scripts()))
    raise InputError(
        f"The name and flags do not tell which program {words.shown(invocation.script_name)} is. "
        f"Pass --program with one of {', '.join(choices)}, or --definitions=FILE for your own."
    )
