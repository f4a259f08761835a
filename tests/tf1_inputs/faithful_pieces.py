"""Records what TensorFlow 1.15 computes for the pieces of tf2.faithful. Usage: SCRIPT OUT.npz"""
import json
import sys

import numpy as np
import tensorflow as tf

OPTIMIZERS = [
    ("GradientDescent", {}),
    ("Adam", {}),
    ("Momentum", {"momentum": 0.9, "use_nesterov": True}),
    ("RMSProp", {"decay": 0.8, "momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
    ("Adadelta", {"rho": 0.9}),
    ("Ftrl", {}),
    ("Ftrl", {"l1_regularization_strength": 0.01, "l2_regularization_strength": 0.1,
              "l2_shrinkage_regularization_strength": 0.05, "learning_rate_power": -0.3}),
    ("Nadam", {"beta1": 0.8}),
    ("LazyAdam", {}),
    ("AdamW", {"weight_decay": 0.05}),
    ("MomentumW", {"weight_decay": 0.05, "momentum": 0.9}),
]
NORMS = [
    ("layers", [4, 3], {}),
    ("layers", [2, 3, 3], {"axis": 1, "center": False}),
    ("layers", [2, 2, 2, 3], {"epsilon": 1e-8}),
    ("layers", [2, 2, 3, 2], {"axis": 2}),
    ("layers", [2, 2, 2, 3], {"trainable": False}),
    ("slim", [4, 3], {}),
    ("slim", [2, 2, 3], {}),
    ("slim", [2, 2, 2, 3], {"center": False, "scale": True}),
    ("slim", [2, 1, 2, 2, 3], {}),
    ("slim", [2, 2, 2, 3], {"trainable": False}),
    ("slim", [4, 3], {"trainable": False}),
]
ROWS = [[0, 2, 2], [1], [0, 3], [2], [3, 3], [1, 0]]
random = np.random.RandomState(0)
found = {"table": random.randn(4, 2).astype("f"), "bias": random.randn(2).astype("f")}


def record(case, session, **more):
    values = session.run(dict({v.op.name: v for v in tf.global_variables()}, **more))
    found.update({case + "/" + name: value for name, value in values.items()})


for index, (kind, settings) in enumerate(OPTIMIZERS):
    with tf.Graph().as_default(), tf.Session() as session:
        table, bias = (tf.Variable(found[name], name=name) for name in ("table", "bias"))
        rows, step = tf.placeholder(tf.int32, [None]), tf.train.create_global_step()
        loss = tf.reduce_sum(tf.square(tf.gather(table, rows) + bias))
        loss += tf.contrib.layers.l2_regularizer(0.3)(bias)
        make = getattr(tf.train, kind + "Optimizer", None) or getattr(tf.contrib.opt, kind + "Optimizer")
        optimizer = make(learning_rate=0.1, **settings)
        pairs = optimizer.compute_gradients(loss)
        # Otherwise TF1 may decay a weight before the forward pass has read it.
        with tf.control_dependencies([getattr(g, "values", g) for g, _ in pairs]):
            train = optimizer.apply_gradients(pairs, step)
        average = tf.train.ExponentialMovingAverage(0.3, step).apply([table, bias])
        session.run(tf.global_variables_initializer())
        for chosen in ROWS:
            session.run(train, {rows: chosen})
            session.run(average)
        record("optimizer%d" % index, session)

for index, (library, shape, settings) in enumerate(NORMS):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.constant(random.randn(*shape).astype("f") * 3 + 2)
        if library == "slim":
            y = tf.contrib.slim.batch_norm(x, decay=0.5, scope="bn", **settings)
        else:
            y = tf.layers.batch_normalization(x, momentum=0.5, training=True, name="bn", **settings)
        session.run(tf.global_variables_initializer())
        session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        record("norm%d" % index, session, x=x, y=y)

with tf.Session() as session:
    found["logits"] = np.eye(5, dtype="f")[None, [0, 0, 1, 2, 2, 4, 2, 3, 3]] * 9
    for merge in (True, False):
        (best,), _ = tf.nn.ctc_greedy_decoder(found["logits"].transpose(1, 0, 2), [9], merge)
        found["greedy_%s" % merge] = session.run(best.values)

cases = {"optimizers": OPTIMIZERS, "norms": NORMS, "rows": ROWS}
np.savez_compressed(sys.argv[1], cases=json.dumps(cases), **found)
