"""The eight small programs port to code that trains as TensorFlow 1.15 did."""

import json
import re

import pytest

from converters.generate.trainer_side import imported
from converters.implementations import open_checkpoint
from tests.support.commands import run_command
from tests.support.old_scripts import (
    NAMES,
    PROGRAMS,
    assert_ends_as_on_tf1,
    assert_near,
    feed_of,
    recorded,
)
from tests.support.ports import code_of, ruff_complaints

QUICK = {("actor_critic", 2), ("char_lstm", 3)}
CASES = [
    pytest.param(name, keras, marks=[pytest.mark.slow] * ((name, keras) not in QUICK))
    for name in NAMES
    for keras in (2, 3)
]
EXPECTED = {
    "actor_critic": ["class Critic", "for w, w_2 in zip("],
    "char_lstm": ["faithful.LSTMCell(16)", "faithful.over_time(", "tf.clip_by_global_norm("],
    "dcgan": ["class Generator", "self.model.generator(z, training=False)"],
    "gcn": ["tf.sparse.sparse_dense_matmul("],
    "pinn": ["tape_2.gradient("],
    "queue_convnet": ["update_statistics=False", "# TF1 never ran", "ExponentialDecay("],
    "slim_resnet": ["for block in self.units:", "PiecewiseConstantDecay(", "self.averages.apply("],
    "transformer": ["[Block() for _ in range(3)]", "LayerNormalization("],
}


@pytest.mark.parametrize(("name", "keras"), CASES)
def test_it_trains_as_on_tf1_and_goes_back(name, keras, tmp_path):
    case, figures = recorded(name)
    train_ops = ",".join(dict.fromkeys(step["train_op"] for step in case["steps"]))
    flags = f"--train_op={train_ops}", f"--fetch={','.join(case['outputs'])}", f"--keras={keras}"
    out = tmp_path / "port"
    result = run_command(
        "lockstep", "port", PROGRAMS / name / "start", out, *flags, "--json"
    ).json()
    names = json.loads((out / "port.json").read_text())

    def arguments(entry, call):
        feed = feed_of(figures, call)
        return {
            argument: feed[tensor] for tensor, argument in entry["inputs"].items() if tensor in feed
        }

    with imported(out) as train:
        trainer = train.load()
        predicted = trainer.predict(**arguments(names["predict"], 0))
        for tensor, key in names["predict"]["outputs"].items():
            assert_near(predicted[key], figures[f"before/{tensor}"], 1e-4)
        for call, step in enumerate(case["steps"]):
            entry = names["steps"][step["train_op"]]
            found = getattr(trainer, entry["method"])(**arguments(entry, call))
            if step["loss"] is not None:
                assert_near(found["loss"], step["loss"], 1e-4)
        trainer.save()
    run_command("lockstep", "convert", out, tmp_path / "back", "--to=tf1").check()
    assert_ends_as_on_tf1(name, open_checkpoint(tmp_path / "back"))

    code = code_of(out)
    original = sum(len(file.read_bytes().splitlines()) for file in (PROGRAMS / name).rglob("*.py"))
    assert result["lines"] <= 4 * original
    assert not re.search(r"compat\.v1|raw_ops", code)
    assert [text for text in EXPECTED[name] if text not in code] == []
    assert ruff_complaints(out) == ""
