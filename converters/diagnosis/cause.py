"""A likely cause of a difference."""

from typing import NamedTuple


class Cause(NamedTuple):
    topic: str
    """Such as `epsilon`, `padding`, `stride`, `activation`, `training mode` or `gate settings`."""
    text: str

    def __str__(self) -> str:
        return f"{self.topic}: {self.text}"


def contrast(topic: str, graph: object, model: object, mend: str = "") -> Cause:
    return Cause(
        topic, f"the graph has {graph} and the model {model}" + (f"; {mend}" if mend else "")
    )
