"""Each pass on a graph of a few ops: what it finds, and what only resembles that."""

import functools

import pytest
import tensorflow as tf

from tests.support.lifted import Lifted, weight
from tests.support.random_graphs import v1


@pytest.fixture
def lifted(tmp_path):
    return functools.partial(Lifted, tmp_path)


def dense(x, name, units=4):
    with v1.variable_scope(name, reuse=v1.AUTO_REUSE):
        return x @ weight("kernel", x.shape[-1], units) + weight("bias", units)


def descend(loss, change=lambda gradients: gradients):
    weights = v1.trainable_variables()
    gradients = change(tf.gradients(tf.reduce_mean(loss), weights))
    return v1.train.MomentumOptimizer(0.1, 0.9).apply_gradients(
        zip(gradients, weights, strict=True)
    )


def test_channels_transposes_around_neighbours_only_once(lifted):
    def build(x):
        images = tf.reshape(x, [-1, 1, 2, 2])
        maps = tf.nn.conv2d(images, weight("k", 1, 1, 1, 3), 1, "SAME", data_format="NCHW")
        return tf.nn.max_pool2d(maps, 2, 2, "SAME", data_format="NCHW")

    assert lifted(build).types_after() == ["Reshape", "Transpose", "Conv2D", "MaxPool", "Transpose"]


def test_simplifying_drops_neutral_steps_but_not_a_broadcast(lifted):
    graph = lifted(lambda x: tf.tanh(x * 1.0 + 0.0) * tf.ones([3, 1, 4]))
    assert graph.types_after() == ["Mul", "AddV2", "Tanh", "Mul"]
    assert graph.types_after("simplifying") == ["Tanh", "Mul"]


@pytest.mark.parametrize(("divisor", "is_found"), [(0.75, True), (0.5, False)])
def test_dropout_needs_the_scale_that_keeps_the_mean(lifted, divisor, is_found):
    graph = lifted(lambda x: x / divisor * tf.floor(0.75 + tf.random.uniform(tf.shape(x))))
    assert ("Dropout(x:0, 0.25)" in graph.text_after("simplifying", "dropout")) == is_found


@pytest.mark.parametrize(
    ("build", "function"),
    [
        (lambda x: tf.math.l2_normalize(x, 1), "tf.math.l2_normalize"),
        (lambda x: tf.random.normal(tf.shape(x), 1, 2), "faithful.noise.normal"),
        (
            lambda x: tf.nn.sigmoid_cross_entropy_with_logits(x * 2, x),
            "tf.nn.sigmoid_cross_entropy_with_logits",
        ),
    ],
)
def test_idioms_become_one_library_call(lifted, build, function):
    assert lifted(build).types_after("simplifying", "idioms")[-1] == function


def test_optimizers_become_one_application(lifted):
    graph = lifted(lambda x: descend(dense(x, "a")))
    assert graph.types_after().count("ApplyMomentum") == 2
    applying = [kind for kind in graph.types_after("optimizers") if kind.startswith("Apply")]
    assert applying == ["ApplyGradients"]


def test_averages_become_one_update(lifted):
    def build(x):
        with tf.control_dependencies([descend(dense(x, "a"))]):
            return v1.train.ExponentialMovingAverage(0.99).apply(v1.trainable_variables())

    assert "Averages(decay=0.99, counter=None)" in lifted(build).text_after("averages")


@pytest.mark.parametrize(("axis", "is_found"), [(1, True), (2, False)])
def test_a_convolution_over_one_axis_is_a_layer(lifted, axis, is_found):
    def build(x):
        steps, kernel = tf.reshape(x, [-1, 1, 4]), tf.expand_dims(weight("k", 3, 4, 2), 0)
        return tf.squeeze(tf.nn.conv2d(tf.expand_dims(steps, axis), kernel, 1, "SAME"), [axis])

    assert ("LayerCall" in lifted(build).types_after("layers")) == is_found


def test_layers_share_their_weights_only_with_their_own_kind(lifted):
    def build(x):
        twice = dense(dense(x, "a"), "a")
        return twice @ v1.trainable_variables()[0]  # The same kernel, without its bias.

    assert lifted(build).types_after("layers") == ["LayerCall", "LayerCall", "MatMul"]


