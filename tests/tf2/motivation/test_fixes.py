import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import INPUTS, Settings
from tests.support import motivation
from tests.support.commands import run_command
from tests.support.motivation import CLASSES, HEADS
from tf2.checkpoints.name_map import layout_of
from tf2.motivation.trainer import Trainer

WEIGHTS = motivation.original_weights()
_random = np.random.default_rng(0)
VECTORS = {head: _random.normal(size=(6, motivation.WIDTH)).astype(np.float32) for head in HEADS}
LABELS = {head: _random.integers(count, size=6) for head, count in CLASSES.items()}


def two_steps(*fix):
    sizes = PROGRAM.settings_from_layout(layout_of({n: tf.constant(w) for n, w in WEIGHTS.items()}))
    settings = Settings(max_steps=50, fix=fix, **sizes)
    trainer = Trainer(settings)
    for name, value in WEIGHTS.items():
        trainer.model.name_map()[name].assign(value)
    batch = {INPUTS[h]: VECTORS[h] for h in HEADS} | {f"{h}_labels": LABELS[h] for h in HEADS}
    # Masks of one half undo dropout's scaling, so the NumPy formulas apply.
    for layer, width in settings.hidden_sizes.items():
        batch |= {f"dropout/{h}_{layer}": np.full((6, width), 0.5, np.float32) for h in HEADS}
    batch = tf.nest.map_structure(tf.constant, batch)
    return trainer, trainer.step(batch), trainer.step(batch)


def cross_entropy(values, labels):
    return -np.log(motivation.softmax(values)[np.arange(len(labels)), labels]).mean()


def decays(*steps):
    rates = [float(step.outputs[f"{head}_learning_rate"]) for step in steps for head in HEADS]
    return np.round(np.log(np.array(rates) / 1e-4) / np.log(0.98)).tolist()


def test_step_count_gives_all_heads_one_rate_and_counts_batches():
    kept, *kept_steps = two_steps()
    fixed, *fixed_steps = two_steps("step_count")
    assert (float(kept.global_step), decays(*kept_steps)) == (6, [0, 1, 2, 3, 4, 5])
    assert (float(fixed.global_step), decays(*fixed_steps)) == (2, [0, 0, 0, 1, 1, 1])


def test_logits_trains_on_the_values_before_the_sigmoid():
    kept, fixed = two_steps()[1].outputs, two_steps("logits")[1].outputs
    for head, logits in motivation.numpy_logits(WEIGHTS, VECTORS, LABELS).items():
        squashed = cross_entropy(motivation.sigmoid(logits), LABELS[head])
        assert float(kept[f"{head}_loss"]) == pytest.approx(squashed, rel=1e-5)
        plain = cross_entropy(logits, LABELS[head])
        assert float(fixed[f"{head}_loss"]) == pytest.approx(plain, rel=1e-5)


def test_weight_decay_adds_each_heads_own_matrices():
    kept, fixed = two_steps()[1], two_steps("weight_decay")[1]
    extra = {"sc": [], "ac": ["Ua", "alpha_learn"], "mc": ["Um", "beta_learn", "gama_learn"]}
    for head in HEADS:
        own = [*(f"{head}_w{layer}" for layer in ("1", "2", "out")), *extra[head]]
        penalty = sum(0.005 * np.square(WEIGHTS[f"var_name/{name}"]).sum() / 2 for name in own)
        added = fixed.outputs[f"{head}_loss"] - kept.outputs[f"{head}_loss"]
        assert float(added) == pytest.approx(penalty, rel=1e-4)
    for name, weight in WEIGHTS.items():
        added = fixed.gradients[name] - kept.gradients[name]
        np.testing.assert_allclose(added, 0.005 * weight * (weight.ndim == 2), atol=1e-7)


@pytest.mark.slow
def test_all_fixes_learn_on_two_towers_and_are_recorded(tmp_path):
    data, run = motivation.write_sample(tmp_path / "data"), tmp_path / "run"
    flags = ["--fix=all", "--gpu_num=2", "--max_steps=300", "--learning_rate=0.003"]
    outcome = motivation.train("tf2", data, run, *flags).check()
    assert "kept: none; fixed: step_count, logits, weight_decay" in outcome.err
    weights = motivation.state(run / "model.ckpt-300")
    assert weights["global_step"] == 300
    logged = motivation.read_scalars(run / "logs" / "train")
    parts = [logged[f"gpud_1_loss_action_{p}", 299] for p in ("cross_entropy", "weight_decay_loss")]
    assert logged["gpud_1_loss_action_total_loss", 299] == pytest.approx(sum(parts))

    # The checkpoint says how it was trained, so both paths chain on a softmax.
    vectors, labels = motivation.read_split(data)
    logits = motivation.numpy_logits(weights, vectors, squash=motivation.softmax)
    for package in ("legacy_tf1", "tf2"):
        arguments = [f"--data_dir={data}", f"--model_dir={run}", "--json"]
        chained = run_command(f"{package}.motivation.evaluate", *arguments).json()["chained"]
        for head, count in CLASSES.items():
            assert chained[head]["top1"] == np.mean(logits[head].argmax(1) == labels[head])
            assert chained[head]["top1"] > 2 / count


def test_legacy_refuses_a_fix(tmp_path):
    data = motivation.write_sample(tmp_path / "data")
    motivation.train("tf1", data, tmp_path / "run", "--fix=logits").refused("tf2.motivation.train")
