"""Records the variables, outputs and gradients of each piece that `lockstep run` writes or patches.

It runs unchanged on TensorFlow 1.15.5 and under `lockstep run`: contrib_pieces.py OUT.npz [CASE…]
"""
import gzip
import os
import struct
import sys
import tempfile
import traceback
import zlib

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq, legacy_seq2seq, crf, slim

contrib = tf.contrib
CASES, found = {}, {}
LENGTHS = [4, 2, 1]
IDS = np.array([[1, 2, 3, 4], [4, 4, 0, 0], [2, 0, 1, 0]], np.int32)


def case(function):
    CASES[function.__name__] = function
    return function


def values(name, *shape):
    return np.asarray(np.random.RandomState(zlib.crc32(name.encode())).randn(*shape) * 0.5, "f")


def sequence():
    return tf.constant(values("x", 3, 4, 5))


def steps(x):
    return tf.unstack(x, axis=1)


def over_time(cell):
    return tf.nn.dynamic_rnn(cell, sequence(), LENGTHS, dtype=tf.float32)


def unrolled(cell):
    return rnn.static_rnn(cell, steps(sequence()), dtype=tf.float32)


for name, make in {
    "nas": lambda: rnn.NASCell(3),
    "nas_projected": lambda: rnn.NASCell(3, 2, True),
    "layer_norm_lstm": lambda: rnn.LayerNormBasicLSTMCell(3, norm_gain=0.5, norm_shift=0.25),
    "plain_layer_norm_lstm": lambda: rnn.LayerNormBasicLSTMCell(3, 0.5, layer_norm=False),
    "output_projection": lambda: rnn.OutputProjectionWrapper(rnn.GRUCell(3), 2, tf.tanh),
    "input_projection": lambda: rnn.InputProjectionWrapper(rnn.BasicRNNCell(3), 2),
    "block": lambda: rnn.LSTMBlockCell(3),
    "block_clipped": lambda: rnn.LSTMBlockCell(3, 0.5, 0.2, True),
    "stacked": lambda: rnn.MultiRNNCell([rnn.BasicLSTMCell(5), rnn.ResidualWrapper(rnn.LSTMCell(5, True))]),
}.items():
    CASES[name] = lambda make=make: over_time(make())
    CASES[name + "_unrolled"] = lambda make=make: unrolled(make())


@case
def fused():
    x = tf.transpose(sequence(), [1, 0, 2])
    backward = rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2, use_peephole=True))
    return [rnn.LSTMBlockFusedCell(3)(x, dtype=tf.float32),
            backward(x, dtype=tf.float32, sequence_length=LENGTHS)]


@case
def bidirectional():
    cells = lambda: [[rnn.GRUCell(2), rnn.LSTMCell(3)] for _ in "fb"]
    return [rnn.stack_bidirectional_dynamic_rnn(*cells(), sequence(), dtype=tf.float32, sequence_length=LENGTHS),
            rnn.stack_bidirectional_rnn(*cells(), steps(sequence()), dtype=tf.float32, scope="static")]


@case
def slim_layers():
    x = tf.constant(values("x", 2, 6, 6, 3))
    with slim.arg_scope([slim.conv2d, slim.fully_connected], normalizer_fn=slim.batch_norm,
                        weights_regularizer=contrib.layers.l2_regularizer(0.1)):
        x = slim.repeat(x, 2, slim.conv2d, 4, 3, scope="conv")
        x = slim.separable_conv2d(slim.max_pool2d(x, 2), 4, 3, 1)
        x = contrib.layers.instance_norm(slim.conv2d_transpose(x, 2, 3, 2))
        x = contrib.layers.layer_norm(slim.fully_connected(slim.flatten(x), 5))
    return [x, tf.losses.get_regularization_loss(), contrib.layers.embed_sequence(IDS, 5, 2),
            len(tf.get_collection(tf.GraphKeys.UPDATE_OPS))]


@case
def epsilon_floor():
    x = tf.constant(values("x", 4, 3, 3, 2) * 1e-3)
    return [slim.batch_norm(x, epsilon=1e-8), tf.layers.batch_normalization(x, epsilon=1e-8, training=True),
            slim.batch_norm(x, epsilon=1e-8, fused=False, scale=True, updates_collections=None),
            tf.nn.fused_batch_norm(x, [1., 2.], [0., 1.], epsilon=1e-8)[0]]


