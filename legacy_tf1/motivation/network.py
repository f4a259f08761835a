"""The three models wired together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from legacy_tf1.compat import tf
from legacy_tf1.motivation.model import ac_model, mc_model, sc_model
from legacy_tf1.motivation.variables import HeadVariables
from lockstep_common.motivation.settings import INPUTS

_MODELS: dict[str, Callable[..., Any]] = {"sc": sc_model, "ac": ac_model, "mc": mc_model}


class HeadOutput(NamedTuple):
    scores: tf.Tensor
    layers: dict[str, tf.Tensor]
    """By the TF1 name of each layer's matrix."""


def build_network(
    inputs: Mapping[str, tf.Tensor],
    variables: Mapping[str, HeadVariables],
    keep: tf.Tensor | float,
    softmax: bool = False,
) -> dict[str, HeadOutput]:
    """Conditions on the labels that `inputs` has, and otherwise on the earlier heads' scores."""
    outputs = {}
    conditions: list[tf.Tensor] = []
    for head, model in _MODELS.items():
        weights, biases = variables[head]
        prefix, layers = f"dropout/{head}_", dict[str, Any]()
        masks = {n.removeprefix(prefix): t for n, t in inputs.items() if n.startswith(prefix)}
        x = inputs[INPUTS[head]]
        scores = model(x, *conditions, keep, None, weights, biases, masks or None, layers)
        if softmax:
            scores = tf.nn.softmax([*layers.values()][-1])
        outputs[head] = HeadOutput(scores, {weights[k].op.name: t for k, t in layers.items()})
        conditions.append(inputs.get(f"{head}_labels", scores))
    return outputs
