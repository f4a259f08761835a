"""The result of a comparison: one finding per tensor, in the order of computation."""

import dataclasses
import enum
import math
import re
from collections.abc import Sequence
from typing import Any

from lockstep_common.checkpoints.captures import Omission
from lockstep_common.checkpoints.roles import owner_of
from lockstep_common.errors import InputError, listing


class Kind(enum.Enum):
    """In the order in which a step computes them."""

    START = "starting value"
    INPUT = "input"
    LAYER = "layer"
    OUTPUT = "output"
    GRADIENT = "gradient"
    SETTING = "optimizer setting"
    UPDATE = "update"
    STATE = "optimizer state"
    STORED = "stored tensor"


_ASPECTS = {
    Kind.START: "starting values",
    Kind.INPUT: "inputs",
    Kind.LAYER: "forward pass",
    Kind.OUTPUT: "forward pass",
    Kind.GRADIENT: "gradients",
    Kind.SETTING: "optimizer settings",
    Kind.UPDATE: "updates",
    Kind.STATE: "optimizer state",
    Kind.STORED: "stored tensors",
}
_TRAINING_STEP = ("forward pass", "loss", "gradients", "updates")


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: Kind
    name: str
    phase: str
    """`inference`, `step 0`, `final`, or empty."""
    error: float
    """Relative to the tensor's scale; infinite where the two cannot be compared."""
    tolerance: float
    detail: str = ""
    """Why the error is infinite, or where the worst element is."""
    warning: str = ""
    identical: bool = False
    allowance: float = 0.0
    """The part of the error that rounding explains. It counts on top of the tolerance."""
    not_judged: str = ""
    """Why its passing proves nothing, such as `only rounding noise`."""
    shows_update: bool = False
    """Whether it is a weight that moved far enough for its update to be judged."""

    @property
    def passes(self) -> bool:
        return self.error - self.allowance <= self.tolerance or bool(self.not_judged)

    @property
    def allowed(self) -> str:
        """Spells the tolerance, with the allowance beside it."""
        if self.not_judged:
            return "not judged"
        is_needed = self.allowance and self.error > self.tolerance
        more = f" + {self.allowance:.1e} for rounding" if is_needed else ""
        return f"{self.tolerance:.0e}{more}"

    @property
    def aspect(self) -> str | None:
        """Returns the part of training that this finding is evidence of."""
        if self.not_judged:
            return None
        if self.kind is Kind.UPDATE and not self.shows_update:
            return "final values"
        is_loss = self.kind is Kind.OUTPUT and re.search(r"(?<![a-z])(loss|cost)", self.name, re.I)
        return "loss" if is_loss else _ASPECTS[self.kind]

    @property
    def layer(self) -> str | None:
        """Returns the layer that computes this tensor or owns this variable."""
        if self.kind in (Kind.START, Kind.INPUT, Kind.OUTPUT, Kind.SETTING):
            return None
        if self.kind is Kind.LAYER:
            return self.name
        return owner_of(self.name).rpartition("/")[0] or None

    def describe(self) -> str:
        place = f"{self.kind.value} {self.name}" + (f", {self.phase}" if self.phase else "")
        if math.isinf(self.error):
            return f"{place}: {self.detail}"
        return f"{place}: error {self.error:.1e} against {self.allowed} allowed; {self.detail}"

    def as_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        return fields | {"kind": self.kind.value, "layer": self.layer, "passes": self.passes}


@dataclasses.dataclass(frozen=True)
class Drift:
    """One step of two runs that share their start and their batches, and nothing after that."""

    step: int
    tf1_loss: float
    tf2_loss: float
    error: float
    """The largest error among the step's outputs."""


@dataclasses.dataclass(frozen=True)
class Section:
    """A further part of a report: a table, or with no headers a list."""

    title: str
    rows: Sequence[Sequence[str]]
    headers: Sequence[str] = ()
    is_folded: bool = False


@dataclasses.dataclass(frozen=True)
class FileChange:
    name: str
    rows: Sequence[tuple[str, str, bool]]
    """Old lines, new lines, and whether they differ."""