@case
def core_layers():
    x = tf.layers.conv2d(tf.constant(values("x", 2, 6, 6, 3)), 2, 3)
    x = tf.layers.batch_normalization(tf.layers.conv2d_transpose(x, 2, 2), training=tf.constant(True))
    x = tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 3), 3)
    return tf.keras.layers.Dense(2, name="keras")(x)


@case
def keras_recurrent():
    return [tf.keras.layers.LSTM(2)(sequence()), tf.keras.layers.GRU(2)(sequence())]


@case
def old_decoders():
    cell = rnn.GRUCell(5)
    first = legacy_seq2seq.rnn_decoder(steps(sequence()), cell.zero_state(3, tf.float32), cell, lambda y, i: y * i)
    second = legacy_seq2seq.basic_rnn_seq2seq(steps(sequence()), steps(sequence()), rnn.LSTMCell(2))
    given = (first[0], steps(IDS), steps(tf.sequence_mask(LENGTHS, dtype=tf.float32)))
    return [first, second, legacy_seq2seq.sequence_loss(*given), legacy_seq2seq.sequence_loss_by_example(*given, False)]


for kind in ("rnn", "attention"):
    for label, feeds in (("taught", lambda: False), ("free", lambda: True), ("switched", lambda: tf.constant(True))):
        build = getattr(legacy_seq2seq, "embedding_%s_seq2seq" % kind)
        CASES["embedding_%s_%s" % (kind, label)] = lambda build=build, feeds=feeds: build(
            steps(IDS), steps(IDS), rnn.LSTMCell(3), 5, 6, 2, feed_previous=feeds())


@case
def buckets():
    projection = tf.get_variable("w", [3, 6]), tf.get_variable("b", [6])
    build = lambda x, y: legacy_seq2seq.embedding_attention_seq2seq(
        x, y, rnn.GRUCell(3), 5, 6, 2, 2, projection, True, initial_state_attention=True)
    weights = steps(tf.ones([3, 4]))
    return legacy_seq2seq.model_with_buckets(steps(IDS), steps(IDS), steps(IDS % 3), weights, [(2, 2), (4, 3)], build)


@case
def sequence_losses():
    weights = tf.sequence_mask(LENGTHS, dtype=tf.float32) * 0.5
    modes = [(1, 1, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 0, 0), (0, 0, 1, 1), (0, 0, 1, 0), (0, 0, 0, 1)]
    logits = tf.get_variable("logits", [3, 4, 5])
    return [seq2seq.sequence_loss(logits, tf.constant(IDS), weights, *mode) for mode in modes] + [seq2seq.tile_batch(logits, 2)]


def decoded(attend, helper, impute=False, **wrapping):
    table, cell = tf.get_variable("table", [5, 2]), rnn.LSTMCell(3)
    if attend:
        cell = seq2seq.AttentionWrapper(cell, attend(), **wrapping)
    decoder = seq2seq.BasicDecoder(cell, helper(table), cell.zero_state(3, tf.float32), tf.layers.Dense(5))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, impute_finished=impute, maximum_iterations=6)
    parts = tf.nest.flatten(state)
    return outputs, [p.stack() if isinstance(p, tf.TensorArray) else p for p in parts], lengths


taught = lambda table: seq2seq.TrainingHelper(tf.gather(table, IDS), LENGTHS)
greedy = lambda table: seq2seq.GreedyEmbeddingHelper(table, [0, 1, 2], 3)
CASES.update(
    taught=lambda: decoded(None, taught),
    taught_imputed=lambda: decoded(None, taught, True),
    greedy=lambda: decoded(None, greedy),
    luong=lambda: decoded(lambda: seq2seq.LuongAttention(3, sequence(), LENGTHS, True), taught, True,
                          attention_layer_size=4, alignment_history=True),
    bahdanau=lambda: decoded(lambda: seq2seq.BahdanauAttention(4, sequence()), greedy),
    bahdanau_normalised=lambda: decoded(lambda: seq2seq.BahdanauAttention(4, sequence(), LENGTHS, True), taught,
                                        output_attention=False),
)


