"""Time the step of arcface's head alone: its loss, its gradients and its update.

Usage: python -m benchmarks.arcface_head
"""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.turns import WARM_UP_STEPS
from benchmarks.workloads import WORKLOADS
from lockstep_common import cli, console
from lockstep_common.arcface.settings import EMBEDDING_SIZE
from tf2.startup import load_tensorflow

HEADS = ((85_742, 1.0), (857_420, 0.1))
"""Classes and sample rate."""
_TIMED_STEPS = 15


def head_step(classes: int, sample_rate: float) -> Callable[[int], float]:
    """A function that runs the step of that number, and returns its seconds."""
    load_tensorflow()
    import tensorflow as tf

    from tf2 import faithful
    from tf2.arcface.head import new_head

    head, optimizer = new_head(classes, sample_rate), faithful.Momentum(1e-3, momentum=0.9)
    batch_size, random = WORKLOADS["arcface"].flags["batch_size"], np.random.default_rng(0)

    @tf.function(autograph=False)
    def step(embeddings: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(embeddings)
            logits, targets = head.score(embeddings, labels, seed)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits))
        for_network, for_head = tape.gradient(loss, [embeddings, head.kernel])
        optimizer.apply_gradients([(for_head, head.kernel)])
        return for_network

    def timed(number: int) -> float:
        embeddings = random.standard_normal((batch_size, EMBEDDING_SIZE), np.float32)
        labels = random.integers(classes, size=batch_size)
        began = time.perf_counter()
        step(embeddings, labels, np.array([0, number])).numpy()
        return time.perf_counter() - began

    return timed


def main(arguments: Sequence[str]) -> None:
    cli.parse(arguments, __doc__).expect()
    steps = [head_step(*head) for head in HEADS]
    turns = [[step(number) for step in steps] for number in range(WARM_UP_STEPS + _TIMED_STEPS)]
    medians = [statistics.median(times) for times in zip(*turns[WARM_UP_STEPS:], strict=True)]
    rows = [
        (f"{classes:,}", str(rate), f"{seconds:.3f}", f"{seconds / medians[0]:.2f}")
        for (classes, rate), seconds in zip(HEADS, medians, strict=True)
    ]
    console.say(console.table(rows, ("classes", "sample rate", "seconds", "ratio")))


if __name__ == "__main__":
    cli.launch(main)
