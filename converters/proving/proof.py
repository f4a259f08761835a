"""The runs that make up a whole program's proof, and what follows from them."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from converters.compare.findings import Finding, Kind, Section
from converters.proving import replay
from converters.proving.judging import RACE
from converters.proving.repeats import (
    NUMBER,
    OF_AN_OBJECT,
    differing_words,
    has_same_inputs,
    lines_of,
)
from converters.proving.runs import Run
from converters.proving.timing import with_marks
from converters.proving.worker import Job, Outcome
from converters.rewrite.program import Rewritten
from converters.rewrite.running import NOT_REACHED
from converters.rewrite.support import without_onednn
from lockstep_common import console, processor
from lockstep_common.call_logs import records_in
from lockstep_common.checkpoints.captures import SHORTER_RUN, Omission

_SECOND_STEPS, _FREE_STEPS, _SIDE_SECONDS, _MOST_TRIES = 40, 200, 10, 4
_LARGE, _TOO_LARGE_TO_COMPILE = 2**25, 2**28
_QUIET_SECONDS = 10
_ORDER, _PRINTED = "the order of calls", "the printed lines"
_ROUNDING = float(np.finfo(np.float32).eps)
_OF_PYTHON_2 = ("AttributeError", "NameError", "TypeError", "UnicodeDecodeError")
"""How Python 2 fails today, if its syntax does not give it away."""
_ABSENT = ("tf2", "legacy_tf1", "tf_slim", "tensorflow_estimator")


@dataclasses.dataclass
class Proof:
    findings: list[Finding] = dataclasses.field(default_factory=list)
    omissions: list[Omission] = dataclasses.field(default_factory=list)
    gaps: list[str] = dataclasses.field(default_factory=list)
    sections: list[Section] = dataclasses.field(default_factory=list)
    curves: dict[str, dict[int, float]] = dataclasses.field(default_factory=dict)
    calls: int = 0

    def holds(self) -> bool:
        return not self.omissions and all(finding.passes for finding in self.findings)


class Prover:
    def __init__(self, old: Run, rewritten: Rewritten, keras: int) -> None:
        self._old, self._rewritten, self._proof = old, rewritten, Proof()
        self._numbers, self._begun = itertools.count(), time.monotonic()
        self._wrong_words: dict[int, set[tuple[int, int]]] = {}
        """For each command, where the two programs last printed something else."""
        size = old.weight_bytes()
        self._is_large, self._is_timed = size > _LARGE, size < _TOO_LARGE_TO_COMPILE
        self._absent = (*_ABSENT, *["tf_keras"] * (not rewritten.needs_keras_2))
        if keras == 3 and rewritten.needs_keras_2:
            what = "Only Keras 2 computes what this program's Keras did, so the new one keeps it."
            self._proof.omissions.append(Omission("", what, "Leave out --keras=3."))

    def prove(self) -> Proof:
        """Marks the steps that XLA makes quicker, in the files, if they then prove equal too."""
        job, files = self._old.job, self._rewritten.files
        flags = self._old.outcomes()[0].flags
        first_only = {"commands": job.commands[:1], "most_steps": _FREE_STEPS}
        free = self._new(self._old, is_forced=False, is_timed=self._is_timed, **first_only)
        gains = free.outcomes()[0].facts.get("gains", {})
        self._rewritten.files, unmarked = with_marks(files, gains), copy.deepcopy(self._proof)
        new = self._new(self._old)
        second_old = functools.cache(lambda: self._second_old(list(flags)) if flags else None)
        if not self._is_large:
            second_old()  # It runs beside the new program.
        self._judge(self._old, new)
        self._excuse_random_inputs(self._old)
        uses_onednn = self._rewritten.suits_onednn and processor.onednn_setting() == "1"
        if (gains or uses_onednn) and not self._proof.holds():  # They round otherwise.
            self._rewritten.files, self._proof, gains = without_onednn(files), unmarked, {}
            self._rewritten.suits_onednn = False
            self._judge(self._old, self._new(self._old))
            self._excuse_random_inputs(self._old)
        proof = self._proof
        counters = {name for own in self._old.outcomes() for name in own.facts.get("counters", ())}
        proof.gaps += [
            f"whether TF1 read {name} before its increment, as both were made to"
            for name in sorted(counters)
        ]
        if raced := [
            f.name for f in proof.findings if f.not_judged == RACE and f.kind is Kind.UPDATE
        ]:
            what = f"TF1 updates {raced[0]} from weights that the same call has just changed."
            proof.omissions.append(
                Omission("", what, "Order the two with tf.control_dependencies.")
            )
        if not proof.holds():
            return proof
        nudged = self._start(
            job,
            nudge=_ROUNDING,
            logs=str(self._old.outlet),
            seconds=min(job.seconds, _SIDE_SECONDS),
            **first_only,
        )
        if second := second_old():
            self._judge(second, self._new(second))
            self._excuse_random_inputs(second)
        self._draw_curves(free.outcomes()[0], nudged)
        timed = [(f"{name}:{line}", f"{gain:.2f}") for (name, line), gain in gains.items()]
        headers = ("step", "times as fast, on this machine")
        proof.sections.append(Section("Steps that XLA compiles", timed, headers))
        changed = second.job.changed_flags if second else []
        rows = [
            (
                name,
                "proved at a second value"
                if name in changed
                else "the old program fails at a second value",
            )
            for name in sorted(flags)
        ]
        proof.sections.append(
            Section("Numeric flags, all of which are live", rows, ("flag", "evidence"), True)
        )
        if untried := [name for name in sorted(flags) if name not in changed]:
            proof.gaps.append(f"a second value of {', '.join(untried)}")
        return proof

    def _excuse_random_inputs(self, old: Run) -> None:
        """Excuses batches and printed words that differ from run to run in the old program too.

        Its steps have been given the old batches, so they are still judged.
        """
        proof = self._proof
        wrong = [
            f
            for f in proof.findings
            if not f.passes and (f.kind is Kind.INPUT or f.name in (_ORDER, _PRINTED))
        ]
        if not wrong:
            return
        first = old.outcomes()[0].facts
        same_end = {"most_steps": first["trained"]} if first.get("is_shortened") else {}
        again = self._start(old.job, logs=str(old.outlet), **same_end)
        repeated = again.outcomes()
        why = "random in the old program too, whose batches the steps were given"
        if all(
            has_same_inputs(*(run.outlet / f"{n}.calls" for run in (old, again)))
            for n in range(len(old.job.commands))
        ):
            why = "they vary from run to run in the old program too"
            wrong = [f for f in wrong if f.name == _PRINTED]
            for index, differing in self._wrong_words.items():
                lines = [lines_of(own[index].printed) for own in (old.outcomes(), repeated)]
                if not differing <= differing_words(lines[0], lines[1], is_cut_short=True):
                    return
        proof.findings = [
            dataclasses.replace(f, not_judged=why) if f in wrong else f for f in proof.findings
        ]
        if any(finding.name == _ORDER for finding in wrong):
            what = "The old program makes other calls in each run, which cannot be proved."
            proof.omissions.append(Omission("", what, "Give its generators seeds."))

    def _start(self, job: Job, **changes: Any) -> Run:
        folder = self._old.scratch.parent / f"run{next(self._numbers)}"
        if self._is_large or time.monotonic() > self._begun + _QUIET_SECONDS:
            console.notice(f"    {_purpose_of(dataclasses.replace(job, **changes))}")
        run = Run(dataclasses.replace(job, is_large=self._is_large, **changes), folder)
        if self._is_large:  # One copy of its weights at a time.
            run.outcomes()
        return run

    def _new(self, old: Run, **changes: Any) -> Run:
        old.outcomes()
        files, steps = self._rewritten.files, self._rewritten.steps
        if old.job.changed_flags:  # Its tensors may have other names.
            steps = {place: (names, kept, {}) for place, (names, kept, _) in steps.items()}
        settings = {"most_steps": math.inf, "absent": self._absent} | changes
        if self._rewritten.suits_onednn:
            settings["onednn"] = processor.onednn_setting()
        return self._start(old.job, files=files, steps=steps, logs=str(old.outlet), **settings)

    def _second_old(self, names: list[str]) -> Run | None:
        """Runs the old program with other values of as many flags as it will take."""
        flags, job = self._old.outcomes()[0].flags, self._old.job
        rates = [name for name in names if isinstance(flags[name], float)]
        sizes = [name for name in names if name not in rates]
        halves = sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :]
        tries = [names, *(rates + half for half in halves), rates]
        limits = {"most_steps": _SECOND_STEPS, "seconds": min(job.seconds, _SIDE_SECONDS)}
        for changed in [list(own) for own in dict.fromkeys(map(tuple, tries)) if own][:_MOST_TRIES]:
            run = self._start(job, changed_flags=changed, skips_restores=True, **limits)
            first = run.outcomes()[0]
            if not first.status and first.facts.get("trained"):
                return run
        return None

    def _judge(self, old: Run, new: Run) -> None:
        proof, is_second = self._proof, bool(old.job.changed_flags)
        self._wrong_words.clear()
        for index, (first, second) in enumerate(zip(old.outcomes(), new.outcomes(), strict=True)):
            script = old.job.commands[index][0][0]
            if is_second and first.status:
                return
            proof.findings += second.facts.get("findings", ())
            proof.calls += second.facts.get("calls", 0)
            phase = script + ", second values" * is_second
            if second.facts.get("is_mismatch"):
                proof.findings.append(
                    Finding(
                        Kind.OUTPUT, _ORDER, phase, math.inf, 0, f"{second.place}: {second.failure}"
                    )
                )
            elif second.status != first.status:
                said = re.findall(r"(?m)^Error: (.*?)(?: To port it.*)?$", new.errors(index))
                how = second.failure or [new.errors(index).strip().rpartition("\n")[2], *said][-1]
                when = " at other settings" * is_second
                what = f"The new {script}{when} stops here: {self._masked(how)}"
                proof.omissions.append(Omission(second.place, what, "Mend that line by hand."))
            elif place := second.facts.get("next"):
                detail = (
                    f"the new program leaves out the call at {place[0]}:{place[1][0]} of the old"
                )
                proof.findings.append(Finding(Kind.OUTPUT, _ORDER, phase, math.inf, 0, detail))
            elif not first.status:
                proof.findings += self._compare_effects(first, second, index, phase)
            if second.status or not all(f.passes or f.kind is Kind.INPUT for f in proof.findings):
                return

    def _compare_effects(
        self, old: Outcome, new: Outcome, index: int, phase: str
    ) -> Iterator[Finding]:
        """Compares what the two printed, and which checkpoints they left."""
        firsts, seconds = lines_of(old.printed), lines_of(new.printed)
        differing = differing_words(firsts, seconds, old.is_cut_short)
        self._wrong_words[index] = differing
        pairs = list(itertools.zip_longest(firsts, seconds, fillvalue=""))
        wrong = [pairs[line] for line, _ in sorted(differing)[:1]]
        shows_objects = any(map(OF_AN_OBJECT.search, firsts))
        if wrong and shows_objects and len(firsts) != len(seconds):
            self._proof.gaps.append("the printed lines, which show TensorFlow's own objects")
        elif firsts or seconds:
            detail = (
                self._masked(f"TF1 printed {wrong[0][0]!r}, and TF2 {wrong[0][1]!r}")
                if wrong
                else ""
            )
            yield Finding(
                Kind.OUTPUT,
                _PRINTED,
                phase,
                math.inf if wrong else 0,
                0,
                detail,
                identical=firsts == seconds,
            )
        for prefix in {*old.written, *new.written} if not old.is_cut_short else ():
            first, second = old.written.get(prefix), new.written.get(prefix)
            if first is None or second is None:
                detail = f"only {'TF2' if first is None else 'TF1'} leaves it"
            else:
                odd = sorted(
                    name for name in {*first, *second} if first.get(name) != second.get(name)
                )
                detail = (
                    f"{odd[0]} is {first.get(odd[0])} in TF1 and {second.get(odd[0])} in TF2"
                    if odd
                    else ""
                )
            yield Finding(
                Kind.STORED,
                self._masked(prefix),
                phase,
                math.inf if detail else 0,
                0,
                detail,
                identical=not detail,
            )

    def _masked(self, text: str) -> str:
        """Any value on the command line may be a secret."""
        words = (word for own, _ in self._old.job.commands for word in own[1:])
        for value in (word.partition("=")[2] if word.startswith("-") else word for word in words):
            text = (
                text.replace(value, "…") if len(value) > 5 and not NUMBER.fullmatch(value) else text
            )
        return text

    def _draw_curves(self, free: Outcome, nudged: Run) -> None:
        """Shows the loss of a free run, beside how far the old program drifts from itself."""
        nudged.outcomes()
        curves = free.facts.get("curves", {})
        curves = {key: own for key, own in curves.items() if key[1].startswith("loss")}
        if not curves:
            return
        (step, name), pairs = max(curves.items(), key=lambda item: len(item[1]))
        lines = {"TF1": [old for old, _ in pairs], "TF2": [new for _, new in pairs]}
        with contextlib.suppress(IndexError, TypeError):
            lines["TF1, from weights one rounding apart"] = self._curve_in(
                nudged.outlet / "0.calls", step, name
            )[: len(pairs)]
        self._proof.curves = {label: dict(enumerate(values)) for label, values in lines.items()}
        size = max(map(abs, lines["TF1"])) or 1.0
        rows = [
            (
                label,
                str(len(values)),
                f"{max(abs(a - b) for a, b in zip(lines['TF1'], values, strict=False)) / size:.1e}",
            )
            for label, values in list(lines.items())[1:]
            if values
        ]
        headers = ("run", f"calls of {step}", "largest distance from TF1's curve, over its size")
        self._proof.sections.append(Section("Free runs, in which rounding adds up", rows, headers))

    def _curve_in(self, log: Path, step: str, name: str) -> list[float]:
        found = []
        for record in records_in(log):
            names, positions, _ = self._rewritten.steps.get(
                record.get("place", ""), ({step} if record.get("trains") else set(), None, {})
            )
            if step in names and record.get("results") is not None and positions != []:
                results = replay.chosen_results(record, positions)[int(name.split()[-1]) :]
                found += [float(own) for own in results[:1] if isinstance(own, np.floating)]
        return found


def _purpose_of(job: Job) -> str:
    how = "at other settings" if job.changed_flags else "call by call" if job.files else "again"
    how = "freely" if not job.is_forced else "from nudged weights" if job.nudge else how
    return f"Running the {'new' if job.files else 'old'} program {how}."


def omissions_of(old: Run, rewritten: Rewritten) -> list[Omission]:
    """Returns what the commands do, or would go on to do, that no run can prove."""
    found, outcomes = list(rewritten.omissions), old.outcomes()
    is_shortened = any(own.is_cut_short or own.facts.get("is_shortened") for own in outcomes)
    for (words, _), outcome in zip(old.job.commands, outcomes, strict=True):
        if outcome.status:
            how = (
                f"failed with {outcome.failure}"
                if outcome.failure
                else f"ended with status {outcome.status}"
            )
            what = f"The old {words[0]} {how}, so what it would go on to do is unknown."
            mend = "Make it run to its end under `lockstep run`, which shows the error."
            if outcome.failure in _OF_PYTHON_2 and not old.survey().is_python_2:
                mend += " For Python 2, give both --python=2."
            found.append(Omission(outcome.place, what, SHORTER_RUN if is_shortened else mend))
        if outcome.facts.get("threads", 0) > 1:
            what = (
                f"Several threads of {words[0]} train at once, in an order that cannot be proved."
            )
            found.append(Omission("", what, "Migrate a command with one worker."))
    if is_shortened:
        ran = {
            source
            for source in rewritten.originals
            if any(file.endswith(f"/{source}") for file in old.survey().sources)
        }
        places = [
            place
            for place, what in rewritten.refusals.items()
            if place.partition(":")[0] in ran and what == NOT_REACHED
        ]
        found += [
            Omission(place, "The recording ended before this, so it is not ported.", SHORTER_RUN)
            for place in places
        ]
        places = [place for place, is_covered in rewritten.unproved.items() if not is_covered]
        found += [
            Omission(
                place, "The recording ended before this call, so it is not proved.", SHORTER_RUN
            )
            for place in places
        ]
    return found
