"""Convolutions and pooling: how a window moves over its input."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op

Sizes = list[int]


Shapes = Mapping[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Window:
    """Each list has one entry for each spatial axis. None is unknown."""

    strides: Sizes | None
    dilations: Sizes | None
    size: Sizes | None
    padding: str | None
    explicit: list[Sizes] | None
    """Zeros before and after, from a padding op or layer."""


def read_window(flow: Dataflow, op: Op, rank: int, shapes: Shapes) -> Window:
    """Reads a windowed op over `rank` spatial axes, with the padding ops before it."""
    is_first = op.setting("data_format", "N").startswith("NC")
    source = op.inputs[2 if op.type in op_types.TRANSPOSED_CONVOLUTIONS else 0]
    shape = shapes.get(source, ())

    def spatial(values: Sequence[Any] | None) -> Any:
        """A 1-D layer is a 2-D op with an axis of length 1."""
        if not values:
            return None
        inner = list(values[2:] if is_first else values[1:-1])
        lengths = shape[2:] if is_first else shape[1:-1]
        if len(inner) > rank:
            del inner[lengths.index(1) if 1 in lengths else 0]
        return inner

    dilations = spatial(op.setting("dilations")) or [1] * rank
    padding = op.setting("padding").lower()
    flat = op.setting("explicit_paddings") or []
    explicit = spatial([flat[i : i + 2] for i in range(0, len(flat), 2)])
    passable = op_types.PASS_THROUGH | op_types.PADS
    for step in flow.upstream([flow.producer(source)], lambda other: other.type in passable):
        amounts = flow.constant(step.inputs[1]) if len(step.inputs) > 1 else None
        if step.type == "SpaceToBatchND" and amounts is not None:
            dilations, padding = amounts.tolist()[:rank], _padding_around(flow, step, op, shapes)
        elif step.type == "MirrorPad":
            padding = "reflected"
        elif step.type in op_types.PADS and amounts is not None:
            explicit = spatial(amounts.tolist())
        if step.type not in passable:
            break
    return Window(
        spatial(op.setting("strides")), dilations, spatial(op.setting("ksize")), padding, explicit
    )


def _padding_around(flow: Dataflow, spread: Op, convolution: Op, shapes: Shapes) -> str:
    """Infers a dilated convolution's padding from its sizes.

    TF1 dilates by rearranging the input, and then the op's own padding says nothing.
    """
    following = flow.downstream([convolution], lambda op: op.type in op_types.PASS_THROUGH)
    gathered = [op.outputs[0] for op in following if op.type == "BatchToSpaceND"]
    sizes = {shapes[tensor][1:-1] for tensor in (spread.inputs[0], *gathered) if tensor in shapes}
    return "same" if len(sizes) == 1 else "valid"
