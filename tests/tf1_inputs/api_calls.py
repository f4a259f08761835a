"""Records values, first and second derivatives, variables and updates for each call of api_table.py.

It runs unchanged on TensorFlow 1.15.5 and under `lockstep run`: api_calls.py OUT.npz [PART OF A CALL…]
With KERAS=separate in the environment, it makes the calls of Keras with `import keras`, which was 2.2.4.
"""
import json
import os
import re
import sys
import zlib

import numpy as np
import tensorflow as tf
from api_table import CALLS

K, slim = tf.keras, tf.contrib.slim
if os.environ.get("KERAS") == "separate":
    import keras as K

    # Its updates raced: with the gradients unless the variables were resources, and with a decay's count always.
    tf.enable_resource_variables()
    CALLS = [call for call in CALLS if re.match(r"K\.|fitted|masked", call) and "decay=" not in call]
GRID = np.arange(63.0).reshape(7, 9, 1)


def values(name, *shape):
    return np.asarray(np.random.RandomState(zlib.crc32(name.encode())).randn(*shape), "f")


def unit(name, *shape):
    return 1 / (1 + np.exp(-values(name, *shape)))


INPUTS = {
    "row": values("row", 3), "m": values("m", 3, 4), "t": values("t", 2, 3, 4), "square": values("square", 3, 3),
    "sequence": values("sequence", 2, 4, 3), "kernel": values("kernel", 3, 3, 3, 2) / 3,
    "image": unit("image", 2, 6, 6, 3), "pixels": np.uint8(unit("pixels", 6, 7, 3) * 255),
    "unit": unit("unit", 3, 4), "positive": unit("positive", 3, 4) * 3 + 0.2,
    "ties": np.float32([[1, 1, 0, -1], [0, 0, 2.5, 2.5], [-0.5, 6, -0.5, 1.5]]),
    "mask": np.float32([[1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1]]),
    "nans": np.float32([[1, np.nan, 0, 2], [np.nan, 1, 2, 3], [0, 1, 2, np.nan]]),
    "zeros": np.zeros([3, 4], "f"), "empty": np.zeros([0, 4], "f"), "labels": np.int32([0, 3, 1]),
    "definite": np.float32([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]]),
    "boxes": np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [0.1, 0.2, 0.9, 1.2]]),
}


def new_session():
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # Each graph runs only once.
    return tf.Session(config=config)


def steps(optimizer, sparse):
    table = tf.get_variable("table", [4, 2])
    rows = tf.gather(table, [2, 0, 2]) if sparse else table
    return optimizer.minimize(tf.reduce_sum(tf.sin(rows)), tf.train.get_or_create_global_step())


def averaged(decay, count, zero_debias):
    weight = tf.get_variable("weight", [2])
    return tf.train.ExponentialMovingAverage(decay, count, zero_debias).apply([weight, weight * 2])


def about_shapes():
    unknown, known = tf.TensorShape([None, 3]), tf.TensorShape([2, 3])
    return bool(unknown[0]), bool(tf.Dimension(0)), unknown == [None, 3], known == [2, 3], known != [2, 3], unknown == unknown, str(unknown)


def about_types(x):
    return type(x + x) is tf.Tensor, type(x) == tf.Tensor, tf.contrib.framework.nest.is_sequence((1,))


def sampled():
    return tf.constant([1, 2], tf.int64), tf.constant([[0.5], [0.2]]), tf.constant([0.3, 0.2])


def diagonal():
    return tf.contrib.distributions.MultivariateNormalDiag(INPUTS["m"], INPUTS["positive"][0])


def loaded(model):
    K.backend.set_session(new_session())
    model.set_weights([unit(str(i), *w.shape) for i, w in enumerate(model.get_weights())])
    return model


def fitted(optimizer="sgd", middle=None, then=lambda model, x: [], shape=(3,), **weights):
    layers = [K.layers.Dense(2, activation="tanh", input_shape=shape), middle, K.layers.Flatten() if shape[1:] else None]
    model = loaded(K.Sequential([layer for layer in layers if layer] + [K.layers.Dense(2, activation="softmax")]))
    x, y = values("x", 5, *shape), np.array([0, 1, 1, 0, 1])
    model.compile(optimizer, "sparse_categorical_crossentropy", ["accuracy"])
    history = model.fit(x, y, 3, 2, 0, shuffle=False, **weights).history
    figures = np.float64(history["loss"] + history["acc"] + model.evaluate(x, y, 3, 0))
    return [sorted(history), figures] + model.get_weights() + then(model, x)


def masked(weights):
    model = loaded(K.Sequential([K.layers.Embedding(2, 1, mask_zero=True)]))
    model.compile("sgd", "mse", ["mae"], sample_weight_mode="temporal")
    return [model.train_on_batch(np.array([[1, 0, 0, 0]]), np.zeros((1, 4, 1)), weights)] + model.get_weights()


def fed_after(augmented):
    """Trains with the result of an augmentation fed, and not its input."""
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(tf.layers.conv2d(augmented, 1, 3)))
    session = new_session()
    session.run(tf.global_variables_initializer())
    return session.run(train, {augmented: np.ones(augmented.shape.as_list())}) is None


