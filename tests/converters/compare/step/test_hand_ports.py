"""Whole training steps of ports that were written by hand."""

import numpy as np
import pytest

from tests.support.old_scripts import PROGRAMS, feed_of, recorded
from tests.support.own_models import lockstep, tf1_python

PORTS = "tests.support.hand_ports"
WHOLE_STEP = {"loss", "gradients", "updates", "optimizer state"}


def compare(program, model, function, *flags):
    kind = "step" if function.endswith("step") else "loss"
    names = f"--model={PORTS}:{model}", f"--{kind}={PORTS}:{function}"
    return lockstep(
        "compare", f"--graph={PROGRAMS / program / 'start'}", *names, "--report=", *flags
    )


def feed(folder, program, **changes):
    np.savez(folder / "feed.npz", **feed_of(recorded(program)[1], 0) | changes)
    return f"--feed={folder / 'feed.npz'}"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ResNet", "resnet_with_optimizer"])
def test_slim_resnet(model):
    batches = f"--feed={PROGRAMS / 'slim_resnet/figures.npz'}"

    found = compare("slim_resnet", model, "resnet_loss", batches, "--json").json()

    assert set(found["judged"]) >= WHOLE_STEP
    names = {finding["name"] for finding in found["findings"]}
    assert {"stem/BatchNorm/moving_mean", "stem/weights/ExponentialMovingAverage"} <= names
    assert [step["tf1_loss"] for step in found["drift"]] == pytest.approx(
        [step["loss"] for step in recorded("slim_resnet")[0]["steps"][:3]], rel=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["char_lstm", "char_lstm_with_optimizer"])
def test_char_lstm_with_dropout_on(model, tmp_path):
    batch = feed(tmp_path, "char_lstm", **{"keep_prob:0": 0.75})

    found = compare("char_lstm", model, "char_lstm_loss", batch, "--json").json()

    assert set(found["judged"]) >= WHOLE_STEP


def test_another_dropout_rate_is_different(tmp_path):
    batch = feed(tmp_path, "char_lstm", **{"keep_prob:0": 0.7})

    compare("char_lstm", "char_lstm", "char_lstm_loss", batch, "--steps=1").check(1)


@pytest.mark.slow
def test_state_and_draws_last_under_real_tf1(tmp_path):
    flags = feed(tmp_path, "char_lstm", **{"keep_prob:0": 0.75}), f"--tf1_python={tf1_python()}"
    model = "char_lstm_with_optimizer"

    found = compare("char_lstm", model, "char_lstm_loss", *flags, "--json").json()

    assert found["subject"]["TensorFlow of the graph"].startswith("1.15")
    assert found["drift"][2]["tf1_loss"] != found["drift"][0]["tf1_loss"]


@pytest.mark.parametrize(
    ("model", "function", "train_op"),
    [("Gan", "discriminator_loss", "train_d"), ("gan_with_optimizer", "generator_step", "train_g")],
)
def test_dcgan(model, function, train_op, tmp_path):
    flags = feed(tmp_path, "dcgan"), f"--train_op={train_op}", "--json"

    assert set(compare("dcgan", model, function, *flags).json()["judged"]) >= WHOLE_STEP


def test_one_of_several_train_ops_must_be_chosen():
    compare("dcgan", "Gan", "discriminator_loss").refused("train_d, train_g", "--train_op")
