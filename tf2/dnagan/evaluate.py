"""Report a TF1 or TF2 checkpoint's reconstruction error for each attribute, in inference mode.

Usage: python -m tf2.dnagan.evaluate --test_dir=FOLDER --checkpoint=CHECKPOINT [flags]
"""

from lockstep_common import cli, console
from lockstep_common.dnagan import evaluation, records
from lockstep_common.dnagan.program import check_data
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.program import diagnosing
from lockstep_common.runs.settings import OutputOptions, SkipOptions
from tf2.startup import load_tensorflow


def evaluate(settings: Settings, skip_bad: bool = False) -> evaluation.Evaluation:
    settings.select_gpus()
    load_tensorflow()
    import tensorflow as tf

    from tf2.dnagan.editor import Editor
    from tf2.dnagan.pipeline import each_face_once
    from tf2.pipelines import without_autotuner

    editor = Editor(settings)
    attributes = editor.settings.attributes
    with (
        records.to_evaluate(settings.test_folder, attributes, skip_bad) as folder,
        diagnosing(tf.errors.OpError, lambda: records.find_bad_record(folder, attributes)),
    ):
        check_data(folder, editor.settings)
        faces = without_autotuner(each_face_once(folder, editor.settings))
        errors = tf.function(editor.reconstruction_errors, input_signature=faces.element_spec)
        batches = [
            (labels.numpy(), errors(images, labels).numpy())
            for images, labels in console.progress(iter(faces), unit="batch")
        ]
    return evaluation.score(attributes, batches)


def main(arguments: list[str]) -> None:
    skipping, output, settings = cli.read(arguments, __doc__, SkipOptions, OutputOptions, Settings)
    evaluation.show(evaluate(settings, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
