"""Verify pairs of faces with a checkpoint, as the TF1 original's eval_veri.py did.

Usage: python -m legacy_tf1.arcface.evaluate --datasets=PAIRS --checkpoint=CHECKPOINT [flags]
"""

import contextlib
from collections.abc import Sequence

import numpy as np

from legacy_tf1.arcface.model import resnet50
from legacy_tf1.arcface.train import preprocess
from legacy_tf1.checkpoints import open_checkpoint, restore
from legacy_tf1.compat import building, tf
from lockstep_common import cli
from lockstep_common.arcface.evaluation import Embed, Evaluation, evaluate_with, show
from lockstep_common.arcface.program import PROGRAM
from lockstep_common.arcface.settings import EvaluationOptions, Settings
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import Array


def evaluate(settings: Settings, options: EvaluationOptions) -> Evaluation:
    with contextlib.ExitStack() as sessions:

        def load(settings: Settings, batch_statistics: bool) -> Embed:
            checkpoint = PROGRAM.open_network(settings, open_checkpoint)
            with building(tf.Graph()):
                encoded = tf.placeholder(tf.string, [None], "encoded_faces")
                decoded = tf.map_fn(preprocess, encoded, fn_output_signature=tf.float32)
                images = tf.placeholder(tf.float32, decoded.shape, "image_inputs")
                embedding = resnet50(images, batch_statistics)
                session = tf.Session()
                sessions.callback(session.close)
                restore(session, checkpoint, tf.global_variables())

            def embed(faces: Sequence[bytes]) -> Array:
                batch = session.run(decoded, {encoded: np.array(faces, object)})
                total = session.run(embedding, {images: batch})
                total = total + session.run(embedding, {images: batch[:, :, ::-1]})
                return total / np.linalg.norm(total, axis=1, keepdims=True)

            return embed

        return evaluate_with(load, settings, options)


def main(arguments: list[str]) -> None:
    options, output, settings = cli.read(
        arguments, __doc__, EvaluationOptions, OutputOptions, Settings
    )
    show(evaluate(settings, options), output.json)


if __name__ == "__main__":
    cli.launch(main)
