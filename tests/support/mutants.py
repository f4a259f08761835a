"""Random small networks as TF1 graphs, and ports of them with one change each."""

import copy
import dataclasses
import random

import numpy as np
import tensorflow as tf

from legacy_tf1.compat import tf as v1
from tests.support.own_models import noise, plain_session

# Each takes a constant and an axis, and keeps the shape [batch, 4, 4].
OPS = {
    "relu": lambda x, c, axis: tf.nn.relu(x),
    "relu6": lambda x, c, axis: tf.nn.relu6(4 * x),
    "tanh": lambda x, c, axis: tf.tanh(x),
    "elu": lambda x, c, axis: tf.nn.elu(x),
    "swish": lambda x, c, axis: x * tf.sigmoid(c * x),
    "mish": lambda x, c, axis: x * tf.tanh(tf.nn.softplus(x)),
    "leaky": lambda x, c, axis: tf.maximum(x, x * (c / 8)),
    "exp": lambda x, c, axis: tf.exp(x / 4),
    "sin": lambda x, c, axis: tf.sin(x),
    "abs": lambda x, c, axis: tf.abs(x),
    "scale": lambda x, c, axis: x * c,
    "shift": lambda x, c, axis: x - c,
    "clip": lambda x, c, axis: tf.clip_by_value(x, -c / 4, c / 4),
    "mask": lambda x, c, axis: x / c + np.float32([0, 0, 0, -1e9]),
    "unit": lambda x, c, axis: tf.nn.l2_normalize(x, axis),
    "centre": lambda x, c, axis: x - tf.reduce_mean(x, axis, keepdims=True),
    "softmax": lambda x, c, axis: tf.nn.softmax(x, axis) * c,
    "cumsum": lambda x, c, axis: tf.cumsum(x, axis),
    "reverse": lambda x, c, axis: tf.reverse(x, [axis]),
    "roll": lambda x, c, axis: tf.roll(x, 1, axis),
    "transpose": lambda x, c, axis: tf.transpose(x, [0, 2, 1]),
}
INNER_OPS = sorted(set(OPS) - {"mask"})
LAYERS = ("dense", "convolution", "residual", "norm")
FEED = noise(3, 4, 4)


@dataclasses.dataclass
class Step:
    kind: str
    constant: float
    axis: int
    name: str = ""


@dataclasses.dataclass
class Network:
    trunk: list
    heads: dict
    """The steps of each head, by the name of its output."""
    returned: list
    """Each output's name, and the head that gives it."""
    loss: str
    is_fetched: bool

    def outputs(self, x, layer):
        def run(x, steps):
            for step in steps:
                if step.kind in OPS:
                    x = OPS[step.kind](x, step.constant, step.axis)
                else:
                    x = layer(step, x) + x if step.kind == "residual" else layer(step, x)
            return x

        x = run(x, self.trunk)
        heads = {name: run(x, steps) for name, steps in self.heads.items()}
        return {name: heads[head] if head else tf.cos(x) + 1 for name, head in self.returned}


def random_step(chance, kinds, name=""):
    return Step(chance.choice(kinds), chance.choice([0.5, 1.5, 2.0]), chance.choice([1, 2]), name)


def random_network(seed):
    chance, trunk, heads = random.Random(seed), [], {}
    for index in range(chance.randint(1, 3)):
        trunk.append(random_step(chance, LAYERS, f"trunk{index}"))
        trunk += [random_step(chance, INNER_OPS) for _ in range(chance.randint(0, 2))]
    for name in ("first", "second", "third")[: chance.randint(1, 3)]:
        heads[name] = [random_step(chance, LAYERS[:2], f"{name}_head")]
        heads[name] += [random_step(chance, INNER_OPS) for _ in range(chance.randint(0, 1))]
        heads[name] += [random_step(chance, sorted(OPS)) for _ in range(chance.randint(0, 1))]
    loss = ("", "squares", "entropy")[seed % 3]
    return Network(trunk, heads, [(name, name) for name in heads], loss, seed % 4 == 0)


