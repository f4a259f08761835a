"""Score a checkpoint on the whole test list, as the TF1 original's test_step1.py did.

Usage: python -m legacy_tf1.motivation.evaluate [--data_dir=FOLDER] [--checkpoint=CHECKPOINT]
"""

from __future__ import annotations

from collections.abc import Mapping

from legacy_tf1.checkpoints import open_checkpoint, restore
from legacy_tf1.compat import tf
from legacy_tf1.motivation.input_data import BATCH_ORDER
from legacy_tf1.motivation.model import build_network
from legacy_tf1.motivation.train_step1 import create_variables, placeholder_inputs
from lockstep_common import cli
from lockstep_common.motivation import evaluation
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import INPUTS, Settings
from lockstep_common.runs.settings import OutputOptions, SkipOptions


def evaluate(settings: Settings, skip_bad: bool = False) -> evaluation.Evaluation:
    checkpoint = open_checkpoint(PROGRAM.checkpoint_to_use(settings))
    settings, examples = open_split(
        PROGRAM.settings_for(settings, checkpoint), "test", skip_bad=skip_bad
    )
    softmax = evaluation.scores_by_softmax(checkpoint, settings)

    with tf.Graph().as_default(), tf.Session() as session:
        *placeholders, _ = placeholder_inputs(None, settings.input_size)
        labelled = dict(zip(BATCH_ORDER, placeholders, strict=True))
        variables = create_variables(settings)
        restore(session, checkpoint, tf.global_variables())

        def scorer(inputs: Mapping[str, tf.Tensor]) -> evaluation.Scorer:
            outputs = build_network(inputs, variables, 1.0, softmax)
            scores = {head: output.scores for head, output in outputs.items()}
            return lambda batch: session.run(scores, {t: batch[n] for n, t in inputs.items()})

        unlabelled = {name: labelled[name] for name in INPUTS.values()}
        return evaluation.score(examples, scorer(labelled), scorer(unlabelled))


def main(arguments: list[str]) -> None:
    skipping, output, settings = cli.read(arguments, __doc__, SkipOptions, OutputOptions, Settings)
    evaluation.show(evaluate(settings, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
