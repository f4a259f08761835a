"""Score a TF1 or TF2 checkpoint on word records.

Usage: python -m tf2.ocr.evaluate --test_dir=RECORDS --checkpoint=CHECKPOINT [flags]
"""

from lockstep_common import cli, console
from lockstep_common.ocr import evaluation, records
from lockstep_common.ocr.settings import PIXELS_PER_FRAME, ReadingOptions, Settings
from lockstep_common.runs.program import diagnosing
from lockstep_common.runs.settings import OutputOptions, SkipOptions
from tf2.startup import load_tensorflow


def evaluate(
    settings: Settings, options: ReadingOptions | None = None, skip_bad: bool = False
) -> evaluation.Evaluation:
    settings.require("test_dir")
    settings = records.with_alphabet_of(settings.test_dir, settings)
    load_tensorflow()
    import tensorflow as tf

    from tf2.faithful import ctc_loss
    from tf2.ocr.data import word_batches
    from tf2.ocr.reader import Reader
    from tf2.pipelines import without_autotuner

    reader = Reader(settings, options or ReadingOptions())
    alphabet = reader.settings.alphabet
    truth, readings, losses = [], [], []
    with (
        records.to_evaluate(settings.test_dir, alphabet, skip_bad) as folder,
        diagnosing(tf.errors.OpError, lambda: records.find_bad_record(folder, alphabet, skip_bad)),
    ):
        batches = without_autotuner(word_batches(folder, reader.settings))
        for batch in console.progress(iter(batches), unit="batch"):
            found = reader.read_batch(batch["images"], batch["width"])
            lengths = batch["width"] // PIXELS_PER_FRAME
            truth += [evaluation.spell_out(row, alphabet) for row in batch["labels"].numpy()]
            readings += [text.decode() for text in found["text"].numpy()]
            losses += ctc_loss(batch["labels"], found["logits"], lengths).numpy().tolist()
    return evaluation.score(truth, readings, losses, reader.batch_statistics)


def main(arguments: list[str]) -> None:
    options, skipping, output, settings = cli.read(
        arguments, __doc__, ReadingOptions, SkipOptions, OutputOptions, Settings
    )
    evaluation.show(evaluate(settings, options, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