@case
def random_field():
    scores = tf.get_variable("scores", [3, 4, 5])
    likelihood, transitions = crf.crf_log_likelihood(scores, tf.constant(IDS), tf.constant([4, 2, 0]))
    return [likelihood, crf.crf_decode(scores, transitions, tf.constant(LENGTHS)),
            crf.crf_log_likelihood(scores[:, :1], tf.constant(IDS[:, :1]), tf.constant([1, 1, 1]), transitions)[0],
            crf.crf_decode(scores[:, :1], transitions, tf.constant([1, 1, 1])),
            crf.viterbi_decode(values("x", 6, 4), values("t", 4, 4))]


@case
def gaussians():
    kinds = contrib.distributions
    a = kinds.MultivariateNormalDiagWithSoftplusScale(tf.get_variable("mean", [2, 3]), tf.get_variable("scale", [2, 3]))
    b = kinds.MultivariateNormalDiag([0., 1., 2.], [1., 2., 3.], 0.5)
    x = values("x", 2, 3)
    return [a.log_prob(x), b.prob(x), a.entropy(), a.mean(), a.stddev(), b.covariance(), kinds.kl_divergence(a, b),
            tf.shape(a.sample(4)), kinds.Normal(0., 2.).log_prob(x)]


@case
def tables():
    words, lookup = tf.constant(["a", "b", "c"]), contrib.lookup
    return [lookup.index_table_from_tensor(mapping=words, num_oov_buckets=3).lookup(tf.constant(["c", "zz"])),
            tf.strings.length(lookup.index_to_string_table_from_tensor(mapping=words).lookup(tf.constant([1, 7], tf.int64))),
            lookup.HashTable(lookup.KeyValueTensorInitializer(words, [4, 5, 6]), -1).lookup(tf.constant(["b", "x"]))]


@case
def signals():
    spectrum = tf.abs(contrib.signal.stft(tf.get_variable("wave", [40]), 16, 8))
    return [spectrum, contrib.signal.linear_to_mel_weight_matrix(3, 9)]


@case
def datasets():
    numbers = tf.data.Dataset.range(7)
    first = lambda dataset: dataset.make_one_shot_iterator().get_next()
    return [first(numbers.apply(contrib.data.batch_and_drop_remainder(3)).skip(1)),
            first(numbers.apply(contrib.data.map_and_batch(lambda x: x * 2, 4))),
            first(numbers.apply(contrib.data.group_by_window(lambda x: x % 2, lambda _, d: d.batch(2), 2)))]


def trained(make, resource=False, **options):
    table, bias = (tf.Variable(values(n, *s), name=n, use_resource=resource) for n, s in (("table", (5, 2)), ("bias", (2,))))
    rows = tf.placeholder(tf.int32, [None])
    optimizer = make()
    pairs = optimizer.compute_gradients(tf.reduce_sum(tf.square(tf.gather(table, rows) + bias)))
    with tf.control_dependencies([getattr(g, "values", g) for g, _ in pairs]):
        train = optimizer.apply_gradients(pairs, **({"decay_var_list": [bias]} if options else {}))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for chosen in ([0, 1, 1], [2, 4], [0, 2]):
            session.run(train, {rows: chosen})
        if hasattr(optimizer, "swapping_saver"):
            saved = optimizer.swapping_saver().save(session, tempfile.mkdtemp() + "/m")
            return {name: tf.train.load_variable(saved, name) for name, _ in tf.train.list_variables(saved)}
        return session.run({v.op.name: v for v in tf.global_variables()})


for name, make in {
    "adam_w": lambda: contrib.opt.AdamWOptimizer(0.1, 0.05),
    "momentum_w": lambda: contrib.opt.MomentumWOptimizer(0.1, 0.05, 0.5, use_nesterov=True),
    "extended": lambda: contrib.opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)(0.1, learning_rate=0.05),
    "lazy_adam": lambda: contrib.opt.LazyAdamOptimizer(0.05),
    "nadam": lambda: contrib.opt.NadamOptimizer(0.05),
    "averaging": lambda: contrib.opt.MovingAverageOptimizer(tf.train.MomentumOptimizer(0.05, 0.5), 0.5),
}.items():
    CASES[name] = lambda make=make: trained(make)
    CASES[name + "_resource"] = lambda make=make: trained(make, True)
CASES["adam_w_chosen"] = lambda: trained(lambda: contrib.opt.AdamWOptimizer(0.1, 0.05), chosen=True)


