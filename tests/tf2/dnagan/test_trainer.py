import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.dnagan.settings import Settings
from tests.support.dnagan import QUICK, labels_of, numbers_of, write_data
from tf2.dnagan.model import counted_twice, not_counted
from tf2.dnagan.trainer import Trainer
from tf2.faithful import BatchNorm

RATE, DECAY = 1e-3, 10.0


class Stepped:
    """One eager step from the seed's weights, with the state before and after it."""

    def __init__(self, data, fix):
        values = {"data_dir": data, "fix": fix, "d_lr": RATE, "g_lr": 0, "weight_decay": DECAY}
        self.trainer = Trainer(Settings.from_values(QUICK | values))
        self.batch = next(self.trainer.batches(Position()))
        self.before = self.state()
        self.outputs, _, self.gradients = self.trainer.step(self.batch)
        self.after = self.state()

    def state(self):
        return {name: variable.numpy() for name, variable in self.trainer.name_map().items()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("faces"))


@pytest.fixture(scope="module")
def faithful(data):
    return Stepped(data, fix="")


@pytest.fixture(scope="module")
def fixed(data):
    return Stepped(data, fix="double_update,weight_decay")


def terms_from_the_definition(stepped, state):
    model, batch = stepped.trainer.model, stepped.batch
    for name, variable in model.name_map().items():
        variable.assign(state[name])

    def decode(code, i=0, piece=None):
        code = code.copy()
        if piece is not None:
            code[..., 128 * i : 128 * (i + 1)] = piece
        return model.generator.decoder(code, training=True).numpy()

    def score(images, stream, i):
        return np.mean(model.critic((images, batch[f"label_{stream}_{i}"]), training=True)[:, i])

    def terms(i):
        Ax, Be = batch[f"Ax_{i}"].numpy(), batch[f"Be_{i}"].numpy()
        a, b = (model.generator.encoder(images, training=True).numpy() for images in (Ax, Be))
        Ae, Bx = decode(a, i, 0), decode(b, i, a[..., 128 * i : 128 * (i + 1)])
        return {
            "cycle_A": np.abs(Ax - decode(a)).mean() / 255,
            "cycle_B": np.abs(Be - decode(b, i, 0)).mean() / 255,
            "adversarial_Bx": -score(Bx, "Ax", i),
            "adversarial_Ae": -score(Ae, "Be", i),
            "d_loss_x": score(Bx, "Ax", i) - score(Ax, "Ax", i),
            "d_loss_e": score(Ae, "Be", i) - score(Be, "Be", i),
        }

    first, second = terms(0), terms(1)
    return {name: first[name] + second[name] for name in first}


def test_critic_loss_terms_are_read_before_its_update(faithful):
    terms = terms_from_the_definition(faithful, faithful.before)
    expected = {name: terms[name] for name in ("d_loss_x", "d_loss_e")}
    expected["d_loss"] = sum(expected.values())
    assert {n: float(faithful.outputs[n]) for n in expected} == pytest.approx(expected, rel=1e-4)


def test_generator_loss_terms_use_the_updated_critic(faithful):
    terms = terms_from_the_definition(faithful, faithful.after)  # The generator's rate is 0.
    expected = {name: value for name, value in terms.items() if not name.startswith("d_loss")}
    expected["g_loss"] = sum(expected.values())
    assert {n: float(faithful.outputs[n]) for n in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("run", "updates"), [("faithful", 2), ("fixed", 1)])
def test_critic_is_updated_twice_unless_fixed_and_then_clipped(request, run, updates):
    stepped = request.getfixturevalue(run)
    for name in ("D/conv1/W", "D/conv4/batch_normalization/gamma", "D/fct/W"):
        weight, mean_square, gradient = stepped.before[name], 1, stepped.gradients[name].numpy()
        for _ in range(updates):
            mean_square = 0.8 * mean_square + 0.2 * gradient**2
            weight = weight - RATE * gradient / np.sqrt(mean_square + 1e-10)
        np.testing.assert_allclose(stepped.after[name], np.clip(weight, -0.01, 0.01), atol=1e-8)
        np.testing.assert_allclose(stepped.after[f"{name}/RMSProp"], mean_square, rtol=1e-5)


def test_weight_decay_is_zero_unless_fixed(data, faithful):
    decayed = Stepped(data, fix="weight_decay")
    kernels = {n: w for n, w in decayed.before.items() if n.endswith("/W") and n[0] != "D"}
    penalty = DECAY * sum(np.mean(kernel**2) / 2 for kernel in kernels.values())
    assert len(kernels) == 6
    assert faithful.outputs["g_loss_decay"] == 0
    assert float(decayed.outputs["g_loss_decay"]) == pytest.approx(penalty, rel=1e-4)
    assert float(decayed.outputs["g_loss"] - faithful.outputs["g_loss"]) == pytest.approx(
        penalty, rel=1e-4
    )
    name = "encoder/conv1/W"
    extra = decayed.gradients[name] - faithful.gradients[name]
    np.testing.assert_allclose(extra, DECAY * kernels[name] / kernels[name].size, atol=1e-8)


def test_fix_labels_pairs_images_with_their_own(data, faithful):
    def is_paired(batch):
        own = [labels_of(number)["Smiling"] for number in numbers_of(batch["Ax_0"])]
        return batch["label_Ax_0"].numpy()[:, 1].tolist() == own

    trainer = Trainer(Settings.from_values(QUICK | {"data_dir": data, "fix": "labels"}))
    assert all(is_paired(batch) for batch in trainer.dataset(Position()).take(5))
    assert not all(is_paired(batch) for batch in faithful.trainer.dataset(Position()).take(5))


def test_statistics_counted_twice_and_not_at_all():
    batches = np.random.default_rng(0).normal(3, 2, (3, 4, 2, 2, 5)).astype(np.float32)
    once, twice = tf.Module(), tf.Module()
    once.norm, twice.norm = BatchNorm(momentum=0.7), BatchNorm(momentum=0.7)
    once.norm(batches[0], training=False)
    with not_counted(once):
        once.norm(batches[0], training=True)
    with counted_twice(once, calls=3):
        for batch in batches:
            once.norm(batch, training=True)
    for batch in [*batches, *batches]:
        twice.norm(batch, training=True)
    np.testing.assert_allclose(once.norm.get_weights(), twice.norm.get_weights(), rtol=1e-5)
