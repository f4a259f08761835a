"""A comparison of a graph with a model, which also says where the model goes wrong."""

import dataclasses
import math
from typing import Any, NamedTuple

from converters.compare.findings import Comparison


class Cause(NamedTuple):
    topic: str
    """Such as `epsilon`, `padding`, `stride`, `activation`, `training mode` or `gate settings`."""
    text: str

    def __str__(self) -> str:
        return f"{self.topic}: {self.text}"


def contrast(topic: str, graph: object, model: object, advice: str = "") -> Cause:
    return Cause(
        topic, f"the graph has {graph} and the model {model}" + (f"; {advice}" if advice else "")
    )


@dataclasses.dataclass(frozen=True)
class LayerRow:
    layer: str
    tensor: str | None
    """None for a step that the graph does not take by itself."""
    error: float | None
    own_error: float | None
    """On the graph's input. Measured only for a layer that differs."""
    status: str
    """`equal`, `own error`, `inherited`, `differs` or `no counterpart`."""
    causes: list[Cause]


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    layer: str
    """The path in the model, such as `block1/conv`."""
    layer_name: str
    """What the layer calls itself."""
    tensor: str | None
    own_error: float | None
    is_own: bool
    """False if it is right on the graph's input, so that the fault lies in what it is handed."""
    causes: list[Cause]
    graph_ops: str

    def facts(self) -> dict[str, str]:
        also = "" if self.layer.endswith(self.layer_name) else f" (named {self.layer_name})"
        against = f", against {self.tensor}" if self.tensor else ""
        facts = {"First layer that differs": f"{self.layer}{also}{against}"}
        if self.own_error is not None:
            found = (
                "another shape or NaN"
                if math.isinf(self.own_error)
                else f"error {self.own_error:.1e}"
            )
            whose = (
                "the fault is its own" if self.is_own else "it inherits the fault from its input"
            )
            facts["On the graph's input"] = f"{found}, so {whose}"
        if self.causes:
            facts["Likely cause"] = ". ".join(map(str, self.causes))
        elif self.graph_ops:
            facts["No cause is plain. The graph has"] = self.graph_ops
        return facts


@dataclasses.dataclass(frozen=True)
class GraphComparison(Comparison):
    layers: list[LayerRow] = dataclasses.field(default_factory=list)
    diagnosis: Diagnosis | None = None

    def outcome(self) -> str:
        if self.diagnosis is None:
            return super().outcome()
        facts = "".join(f"\n{label}: {fact}." for label, fact in self.diagnosis.facts().items())
        return f"DIFFERENT: {len(self.differences)} of {len(self.findings)} tensors.{facts}"

    def as_json(self) -> dict[str, Any]:
        def plain(row: LayerRow | Diagnosis) -> dict[str, Any]:
            return dataclasses.asdict(row) | {"causes": [cause._asdict() for cause in row.causes]}

        diagnosis = plain(self.diagnosis) if self.diagnosis else None
        return super().as_json() | {"diagnosis": diagnosis, "layers": [*map(plain, self.layers)]}