def save(network, folder):
    """Writes the graph and its feed. Returns the weights, the outputs, and the outputs' names."""

    def layer(step, x):
        if step.kind == "norm":
            return v1.layers.batch_normalization(x, name=step.name)
        if step.kind == "convolution":
            return v1.layers.conv1d(x, 4, 3, padding="same", name=step.name)
        return v1.layers.dense(x, 4, name=step.name)

    with v1.Graph().as_default(), plain_session() as session:
        x = v1.placeholder(tf.float32, [None, 4, 4], "x")
        outputs = network.outputs(x, layer)
        if len(outputs) > 1:
            outputs = {name: tf.identity(value, name) for name, value in outputs.items()}
        weights = {
            v.op.name: noise(*v.shape, seed=seed) / 2
            if "variance" not in v.name
            else np.ones(4) * 2
            for seed, v in enumerate(v1.global_variables())
        }
        variables = v1.global_variables()
        if network.loss:
            labels = v1.placeholder(tf.float32, [None, 4, 4], "labels")
            terms = [
                tf.square(y - labels)
                if network.loss == "squares"
                else -labels * tf.math.log(tf.nn.softmax(y) + 1e-8)
                for y in outputs.values()
            ]
            v1.train.AdamOptimizer().minimize(tf.add_n([*map(tf.reduce_mean, terms)]))
        session.run(v1.global_variables_initializer())
        for variable in variables:
            variable.load(weights[variable.op.name], session)
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
        np.savez(folder / "feed.npz", x=FEED)
        return weights, session.run(outputs, {x: FEED}), [y.name for y in outputs.values()]


def port(network, k):
    steps = [s for part in (network.trunk, *network.heads.values()) for s in part if s.name]

    def make(step):
        if step.kind == "norm":
            return k.layers.BatchNormalization(name=step.name)
        if step.kind == "convolution":
            return k.layers.Conv1D(4, 3, padding="same", name=step.name)
        return k.layers.Dense(4, name=step.name)

    class Port(k.Model):
        def __init__(self):
            super().__init__()
            self.named = {step.name: make(step) for step in steps}

        def call(self, x):
            found = network.outputs(x, lambda step, x: self.named[step.name](x))
            return list(found.values()) if network.is_fetched else found

    return Port()


def really_differs(network, k, weights, expected):
    """Runs a port with the graph's weights, without Lockstep."""
    (model := port(network, k))(FEED)
    for name, layer in model.named.items():
        for variable in layer.weights:
            variable.assign(weights[f"{name}/{variable.name.split('/')[-1].partition(':')[0]}"])
    found = model(FEED)
    found = dict(zip(expected, found, strict=False)) if network.is_fetched else found
    if found.keys() != expected.keys():
        return True
    scales = {name: np.abs(value[np.abs(value) < 1e6]).max() for name, value in expected.items()}
    return not all(
        np.allclose(found[name], value, rtol=1e-3, atol=1e-3 * scales[name])
        for name, value in expected.items()
    )


def mutants(network, seed, count):
    """Yields the name of a change, and the network with that change."""
    chance = random.Random(seed)
    changes = ("drop last", "drop", "swap", "add", "add last", "constant", "axis", "output")
    for change in (changes * 2)[:count]:
        changed = copy.deepcopy(network)
        parts = [changed.trunk, *changed.heads.values()]
        places = [(part, i) for part in parts for i, step in enumerate(part) if step.kind in OPS]
        ends = [(part, i) for part, i in places if part is not changed.trunk and i == len(part) - 1]
        if change == "output":
            _change_output(changed, chance)
        elif change == "add last":
            chance.choice(parts[1:]).append(random_step(chance, INNER_OPS))
        elif change == "add" or not places:
            part = chance.choice(parts)
            part.insert(chance.randint(0, len(part)), random_step(chance, INNER_OPS))
        else:
            _change_step(change, *chance.choice((change == "drop last" and ends) or places), chance)
        yield change, changed


def _change_step(change, part, index, chance):
    step = part[index]
    if change.startswith("drop"):
        del part[index]
    elif change == "constant" and "c" in _uses(step):
        step.constant *= 1.05
    elif change == "axis" and "axis" in _uses(step):
        step.axis = 3 - step.axis
    else:
        step.kind = chance.choice([kind for kind in INNER_OPS if kind != step.kind])


def _uses(step):
    """Which of its arguments change this op's result."""
    op, x = OPS[step.kind], tf.constant(FEED)
    others = {"c": op(x, 2.0, 1), "axis": op(x, 1.0, 2)}
    return [name for name, value in others.items() if not np.allclose(value, op(x, 1.0, 1))]


def _change_output(network, chance):
    (names, heads), count = zip(*network.returned, strict=True), len(network.returned)
    options = [] if network.is_fetched else [[*network.returned, ("spare", None)]]
    if count > 1:
        options += [network.returned[:-1], list(zip(names, heads[1:] + heads[:1], strict=True))]
    network.returned = chance.choice(options or [[(names[0], None)]])
