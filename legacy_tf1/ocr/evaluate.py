"""Score a checkpoint on word records, as the TF1 original's test script did.

Usage: python -m legacy_tf1.ocr.evaluate --test_dir=RECORDS --checkpoint=CHECKPOINT [flags]
"""

from __future__ import annotations

import contextlib
import itertools

from legacy_tf1.checkpoints import open_checkpoint, restore
from legacy_tf1.compat import building, tf
from legacy_tf1.ocr.data import DataLoader
from legacy_tf1.ocr.model import ctc_losses, fcn
from lockstep_common import cli, console
from lockstep_common.ocr import evaluation, records
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import BEAM_WIDTH, ReadingOptions, Settings
from lockstep_common.runs.program import diagnosing
from lockstep_common.runs.settings import OutputOptions, SkipOptions


def evaluate(
    settings: Settings, options: ReadingOptions | None = None, skip_bad: bool = False
) -> evaluation.Evaluation:
    options = options or ReadingOptions()
    settings.require("test_dir")
    settings = records.with_alphabet_of(settings.test_dir, settings)
    checkpoint = open_checkpoint(PROGRAM.checkpoint_to_use(settings))
    settings = PROGRAM.settings_for(settings, checkpoint)
    batch_statistics = evaluation.uses_batch_statistics(checkpoint, options)
    alphabet = settings.alphabet

    truth, readings, losses = [], [], []
    with (
        records.to_evaluate(settings.test_dir, alphabet, skip_bad) as folder,
        building(tf.Graph()),
        tf.Session() as session,
    ):
        loader = DataLoader(folder, settings.batch_size, False, num_chars=len(alphabet))
        labels, _, images, width = loader.inputs()[0]
        logits = fcn(images, settings.num_classes, settings.recurrent_conv, 0.0, batch_statistics)
        fetches = (
            tf.sparse.to_dense(labels, -1),
            tf.sparse.to_dense(_decode(logits, width // 4, options), -1),
            ctc_losses(labels, logits, width // 4),
        )
        restore(session, checkpoint, tf.global_variables())
        session.run(loader.reset_op())
        with (
            diagnosing(
                tf.errors.OpError, lambda: records.find_bad_record(folder, alphabet, skip_bad)
            ),
            contextlib.suppress(tf.errors.OutOfRangeError),
        ):
            for _ in console.progress(itertools.count(), unit="batch"):
                true_rows, read_rows, batch_losses = session.run(fetches)
                truth += [evaluation.spell_out(row, alphabet) for row in true_rows]
                readings += [evaluation.spell_out(row, alphabet) for row in read_rows]
                losses += batch_losses.tolist()
    if options.decoder == "greedy" and options.merge_repeated:
        readings = ["".join(char for char, _ in itertools.groupby(text)) for text in readings]
    return evaluation.score(truth, readings, losses, batch_statistics)


def _decode(logits: tf.Tensor, lengths: tf.Tensor, options: ReadingOptions) -> tf.SparseTensor:
    time_major = tf.transpose(logits, [1, 0, 2])
    if options.decoder == "greedy":
        return tf.nn.ctc_greedy_decoder(time_major, lengths)[0][0]
    paths, _ = tf.nn.ctc_beam_search_decoder(
        time_major, lengths, BEAM_WIDTH, top_paths=1, merge_repeated=options.merge_repeated
    )
    return paths[0]


def main(arguments: list[str]) -> None:
    options, skipping, output, settings = cli.read(
        arguments, __doc__, ReadingOptions, SkipOptions, OutputOptions, Settings
    )
    evaluation.show(evaluate(settings, options, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
