"""Losses, preprocessing and optimizers of both paths, against NumPy and TensorFlow 1.15.5."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax
from scipy.stats import norm

import legacy_tf1.reid.utils
import tf2.reid.utils
from lockstep_common.reid.settings import DISTRIBUTION_NET, Settings
from tests.support.reference import FOLDER

MEAN = np.float32([123.68, 116.78, 103.94])
RANDOM = np.random.default_rng(0)
ONE_HOT = np.eye(5, dtype=np.float32)[[0, 3, 4]]
END_POINTS = {
    name: RANDOM.normal(size=(3, 5)).astype(np.float32)
    for name in ("logits", "AuxLogits", "sample_logits_0", "sample_logits_1", "PreLogits_mean")
}
# The last image is uncertain enough to cost nothing.
END_POINTS["PreLogits_sig"] = np.tile(np.float32([[-2, 0, 1, 3], [1, 1, 1, 1], [9, 8, 7, 6]]), 512)


@pytest.fixture(params=["tf1", "tf2"])
def path(request):
    """A path's `utils`, and `value`, which turns its tensors into arrays."""
    with contextlib.ExitStack() as stack:
        if request.param == "tf1":
            stack.enter_context(tf.Graph().as_default())
            utils, value = legacy_tf1.reid.utils, stack.enter_context(tf.compat.v1.Session()).run
        else:
            utils, value = tf2.reid.utils, lambda t: tf.nest.map_structure(np.asarray, t)
        yield SimpleNamespace(name=request.param, utils=utils, value=value)


def terms_of(path, **flags):
    settings = Settings(model_name=DISTRIBUTION_NET, entropy_loss=True, sample_number=2, **flags)
    points = {n: tf.constant(value) for n, value in END_POINTS.items() if "sample" not in n}
    sampled = [tf.constant(END_POINTS[f"sample_logits_{i}"]) for i in range(2)]
    batch = (None, tf.constant(ONE_HOT), "cameras", "names")
    found = path.utils.build_graph(batch, lambda _: (points["logits"], sampled, points), settings)
    terms = {name: term for name, term in found.items() if name not in END_POINTS}
    if path.name == "tf1":
        assert tf.compat.v1.losses.get_losses() == list(terms.values())
    return path.value(terms)


def cross_entropy(name):
    return -np.mean(np.sum((0.8 * ONE_HOT + 0.2 / 5) * log_softmax(END_POINTS[name], 1), axis=1))


def entropy_shortfall():
    entropies = norm(scale=np.logaddexp(0, END_POINTS["PreLogits_sig"])).entropy().mean(axis=1)
    return np.maximum(norm(scale=5).entropy() - entropies, 0).mean()


def test_each_loss_term(path):
    found = terms_of(path, boot_weight=0.7, sampled_ce_loss_weight=0.3, label_smoothing=0.2)
    expected = {
        "clf_loss": 0.7 * cross_entropy("logits"),
        "aux_clf_loss": 0.4 * cross_entropy("AuxLogits"),
        "sample_clf_loss_0": 0.3 * cross_entropy("sample_logits_0"),
        "sample_clf_loss_1": 0.3 * cross_entropy("sample_logits_1"),
        "entropy_loss": 0.001 * entropy_shortfall(),
    }
    assert {name: float(term) for name, term in found.items()} == pytest.approx(expected, rel=1e-5)


def test_without_use_clf_only_the_entropy_is_left(path):
    assert list(terms_of(path, use_clf=False)) == ["entropy_loss"]


def test_the_entropy_loss_takes_a_weight(path):
    loss = path.utils.loss_entropy(END_POINTS["PreLogits_mean"], END_POINTS["PreLogits_sig"], 2.0)
    assert path.value(loss) == pytest.approx(2 * entropy_shortfall(), rel=1e-5)


def test_evaluation_preprocessing_matches_tensorflow_1_15(path):
    settings = Settings(train_image_height=96, train_image_width=48)
    with np.load(FOLDER / "preprocessing.npz") as recorded:
        found = path.value(path.utils.get_img_func(False, settings)(recorded["reid_image"][None]))
        np.testing.assert_allclose(found[0], recorded["reid_expected"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("erase", [False, True])
def test_training_mirrors_each_image_by_chance_and_erases_on_request(path, erase):
    image = RANDOM.integers(0, 256, (12, 6, 3), np.uint8)
    img_func = path.utils.get_img_func(True, Settings(rand_erase=erase))
    found = path.value(img_func(np.stack([image] * 200)))
    plain, mirrored = ((found == i - MEAN).all(axis=(1, 2, 3)) for i in (image, image[:, ::-1]))
    assert plain.any()
    assert mirrored.any()
    assert (plain | mirrored).all() != erase


def test_the_rate_falls_in_steps(path):
    settings = Settings(learning_rate=1.0, batch_size=4)
    rates = [path.utils._configure_learning_rate(203, step, settings) for step in (99, 100, 250)]
    np.testing.assert_allclose(path.value(rates), [1, 0.95, 0.95**2], rtol=1e-6)


def test_the_optimizer_is_adam_with_the_originals_epsilon(path):
    weight = tf.Variable(0.0)
    update = path.utils._configure_optimizer(0.1).apply_gradients([(tf.constant(1e-4), weight)])
    if path.name == "tf1":
        path.value(tf.compat.v1.global_variables_initializer())
        path.value(update)
    root = np.sqrt(0.001)
    expected = -0.1 * root * 1e-4 / (root * 1e-4 + 1e-5)
    assert path.value(weight.read_value()) == pytest.approx(expected, rel=1e-4)