def beam_search(width, attends=False, **options):
    s2s, table, cell = tf.contrib.seq2seq, tf.get_variable("table", [5, 3]), tf.nn.rnn_cell.GRUCell(4)
    state = s2s.tile_batch(tf.constant(INPUTS["m"][:2]), width)
    if attends:
        memory = s2s.tile_batch(tf.constant(INPUTS["t"]), width)
        cell = s2s.AttentionWrapper(cell, s2s.LuongAttention(4, memory))
        state = cell.zero_state(2 * width, tf.float32).clone(cell_state=state)
    decoder = s2s.BeamSearchDecoder(cell, table, [0, 1], 4, state, width, tf.layers.Dense(5), **options)
    outputs, last, lengths = s2s.dynamic_decode(decoder, maximum_iterations=5)
    return outputs.predicted_ids, tf.stop_gradient(outputs.beam_search_decoder_output.scores), last.lengths, lengths


def derivatives(tensors, sources):
    floats = [t for t in tensors if t.dtype.base_dtype == tf.float32]
    if not floats or not sources:
        return []
    total = sum(tf.reduce_sum(tf.sin(t + 1) * tf.reshape(tf.cos(tf.range(tf.to_float(tf.size(t)))), tf.shape(t))) for t in floats)
    return [tf.convert_to_tensor(g) for g in tf.gradients(total, sources, unconnected_gradients="zero")]


def name_of(source):
    """The separate Keras numbered its layers from 1, and tf.keras from 0."""
    return source.op.name if K is tf.keras else re.sub(r"_\d+", "", source.op.name)


def record(call):
    """Yields the name and the value of each thing that a call gives. A failure ends the yield."""
    words = set(re.findall(r"\w+", call))
    fed = {name: tf.placeholder(v.dtype, v.shape, name) for name, v in sorted(INPUTS.items()) if name in words}
    feed, names = {fed[name]: INPUTS[name] for name in fed}, dict(globals(), **fed)
    if "raw" in words:
        names["raw"] = tf.placeholder(tf.float32, [2, 6, 6, 3], "raw")
    if words & {"sparse_ids", "sparse_weights"}:
        for name, entries in (("sparse_ids", [2, 0, 2]), ("sparse_weights", [0.5, 2, -1])):
            names[name] = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], entries, [3, 2])
    made = tf.nest.flatten(eval(call, names))
    tensors = [item for item in made if isinstance(item, tf.Tensor)]
    updates = [item for item in made if isinstance(item, tf.Operation)] + tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    variables = tf.global_variables() + tf.local_variables()
    if K is tf.keras and not words & {"fitted", "masked"}:  # Keras's own files go by order.
        yield "variables", " ".join(sorted("%s%s" % (v.op.name, v.shape.as_list()) for v in variables))
    for place, item in enumerate(made):
        if not isinstance(item, (tf.Tensor, tf.Operation)):
            yield "value %d" % place, item
    if not tensors and not updates:
        return
    session, weights = new_session(), tf.trainable_variables()
    session.run([v.initializer for v in variables], {v.initializer.inputs[1]: values(name_of(v), *v.shape.as_list()) / 2 for v in weights if K is tf.keras or "moving_" not in v.op.name})
    is_metric = "tf.metrics" in call  # Its value races with its update.
    for place, value in enumerate(session.run(tensors[1::2] if is_metric else tensors, feed)):
        yield "value %d" % place, value
    if updates or is_metric:
        session.run(updates, feed), session.run(updates, feed)
        for variable, value in zip(variables, session.run(variables)):
            if K is tf.keras:
                yield "update " + variable.op.name, value
    sources = [t for t in fed.values() if t.dtype == tf.float32]
    sources += [v for v in weights if K is tf.keras or not re.search("moving_|Variable", v.op.name)]
    for order in () if is_metric or "nans" in words else ("first", "second"):
        tensors = derivatives(tensors, sources)
        for source, value in zip(sources, session.run(tensors, feed)):
            yield "%s derivative %s" % (order, name_of(source)), value


def as_json(value):
    array = np.asarray(value)
    items = array.ravel().tolist()
    if array.dtype.kind == "f":
        items = [float("%.6g" % item) for item in items]
    elif array.dtype.kind not in "iub":
        items = [item.decode() if isinstance(item, bytes) else str(item) for item in items]
    return [array.dtype.name if array.dtype.kind in "fiub" else "text", array.shape, items]


found = {}
for call in (call for call in CALLS if all(part not in call for part in sys.argv[2:]) == (not sys.argv[2:])):
    found[call] = {}
    with tf.Graph().as_default():
        try:
            for name, value in record(call):
                found[call][name] = as_json(value)
        except Exception as error:
            found[call]["error"] = "%s: %s" % (type(error).__name__, str(error)[:300])
np.savez_compressed(sys.argv[1], json=np.frombuffer(json.dumps(found).encode(), np.uint8))