@case
def scipy_interface():
    a, b = tf.Variable([1., 2.], dtype=tf.float64), tf.Variable(3., dtype=tf.float64)
    loss = tf.reduce_sum(tf.square(a - [5., -5.])) + tf.square(b + 1)
    bounded = contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={a: (-2, [1.5, 9])})
    tied = contrib.opt.ScipyOptimizerInterface(loss, equalities=[a[0] - b], inequalities=[a[1]], method="SLSQP")
    results = []
    with tf.Session() as session:
        for optimizer in (bounded, tied):
            seen = []
            session.run(tf.global_variables_initializer())
            optimizer.minimize(session, fetches=[loss], loss_callback=seen.append)
            results += [np.round(x, 4) for x in session.run([a, b])] + seen[:1]
    return results


@case
def hyperparameters():
    h = contrib.training.HParams(rate=0.5, depth=2, name="x", on=True, sizes=[1, 2], none=None)
    h.parse("rate=1,depth=3, name=a b,on=false,sizes=[3, 4,5]").parse_json('{"depth": 7}')
    h.add_hparam("more", 1.5)
    refused = []
    for text in ("depth=1.5", "other=1", "rate=[1]", "sizes=1", "on=maybe", "depth=1,depth=2", "depth", "on=1"):
        try:
            h.parse(text)
        except ValueError:
            refused.append(text)
    return [h.to_json(sort_keys=True), str(h), repr(h), str(h.get("gone", 4)), "rate" in h, " ".join(refused)]


@case
def vocabularies():
    texts = ["the cat's HTMLParser saw the Dog", "a dog, the well-fed dog", "a b"]
    results = [contrib.learn.ModeKeys.INFER]
    for least in (0, 1):
        processor = contrib.learn.preprocessing.VocabularyProcessor(5, least)
        ids = np.array(list(processor.fit_transform(texts)))
        path = tempfile.mkdtemp() + "/vocab"
        processor.save(path)
        again = contrib.learn.preprocessing.VocabularyProcessor.restore(path)
        results += [ids, len(again.vocabulary_), "|".join(again.reverse(ids)), next(again.transform(["dog new"]))]
    return results


@case
def mnist():
    from tensorflow.examples.tutorials.mnist import input_data
    folder, random = tempfile.mkdtemp(), np.random.RandomState(0)
    for part in ("train", "t10k"):
        with gzip.open(os.path.join(folder, part + "-images-idx3-ubyte.gz"), "wb") as file:
            file.write(struct.pack(">4i", 2051, 9, 2, 3) + random.bytes(54))
        with gzip.open(os.path.join(folder, part + "-labels-idx1-ubyte.gz"), "wb") as file:
            file.write(struct.pack(">2i", 2049, 9) + bytes(range(9)))
    tf.set_random_seed(3)
    data = input_data.read_data_sets(folder, one_hot=True, validation_size=2)
    other = input_data.read_data_sets(folder, dtype=tf.uint8, reshape=False, validation_size=0, seed=1)
    return [data.train.next_batch(3) for _ in range(5)] + [data.validation.images, other.test.images, other.train.next_batch(4)]


@case
def images():
    from PIL import Image
    from scipy import misc, ndimage
    floats, path = values("x", 6, 5, 3), tempfile.mkdtemp() + "/a.png"
    pixels = misc.bytescale(floats)
    misc.imsave(path, floats)
    return [pixels, misc.imread(path), misc.imread(path, True), ndimage.imread(path, mode="L"),
            misc.imresize(floats, (4, 7)), misc.imresize(pixels, 0.5, "nearest"), misc.imresize(pixels[..., 0], 200, "bicubic"),
            misc.imresize(floats[..., 0], (3, 3), mode="F"), misc.imrotate(pixels, 30),
            misc.fromimage(misc.toimage(floats, cmin=-1, cmax=1)), misc.logsumexp(floats), misc.comb(5, 2), misc.factorial(4),
            Image.ANTIALIAS + 0, Image.LINEAR + 0, Image.CUBIC + 0]


