"""The 23 weights under `var_name/`, in the dictionaries that the models take."""

from __future__ import annotations

from typing import NamedTuple

from legacy_tf1.compat import tf
from lockstep_common.motivation.settings import HEADS, WEIGHT_DECAY, Settings

DECAY_COLLECTION = "weightdecay_losses"


class HeadVariables(NamedTuple):
    weights: dict[str, tf.Variable]
    biases: dict[str, tf.Variable]

    def in_order(self) -> list[tf.Variable]:
        """From the first layer to the last."""
        weights, biases = self
        pairs = (("w1", "b1"), ("w2", "b2"), ("out", "out"))
        layers = [variable for w, b in pairs for variable in (weights[w], biases[b])]
        return layers + [matrix for key, matrix in weights.items() if key.startswith("W_")]


def create_variables(settings: Settings) -> dict[str, HeadVariables]:
    scenes, actions, motivations = settings.classes.values()
    with tf.variable_scope("var_name"):
        heads = {head: _perceptron_variables(head, settings) for head in HEADS}
        heads["ac"].weights.update(
            W_Ua=_variable("Ua", actions, actions),
            W_alpha=_variable("alpha_learn", actions, scenes),
        )
        heads["mc"].weights.update(
            W_Um=_variable("Um", motivations, motivations),
            W_beta=_variable("beta_learn", motivations, actions),
            W_gama=_variable("gama_learn", motivations, scenes),
        )
    return heads


def _perceptron_variables(head: str, settings: Settings) -> HeadVariables:
    first, second, classes = settings.fc1_size, settings.fc2_size, settings.classes[head]
    weights = {
        "w1": _variable(f"{head}_w1", settings.input_size, first),
        "w2": _variable(f"{head}_w2", first, second),
        "out": _variable(f"{head}_wout", second, classes),
    }
    biases = {
        "b1": _variable(f"{head}_b1", first),
        "b2": _variable(f"{head}_b2", second),
        "out": _variable(f"{head}_bout", classes),
    }
    return HeadVariables(weights, biases)


def _variable(name: str, *shape: int) -> tf.Variable:
    """Biases too are Xavier-uniform, and each adds a decay of 0 to the collection."""
    with tf.device("/cpu:0"):
        variable = tf.get_variable(name, shape, initializer=tf.glorot_uniform_initializer())
    decay = WEIGHT_DECAY if len(shape) == 2 else 0.0
    tf.add_to_collection(DECAY_COLLECTION, tf.nn.l2_loss(variable) * decay)
    return variable
