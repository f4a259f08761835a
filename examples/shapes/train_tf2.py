"""The new program, which goes on from the converted checkpoint. Usage: train_tf2.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import port
import shapes
import tensorflow as tf

from tf2 import faithful

STEPS = 5


def main(folder):
    model, optimizer = port.build(), faithful.Adam(learning_rate=0.01)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    checkpoint.read(tf.train.latest_checkpoint(folder)).assert_existing_objects_matched()
    trace = {}
    for index in range(STEPS):
        images, labels = shapes.batch(int(optimizer.iterations))
        with tf.GradientTape() as tape:
            logits = model(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        trace |= {f"step{index}/loss": loss, f"step{index}/logits": logits}
    np.savez(Path(folder) / "trace.npz", **trace)


if __name__ == "__main__":
    main(sys.argv[1])
