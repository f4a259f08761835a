"""Saves small checkpoints that only real TensorFlow 1.15 can write. Usage: SCRIPT FOLDER

Beside each lies next.npz: the ids, and the output before and after one more step on `later`.
"""
import os
import sys

import numpy as np
import tensorflow as tf

opt = tf.contrib.opt
OPTIMIZERS = {
    "AdamW": lambda: opt.AdamWOptimizer(0.05, 0.1),
    "MomentumW": lambda: opt.MomentumWOptimizer(0.05, 0.1, 0.9),
    "Nadam": lambda: opt.NadamOptimizer(0.1),
    "LazyAdam": lambda: opt.LazyAdamOptimizer(0.1),
    "Adadelta": lambda: tf.train.AdadeltaOptimizer(0.5, 0.9),
    "Ftrl": lambda: tf.train.FtrlOptimizer(0.1, l2_regularization_strength=0.2),
    "LARS": lambda: opt.LARSOptimizer(0.1),
    "partitioned": lambda: tf.train.AdagradOptimizer(0.1),
    "swapped": lambda: opt.MovingAverageOptimizer(tf.train.AdamOptimizer(0.1), 0.9),
}
FIRST, LATER = np.arange(10).reshape(2, 5), np.int32([[0, 3, 3, 7, 10]] * 2)

for name, make in OPTIMIZERS.items():
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(1)
        ids = tf.placeholder(tf.int32, [None, 5], "ids")
        parts = tf.fixed_size_partitioner(3) if name == "partitioned" else None
        with tf.variable_scope("net", partitioner=parts):
            table = tf.get_variable("embedding", [11, 4])
            rows = tf.nn.embedding_lookup(table + 0 if name == "LARS" else table, ids)
            output = tf.layers.dense(tf.reduce_mean(rows, 1), 3)
            optimizer = make()
            pairs = optimizer.compute_gradients(tf.reduce_sum(output ** 2))
            if name == "LARS":
                pairs = [(tf.convert_to_tensor(g), v) for g, v in pairs]
            with tf.control_dependencies([getattr(g, "values", g) for g, _ in pairs]):
                train = optimizer.apply_gradients(pairs)
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(train, {ids: FIRST})
        saver = optimizer.swapping_saver() if name == "swapped" else tf.train.Saver()
        saver.save(session, os.path.join(sys.argv[1], name, "model.ckpt"))
        before = session.run(output, {ids: FIRST})
        session.run(train, {ids: LATER})
        after = session.run(output, {ids: FIRST})
        np.savez(os.path.join(sys.argv[1], name, "next.npz"), before=before, after=after, ids=FIRST, later=LATER)
