"""Finds settings in which a normalising layer, or a layer's mode, differs from the graph."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from converters.compare.forward.pairing import Pair
from converters.compare.forward.reference import Reference, error
from converters.compare.forward.result import Cause, contrast
from converters.graphs.layers.norm import Norm, read_norm, takes_batch_statistics
from converters.graphs.ops import Op

_SAME = 1e-4


def mode_causes(reference: Reference, ops: Sequence[Op], pair: Pair) -> Iterator[Cause]:
    """Detects a wrong training mode from how the layer behaves."""
    if pair.rerun is None or not pair.given:
        return
    again = pair.replay(pair.given)
    if again is not None and error(again, pair.rerun) > _SAME:
        advice = "it gives another result each time, so do not call it with training=True"
        yield Cause("training mode", f"the layer's dropout or noise is on: {advice}")
        return
    if len(pair.given) > 1 or pair.given[0].dtype.kind != "f" or not _norms(reference, ops):
        return
    batch = pair.given[0]
    diluted = pair.replay([np.concatenate([batch, 2 * batch + 1])])
    in_model = diluted is not None and error(diluted[: len(batch)], pair.rerun) > _SAME
    in_graph = any(takes_batch_statistics(reference.flow, op) for op in ops)
    if in_model != in_graph:
        sides = (f"{'batch' if side else 'moving'} statistics" for side in (in_graph, in_model))
        yield contrast(
            "training mode", next(sides), next(sides), f"call it with training={in_graph}"
        )


def norm_causes(reference: Reference, ops: Sequence[Op], pair: Pair) -> Iterator[Cause]:
    layer = pair.call.layer
    in_graph = _epsilon_of(reference, ops)
    in_model = next(
        (getattr(layer, n) for n in ("epsilon", "eps", "_epsilon") if hasattr(layer, n)), None
    )
    if (
        in_graph is not None
        and isinstance(in_model, float)
        and not math.isclose(in_graph, in_model, rel_tol=2e-3)
    ):
        yield contrast("epsilon", f"{in_graph:.4g}", f"{in_model:.4g}")
    means = [reference.flow.constant(op.inputs[1]) for op in ops if op.type == "Mean"]
    if pair.call.is_a("LayerNormalization") and means and means[0] is not None and pair.given:
        rank = pair.given[0].ndim
        axes = [sorted(int(a) % rank for a in np.ravel(side)) for side in (means[0], layer.axis)]
        if axes[0] != axes[1]:
            yield contrast("axis", f"moments over the axes {axes[0]}", axes[1])


def _norms(reference: Reference, ops: Sequence[Op]) -> list[Norm]:
    return [norm for op in ops if (norm := read_norm(reference.flow, op))]


def _epsilon_of(reference: Reference, ops: Sequence[Op]) -> float | None:
    return next((n.epsilon for n in _norms(reference, ops) if n.epsilon is not None), None)
