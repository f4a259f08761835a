"""Which stored layer fills which of the model's, and when that is left to the user."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as k

from converters.weights import recipes
from converters.weights.filling import load_into
from converters.weights.layers import Layer
from converters.weights.matching import Matcher
from converters.weights.name_scores import NameScores
from converters.weights.options import ModelOptions
from legacy_tf1.compat import tf as v1
from lockstep_common.errors import InputError
from tests.support.checkpoints import save_tensors
from tests.support.own_models import assert_close, lockstep, model_flag, noise, save_graph
from tests.support.zoo import recurrent_port, stack


def squares(*names):
    return stack(k, [2], *(k.layers.Dense(2, use_bias=False, name=name) for name in names))


def stored(folder, *names):
    """Square kernels, each full of its place among the names."""
    tensors = {name: np.full((2, 2), index, np.float32) for index, name in enumerate(names)}
    return save_tensors(folder / "model.ckpt", tensors)


def filled(model, prefix, **options):
    load_into(model, prefix, options=ModelOptions(**options))
    return [int(kernel[0, 0]) for kernel in model.get_weights()]


@pytest.mark.parametrize(
    ("tensors", "layers", "expected"),
    [
        (["net/decode/weights", "net/encode/weights"], ["encode", "decode"], [1, 0]),
        (["W_fc2", "W_fc1"], ["fc1", "fc2"], [1, 0]),
        (["Variable_10", "Variable_2", "Variable"], [None] * 3, [2, 1, 0]),
        (["dense/kernel", "dense_1/kernel"], ["dense_1", "dense_2"], [0, 1]),
    ],
)
def test_names_and_numbers_without_a_graph(tmp_path, tensors, layers, expected):
    assert filled(squares(*layers), stored(tmp_path, *tensors)) == expected


def test_equally_good_candidates_are_refused(tmp_path):
    prefix, model = stored(tmp_path, "left/w", "right/w"), model_flag(squares, "a", "b")
    lockstep("convert", prefix, tmp_path / "out", model).refused("left, right fit equally well")
    assert not (tmp_path / "out").exists()


def test_a_refusal_leaves_the_model_as_it_was(tmp_path):
    model = squares("first", "a")
    before = model.get_weights()
    with pytest.raises(InputError, match="a/kernel"):
        load_into(model, stored(tmp_path, "first/w", "left/w", "right/w"))
    np.testing.assert_array_equal(model.get_weights(), before)


def test_branches_side_by_side_are_refused_despite_the_graph(tmp_path):
    def heads(x):
        return v1.layers.dense(x, 2, name="mean") - v1.layers.dense(x, 2, name="spread")

    def port():
        x = k.Input([3])
        return k.Model(x, k.layers.Dense(2)(x) - k.layers.Dense(2)(x))

    prefix = save_graph(tmp_path, heads, noise(2, 3)).prefix
    lockstep("convert", prefix, tmp_path / "out", model_flag(port)).refused("mean, spread")


def test_made_up_names_that_are_off_by_one_do_not_mislead(tmp_path):
    def network(x):
        for size in (5, 4, 4, 4):
            x = v1.layers.dense(x, size, tf.tanh)
        return v1.layers.dense(x, 4)

    def port():
        hidden = [k.layers.Dense(4, "tanh") for _ in range(3)]
        return stack(k, [3], k.layers.Dense(5, "tanh", name="stem"), *hidden, k.layers.Dense(4))

    saved = save_graph(tmp_path, network, noise(2, 3))
    k.backend.reset_uids()
    load_into(model := port(), saved.prefix)
    assert_close(model(saved.inputs[0]), saved.output)


def test_scope_chooses_between_networks(tmp_path):
    prefix = stored(tmp_path, "online/fc/w", "target/fc/w")
    with pytest.raises(InputError, match="equally well"):
        filled(squares("fc"), prefix)
    assert filled(squares("fc"), prefix, scope="target") == [1]


def test_a_variable_that_nothing_fills_is_an_error(tmp_path):
    model = model_flag(lambda: stack(k, [2], k.layers.Dense(2, name="fc")))
    outcome = lockstep("convert", stored(tmp_path, "fc/w"), tmp_path / "out", model)
    outcome.refused("fc/bias", "use_bias=False")


def test_a_weight_that_goes_unused_is_named(tmp_path):
    prefix = stored(tmp_path, "fc/w", "spare/w")
    done = lockstep("convert", prefix, tmp_path / "out", model_flag(squares, "fc")).check()
    assert "no place for spare/w" in done.err


def test_a_gru_with_keras_default_is_refused(zoo, tmp_path):
    model = model_flag(recurrent_port, k, {}, {"reset_after": True})
    lockstep("convert", zoo("recurrent").prefix, tmp_path, model).refused("reset_after=False")


def test_ema_takes_the_shadows(tmp_path):
    prefix = stored(tmp_path, "a/w", "a/w/ExponentialMovingAverage", "b/w")
    assert filled(squares("a", "b"), prefix) == [0, 2]
    assert filled(squares("a", "b"), prefix, ema=True) == [1, 2]
    with pytest.raises(InputError, match="no averaged shadows"):
        filled(squares("a"), stored(tmp_path / "plain", "a/w"), ema=True)


@pytest.mark.parametrize("name", ["net/layer_{}", "layer_{}", "other_{}"])
@pytest.mark.parametrize("shapes_differ", [False, True])
def test_matching_does_not_try_every_pair_of_layers(name, shapes_differ):
    def layers(name):
        shapes = [{"kernel": (2 + n * shapes_differ, 3)} for n in range(300)]
        names = [name.format(n) for n in range(300)]
        return [
            Layer(name, "dense", {"kernel": f"{name}/w"}, shapes[n], order=n)
            for n, name in enumerate(names)
        ]

    targets, sources = layers(name), layers("net/layer_{}")
    with (
        mock.patch.object(recipes, "fit", wraps=recipes.fit) as fits,
        mock.patch.object(
            NameScores, "score", autospec=True, side_effect=NameScores.score
        ) as names,
    ):
        matcher = Matcher(targets, sources, None)
        matcher.run()
    assert [matcher.matches[target].source for target in targets] == sources
    assert 0 < fits.call_count + names.call_count <= 3 * len(targets)