@dataclasses.dataclass(frozen=True)
class Comparison:
    subject: dict[str, str]
    """What was compared, as labelled facts for the report."""
    findings: list[Finding]
    drift: list[Drift] = dataclasses.field(default_factory=list)
    gaps: list[str] = dataclasses.field(default_factory=list, kw_only=True)
    """What was not judged, beyond what the findings themselves show."""
    sections: list[Section] = dataclasses.field(default_factory=list, kw_only=True)
    omissions: list[Omission] = dataclasses.field(default_factory=list, kw_only=True)
    """What the script does and the new code does not."""
    changes: list[FileChange] = dataclasses.field(default_factory=list, kw_only=True)

    @property
    def differences(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passes]

    @property
    def equal(self) -> bool:
        return not self.differences and not self.omissions

    @property
    def word(self) -> str:
        """Returns the verdict in one word."""
        if self.differences:
            return "DIFFERENT"
        return "INCOMPLETE" if self.omissions else "EQUAL"

    @property
    def exit_status(self) -> int:
        return {"EQUAL": 0, "DIFFERENT": 1, "INCOMPLETE": 2}[self.word]

    @property
    def first_difference(self) -> Finding | None:
        return next(iter(self.differences), None)

    @property
    def warnings(self) -> list[str]:
        return [
            f"{finding.kind.value} {finding.name} {finding.phase}".strip() + f": {finding.warning}"
            for finding in self.findings
            if finding.warning
        ]

    @property
    def judged(self) -> list[str]:
        """Returns the parts of training for which there is evidence."""
        found = dict.fromkeys(filter(None, (finding.aspect for finding in self.findings)))
        return [aspect for aspect in found if aspect != "final values" or "updates" not in found]

    @property
    def not_judged(self) -> list[str]:
        """Returns everything about which the verdict says nothing."""
        judged = self.judged
        passed_over: dict[tuple[Kind, str], dict[str, None]] = {}
        for finding in (finding for finding in self.findings if finding.not_judged):
            passed_over.setdefault((finding.kind, finding.not_judged), {})[finding.name] = None
        return [
            *(aspect for aspect in _TRAINING_STEP if aspect not in judged),
            *(
                f"{kind.value} {listing(names)} ({why})"
                for (kind, why), names in passed_over.items()
            ),
            *self.gaps,
        ]

    def require_evidence(self, subject: str) -> None:
        """Raises if nothing could have shown a difference."""
        if not self.differences and not self.judged:
            found = "; ".join(self.not_judged[len(_TRAINING_STEP) :]) or "no tensors"
            raise InputError(
                f"{subject}: there is nothing to compare, only {found}. Check the data."
            )

    def outcome(self) -> str:
        """Says whether the two are equal, and if not, where they first differ."""
        if first := self.first_difference:
            return (
                f"DIFFERENT: {len(self.differences)} of {len(self.findings)} tensors. "
                f"The first to differ is {first.describe()}."
            )
        judged = [finding for finding in self.findings if not finding.not_judged]
        how = "bit for bit" if all(f.identical for f in self.findings) else "within tolerance"
        share = "all" if len(judged) == len(self.findings) else "the judged"
        agreement = f"{share} {len(judged)} tensors agree {how}."
        if self.omissions:
            gap = "the new code does not cover all that the script does"
            return f"INCOMPLETE: {gap}." + f" Where it does, {agreement}" * bool(judged)
        return f"EQUAL: {agreement}"

    def verdict(self) -> str:
        """Returns the outcome, with what was judged and what was not."""
        outcome, judged = self.outcome(), ", ".join(self.judged) or "nothing"
        rest = f" Not judged: {'; '.join(self.not_judged)}." if self.not_judged else ""
        left = "".join(f"\n- {omission}" for omission in self.omissions)
        return outcome + ("\n" if "\n" in outcome else " ") + f"Judged: {judged}.{rest}{left}"

    def summary(self) -> list[tuple[str, str, str, str, str, str]]:
        """Returns rows for `SUMMARY_HEADERS`, each with the worst tensor of its kind."""
        rows = []
        for kind in Kind:
            if found := [finding for finding in self.findings if finding.kind is kind]:
                worst = max(found, key=_badness)
                failed = sum(not finding.passes for finding in found)
                figures = (f"{worst.error:.1e}", worst.allowed)
                name = worst.name if worst.error else ""
                rows.append((kind.value, str(len(found)), str(failed), *figures, name))
        return rows

    def as_json(self) -> dict[str, Any]:
        first = self.first_difference
        return {
            "equal": self.equal,
            "verdict": self.verdict(),
            "omissions": [
                {"place": o.place, "what": o.what, "mend": o.mend} for o in self.omissions
            ],
            "first_difference": first.as_json() if first else None,
            "judged": self.judged,
            "not_judged": self.not_judged,
            "subject": self.subject,
            "warnings": self.warnings,
            "drift": [dataclasses.asdict(step) for step in self.drift],
            "findings": [finding.as_json() for finding in self.findings],
        }


SUMMARY_HEADERS = ("kind", "tensors", "differ", "worst error", "tolerance", "worst tensor")


def _badness(finding: Finding) -> tuple[bool, bool, float, float]:
    share = finding.error / max(finding.tolerance, 1e-300)
    return not finding.passes, not finding.not_judged, share, finding.tolerance
