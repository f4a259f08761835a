"""The result of a comparison: one finding per tensor, in the order of computation."""

import dataclasses
import enum
import math
from typing import Any

from lockstep_common.checkpoints.roles import owner_of


class Kind(enum.Enum):
    """In the order in which a step computes them."""

    INPUT = "input"
    LAYER = "layer"
    OUTPUT = "output"
    GRADIENT = "gradient"
    UPDATE = "update"
    STATE = "optimizer state"
    STORED = "stored tensor"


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

    @property
    def passes(self) -> bool:
        return self.error <= self.tolerance

    @property
    def layer(self) -> str | None:
        """Returns the layer that computes this tensor or owns this variable."""
        if self.kind in (Kind.INPUT, Kind.OUTPUT):
            return None
        if self.kind is Kind.LAYER:
            return self.name
        return owner_of(self.name).rpartition("/")[0] or None

    def describe(self) -> str:
        place = f"{self.kind.value} {self.name}" + (f", {self.phase}" if self.phase else "")
        if math.isinf(self.error):
            return f"{place}: {self.detail}"
        return (
            f"{place}: error {self.error:.1e} against {self.tolerance:.0e} allowed; {self.detail}"
        )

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
class Comparison:
    subject: dict[str, str]
    """What was compared, as labelled facts for the report."""
    findings: list[Finding]
    drift: list[Drift] = dataclasses.field(default_factory=list)

    @property
    def differences(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passes]

    @property
    def equal(self) -> bool:
        return not self.differences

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

    def verdict(self) -> str:
        count = len(self.findings)
        if first := self.first_difference:
            return (
                f"DIFFERENT: {len(self.differences)} of {count} tensors. "
                f"The first to differ is {first.describe()}."
            )
        exact = all(finding.identical for finding in self.findings)
        return f"EQUAL: all {count} tensors agree {'bit for bit' if exact else 'within tolerance'}."

    def summary(self) -> list[tuple[str, str, str, str, str, str]]:
        """Returns rows for `SUMMARY_HEADERS`, each with the worst tensor of its kind."""
        rows = []
        for kind in Kind:
            if found := [finding for finding in self.findings if finding.kind is kind]:
                worst = max(found, key=lambda f: (f.error / max(f.tolerance, 1e-300), f.tolerance))
                failed = sum(not finding.passes for finding in found)
                figures = (f"{worst.error:.1e}", f"{worst.tolerance:.0e}")
                name = worst.name if worst.error else ""
                rows.append((kind.value, str(len(found)), str(failed), *figures, name))
        return rows

    def as_json(self) -> dict[str, Any]:
        first = self.first_difference
        return {
            "equal": self.equal,
            "verdict": self.verdict(),
            "first_difference": first.as_json() if first else None,
            "subject": self.subject,
            "warnings": self.warnings,
            "drift": [dataclasses.asdict(step) for step in self.drift],
            "findings": [finding.as_json() for finding in self.findings],
        }


SUMMARY_HEADERS = ("kind", "tensors", "differ", "worst error", "tolerance", "worst tensor")