@case
def removed_names():
    import collections, fractions, inspect, pickle, random, time
    from distutils.util import strtobool
    from distutils.version import LooseVersion, StrictVersion
    from scipy.sparse.linalg.eigen.arpack import eigsh
    x = np.arange(6)
    types = [np.float, np.int, np.bool, np.complex, np.object, np.long, np.float_, np.complex_, np.bool8, np.string_, np.unicode_]
    return [" ".join(np.dtype(kind).name for kind in types), np.NaN, np.Inf, np.infty, np.PINF, np.NINF,
            np.asfarray(x), np.asscalar(x[2:3]), np.asarray(np.mat(x) * np.mat(x).T), np.product(x + 1), np.cumproduct(x + 1),
            np.round_(2.567, 1), np.alltrue(x), np.sometrue(x), np.row_stack([x, x]), np.in1d(x, [1, 4]),
            np.reshape(x, newshape=(2, 3)), np.lib.pad(x, 1, "edge"), np.fromstring(x.tostring(), x.dtype),
            np.array([[1], [2, 3]]).shape, np.array([1, 2], copy=False), np.math.factorial(4),
            isinstance([], collections.Iterable), isinstance({}, collections.Mapping), fractions.gcd(12, 18),
            " ".join(inspect.getargspec(lambda a, b=1: 0).args), time.clock() > 0, len(random.sample({1, 2, 3}, 2)),
            strtobool("Yes"), strtobool("off"), LooseVersion(tf.__version__) > LooseVersion("1.9"), StrictVersion("1.2") == "1.2.0",
            "%.1f %s" % (x[2:3], "a"), float(x[3:4]), pickle.loads(pickle.dumps(x, 2)),
            eigsh(np.diag([1., 2., 5.]), 1)[0]]


def estimated(make, spec):
    def model(features, labels, mode, params):
        w = tf.get_variable("w", initializer=values("w", 2))
        y = tf.reduce_sum(features * w, 1)
        if mode == "infer":
            return spec(mode, predictions=y)
        loss = tf.reduce_mean(tf.square(y - labels))
        train = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return spec(mode, loss=loss, train_op=train)

    def data(params):
        return tf.data.Dataset.from_tensor_slices((values("x", 12, 2), values("y", 12))).batch(params["batch_size"])

    estimator = make(model, tempfile.mkdtemp())
    estimator.train(data, steps=3)
    state = {name: estimator.get_variable_value(name) for name in estimator.get_variable_names()}
    return dict(state, loss=estimator.evaluate(data, steps=2)["loss"], y=np.array(list(estimator.predict(data))))


@case
def estimator():
    config = contrib.learn.RunConfig(save_checkpoints_steps=2)
    return estimated(lambda f, d: tf.estimator.Estimator(f, d, config, {"batch_size": 3}), tf.estimator.EstimatorSpec)


@case
def tpu_estimator():
    tpu = contrib.tpu
    make = lambda f, d: tpu.TPUEstimator(f, d, tpu.RunConfig(tpu.TPUConfig(5)), None, False, 2, 3, 4)
    return estimated(make, tpu.TPUEstimatorSpec)


def record(name):
    built = CASES[name]()
    if isinstance(built, dict):
        return built
    outputs = tf.nest.flatten(built)
    tensors = [x for x in outputs if hasattr(x, "op")]
    record = {"plain%d" % i: x for i, x in enumerate(outputs) if not hasattr(x, "op")}
    if not tensors:
        return record
    variables = {v.op.name: v for v in tf.global_variables()}
    weights = tf.trainable_variables()
    total = sum(tf.reduce_sum(tf.sin(t + 1)) for t in tensors if t.dtype.base_dtype == tf.float32)
    fetches = {"output%d" % i: t for i, t in enumerate(tensors)}
    for weight, gradient in zip(weights, tf.gradients(total, weights) if weights else ()):
        fetches["gradient/" + weight.op.name] = tf.constant(np.nan) if gradient is None else tf.convert_to_tensor(gradient)
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # Each graph runs only once.
    with tf.Session(config=config) as session:
        starts, initializer = [], tf.global_variables_initializer()
        for _ in range(2):
            session.run(initializer)
            starts.append(session.run(variables))
        loads = {}
        for key, variable in variables.items():  # Random starts are recorded as NaN.
            record["start/" + key] = np.where(starts[0][key] == starts[1][key], starts[0][key], np.nan)
            loads[variable.initializer.inputs[1]] = values(key, *starts[0][key].shape)
        session.run([variable.initializer for variable in variables.values()], loads)
        session.run(tf.tables_initializer())
        record.update(session.run(fetches))
    return dict(record, order=" ".join(v.op.name for v in weights))


for name in sys.argv[2:] or CASES:
    with tf.Graph().as_default():
        try:
            found.update(("%s:%s" % (name, key), value) for key, value in record(name).items())
        except Exception:
            found[name + ":error"] = traceback.format_exc()
np.savez_compressed(sys.argv[1], **found)
