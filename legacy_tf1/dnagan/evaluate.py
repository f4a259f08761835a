"""Report a checkpoint's reconstruction error for each attribute, in inference mode.

Usage: python -m legacy_tf1.dnagan.evaluate --test_dir=FOLDER --checkpoint=CHECKPOINT [flags]
"""

from __future__ import annotations

import contextlib
import itertools

from legacy_tf1.checkpoints import open_checkpoint, restore
from legacy_tf1.compat import tf, without_autotuner
from legacy_tf1.dnagan.dataset import Dataset
from legacy_tf1.dnagan.model import Model, with_piece
from lockstep_common import cli, console
from lockstep_common.dnagan import evaluation, records
from lockstep_common.dnagan.program import PROGRAM, check_data
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.program import diagnosing
from lockstep_common.runs.settings import OutputOptions, SkipOptions


def evaluate(settings: Settings, skip_bad: bool = False) -> evaluation.Evaluation:
    settings.select_gpus()
    checkpoint = open_checkpoint(PROGRAM.checkpoint_to_use(settings))
    settings = PROGRAM.settings_for(settings, checkpoint)

    batches = []
    with (
        records.to_evaluate(settings.test_folder, settings.attributes, skip_bad) as folder,
        tf.Graph().as_default(),
        tf.Session() as session,
    ):
        check_data(folder, settings)
        dataset = Dataset.from_settings(settings, folder)
        faces = without_autotuner(dataset.faces().batch(settings.batch_size).prefetch(1))
        images, labels = tf.data.make_one_shot_iterator(faces).get_next()
        errors = _errors(Model(settings, is_train=False), images, labels)
        restore(session, checkpoint, tf.global_variables())
        with (
            diagnosing(tf.errors.OpError, dataset.find_bad_record),
            contextlib.suppress(tf.errors.OutOfRangeError),
        ):
            for _ in console.progress(itertools.count(), unit="batch"):
                batches.append(session.run((labels, errors)))
    return evaluation.score(settings.attributes, batches)


def _errors(model: Model, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Returns the reconstruction error of each face for each attribute."""
    pieces, errors = model.encoder(images), []
    for i in range(model.n_feat):
        has = tf.reshape(tf.cast(labels[:, i] > 0, tf.float32), [-1, 1, 1, 1])
        decoded = model.decoder(with_piece(pieces, i, has * pieces[i]))
        errors.append(tf.reduce_mean(tf.abs(images - decoded), axis=[1, 2, 3]) / 255)
    return tf.stack(errors, axis=1)


def main(arguments: list[str]) -> None:
    skipping, output, settings = cli.read(arguments, __doc__, SkipOptions, OutputOptions, Settings)
    evaluation.show(evaluate(settings, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
