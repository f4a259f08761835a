"""A narrow `motivation` network with data to match, and its formulas in NumPy."""

import re

import numpy as np
import tensorflow as tf

from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command
from tf2.checkpoints.reading import open_checkpoint

HEADS = ("sc", "ac", "mc")
# All different, so that a transposed matrix cannot fit.
WIDTH, FC1, FC2, CLASSES = 48, 32, 24, {"sc": 11, "ac": 13, "mc": 17}
TRAIN = {"tf1": "legacy_tf1.motivation.train_step1", "tf2": "tf2.motivation.train"}


def write_sample(folder):
    sizes = [f"--input_size={WIDTH}", *(f"--{h}_classes={n}" for h, n in CLASSES.items())]
    arguments = ["prepare", "motivation", "--sample", f"--output={folder}", *sizes]
    run_command("lockstep", *arguments).check()
    return folder


def train(impl, data, folder, *flags):
    places = [f"--data_dir={data}", f"--model_dir={folder}", f"--summary_dir={folder}/logs"]
    return run_command(TRAIN[impl], *places, f"--fc1_size={FC1}", f"--fc2_size={FC2}", *flags)


def state(path):
    return dict(open_checkpoint(path))


def original_weights(spread=0.4):
    """The 23 tensors that the original's checkpoints hold."""
    scenes, actions, motivations = CLASSES.values()
    shapes = {
        "Ua": (actions, actions),
        "alpha_learn": (actions, scenes),
        "Um": (motivations, motivations),
        "beta_learn": (motivations, actions),
        "gama_learn": (motivations, scenes),
    }
    for head, classes in CLASSES.items():
        for layer, shape in {"1": (WIDTH, FC1), "2": (FC1, FC2), "out": (FC2, classes)}.items():
            shapes |= {f"{head}_w{layer}": shape, f"{head}_b{layer}": shape[1:]}
    random = np.random.default_rng(5)
    return {
        f"var_name/{name}": random.uniform(-spread, spread, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def write_original(prefix, spread=0.4):
    return save_tensors(prefix, original_weights(spread))


def read_split(data, split="test"):
    """Vectors and labels by head, without the product's readers."""
    lines = (data / "list" / f"{split}.list").read_text().splitlines()
    rows = [int(line.split("\t")[2]) for line in lines]
    arrays = {}
    for path in data.glob("*.npz"):
        with np.load(path) as file:
            arrays |= {key: file[key][rows] for key in file}
    return {head: arrays[head[0]] for head in HEADS}, {head: arrays[head] for head in HEADS}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


def numpy_logits(weights, vectors, labels=None, squash=sigmoid):
    """By head, in float64 and without dropout. Without labels, chained on the squashed logits."""
    w = {name.removeprefix("var_name/"): v.astype(np.float64) for name, v in weights.items()}

    def u(head):
        x = np.maximum(vectors[head] @ w[f"{head}_w1"] + w[f"{head}_b1"], 0)
        x = np.maximum(x @ w[f"{head}_w2"] + w[f"{head}_b2"], 0)
        return (x @ w[f"{head}_wout"] + w[f"{head}_bout"]).T

    def y(head, logits):
        return (np.eye(CLASSES[head])[labels[head]] if labels else squash(logits.T)).T

    scene = u("sc")
    ys = y("sc", scene)
    action = w["Ua"] @ np.maximum(u("ac"), 0) + w["alpha_learn"] @ ys
    ya = y("ac", action)
    motivation = w["Um"] @ np.maximum(u("mc"), 0) + w["beta_learn"] @ ya + w["gama_learn"] @ ys
    return {"sc": scene.T, "ac": action.T, "mc": motivation.T}


def assert_same_moves(start, first, second, tolerance=1e-3):
    """Two end states agree, as a share of how far each tensor moved from the start."""
    assert sorted(first) == sorted(second)
    for name in first:
        move = np.linalg.norm(first[name] - start.get(name, 0))
        assert move > 0, name
        assert np.linalg.norm(first[name] - second[name]) <= tolerance * move, name


def without_times(log):
    return re.sub(r"\d+\.\d{3} sec", "S sec", log).splitlines()


def read_scalars(folder):
    """`{(tag, step): value}` from the event files of either path."""
    scalars = {}
    for record in tf.data.TFRecordDataset([str(path) for path in folder.glob("events.*")]):
        event = tf.compat.v1.Event.FromString(record.numpy())
        for value in event.summary.value:
            is_v2 = value.HasField("tensor")
            number = tf.make_ndarray(value.tensor).item() if is_v2 else value.simple_value
            scalars[value.tag, event.step] = number
    return scalars
