"""Where a layer does not hold what the graph's layer held."""

from collections.abc import Iterator

import numpy as np

from converters.compare.forward.pairing import Pair
from converters.compare.forward.reference import error
from converters.compare.forward.result import Cause, contrast
from converters.weights.layers import Layer
from converters.weights.plan import FillPlan
from converters.weights.recipes import Recipe, fit
from lockstep_common.tensors import Array

_SAME = 1e-6


def weight_causes(plan: FillPlan, pair: Pair) -> Iterator[Cause]:
    own = set(pair.call.variables)
    for reason in dict.fromkeys(gap.reason for name, gap in plan.gaps.items() if name in own):
        yield Cause("weights", reason)
    unused = set(plan.unused())
    for source in (s for s in plan.sources if not set(s.parts.values()).isdisjoint(pair.weights)):
        for part, name in source.parts.items():
            if name in unused:
                yield Cause(part or "weights", f"the graph applies {name}, which the model lacks")
        for target in (t for t in plan.parts.layers if own.issuperset(t.parts.values())):
            yield from _against_fit(plan, target, source)


def _against_fit(plan: FillPlan, target: Layer, source: Layer) -> Iterator[Cause]:
    """Holds what a map or the user's own loading gave against what the graph calls for."""
    found = fit(target, source)
    for name, recipe in found.recipes.items() if found else ():
        if name not in plan.recipes or set(plan.recipes[name].sources) != set(recipe.sources):
            continue
        stored = [plan.catalog.checkpoint[plan.shadows.get(n, n)] for n in recipe.sources]
        wanted, held = recipe.value(stored, plan.shape_of(name)), plan.parts.variables[name].numpy()
        if error(wanted, held) > _SAME:
            yield _how_it_differs(name, recipe, wanted, held)


def _how_it_differs(name: str, recipe: Recipe, wanted: Array, held: Array) -> Cause:
    gates = {"lstm": 4, "gru": 3}.get(recipe.transform.partition("_")[0])
    if gates:
        in_graph, in_model = np.split(wanted, gates, axis=-1), np.split(held, gates, axis=-1)
        differing = [i for i in range(gates) if error(in_graph[i], in_model[i]) > _SAME]
        if recipe.transform == "lstm_bias" and differing == [1]:
            bias = recipe.forget_bias or 0.0
            has = round(bias + float(np.mean(in_model[1] - in_graph[1])), 4) + 0.0
            return contrast("gate settings", f"the forget bias {bias:g}", f"{has:g}")
        order = "i, f, j, o from TF1's i, j, f, o" if gates == 4 else "u, r, c from TF1's r, u, c"
        return Cause("gate settings", f"its weights do not have the gate order {order}")
    if error(np.sort(wanted, axis=None), np.sort(held, axis=None)) <= _SAME:
        is_transposed = held.ndim > 1 and error(np.swapaxes(wanted, -1, -2), held) <= _SAME
        how = "transposed" if is_transposed else "in another order"
        return Cause("weights", f"{name} holds {recipe.sources[0]} {how}")
    return Cause("weights", f"{name} does not hold the values of {recipe.sources[0]}")