@pytest.mark.parametrize(("last", "is_found"), [(tf.tanh, True), (tf.sigmoid, False)])
def test_an_unrolled_cell_is_a_loop_only_if_all_steps_are_alike(lifted, last, is_found):
    def build(x):
        states, kernel = [x[:, :1]], weight("kernel", 1, 1)
        for step, bend in zip(tf.split(x, 4, 1), [tf.tanh] * 3 + [last], strict=True):
            states.append(bend(states[-1] @ kernel + step))
        return tf.stack(states[1:])

    assert ("SequenceLoop" in lifted(build).types_after("unrolled cells")) == is_found


@pytest.mark.parametrize(
    ("clip", "found"),
    [
        (lambda gradients: tf.clip_by_global_norm(gradients, 5)[0], "ClipByGlobalNorm"),
        (lambda gradients: [tf.clip_by_norm(g, 5) for g in gradients], "tf.clip_by_norm"),
    ],
)
def test_clipping_is_one_call_for_all_gradients(lifted, clip, found):
    graph = lifted(lambda x: descend(dense(x, "a"), clip))
    kinds = graph.types_after("optimizers", "simplifying", "clipping")
    assert (kinds.count(found), kinds.count("Sqrt")) == (1, 0)


def test_penalties_become_a_comprehension(lifted):
    graph = lifted(lambda x: tf.add_n([tf.nn.l2_loss(weight(name, 2)) for name in "abc"]))
    assert graph.types_after("penalties") == ["VariableList", "L2Loss", "Comprehension", "tf.add_n"]


def test_subscripts_read_as_python(lifted):
    assert "x[..., 1::2, None]" in lifted(lambda x: x[..., 1::2, None]).source()


def test_a_lookup_in_a_resource_needs_no_handle_in_any_style(lifted):
    graph = lifted(
        lambda x: tf.gather(v1.get_variable("t", [3], use_resource=True), [0, 1]) + x[0, 0]
    )
    assert "tf.gather" in graph.types_after()


@pytest.mark.parametrize(("sources", "is_found"), [("def", True), ("bcd", False)])
def test_assignments_are_a_loop_unless_one_reads_anothers_target(lifted, sources, is_found):
    def build(x):
        weights = {name: weight(name, 2) for name in "abcdef"}
        pairs = zip("abc", sources, strict=True)
        return tf.group([weights[to].assign(weights[source] / 2) for to, source in pairs])

    assert ("AssignLoop" in lifted(build).types_after("loops of assignments")) == is_found


def test_scopes_of_one_structure_share_a_class_and_a_loop(lifted):
    def build(x):
        for index in range(3):
            with v1.variable_scope(f"layer_{index}"):
                x = tf.tanh(dense(tf.tanh(dense(x, "inner", 5 + index)), "outer"))
        return x

    source = lifted(build).source()
    assert source.count("(keras.layers.Layer)") == 1
    assert "for block in self.blocks:\n            x = block(x)" in source


@pytest.mark.parametrize(
    ("loss", "function"),
    [
        (lambda y, x: v1.losses.huber_loss(y, x, delta=0.5), "faithful.huber"),
        (v1.losses.huber_loss, "faithful.huber"),
        (v1.losses.log_loss, "faithful.log_loss"),
        (v1.losses.hinge_loss, "faithful.hinge"),
        (
            lambda y, x: tf.nn.weighted_cross_entropy_with_logits(y, x, 3.0),
            "tf.nn.weighted_cross_entropy_with_logits",
        ),
    ],
)
def test_losses_get_their_names(lifted, loss, function):
    graph = lifted(lambda x: loss(tf.sigmoid(x), tf.exp(x)))
    assert function in graph.types_after("simplifying", "idioms", "named losses")


def test_a_hinge_with_another_margin_keeps_its_ops(lifted):
    graph = lifted(lambda x: tf.nn.relu(2.0 - (2.0 * tf.sigmoid(x) - 1.0) * x))
    assert graph.types_after("simplifying", "named losses")[-1] == "Relu"
