"""Train the word recogniser as the TF1 original did.

Usage: python -m legacy_tf1.ocr.train --train_dir=RECORDS [--checkpoint=START] [flags]
"""

from __future__ import annotations

from typing import Any, NamedTuple

from legacy_tf1.compat import building, tf
from legacy_tf1.ocr.data import DataLoader, build_dictionary
from legacy_tf1.ocr.model import build_total_loss, fcn
from legacy_tf1.training import SessionState, begin
from lockstep_common import cli, console
from lockstep_common.cli.script_flags import ScriptFlags, settings_from
from lockstep_common.ocr import reporting
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import Settings
from lockstep_common.runs.run import Run, TrainingResult
from lockstep_common.tensors import Computed

cfgs = ScriptFlags(Settings)
"""What `run_training()` reads. Assign to it as to the original's `configs.cfgs`."""


class Ops(NamedTuple):
    loader: DataLoader
    labels: tf.SparseTensor
    images: tf.Tensor
    width: tf.Tensor
    computed: Computed
    train_op: tf.Operation


def build_graph(cfgs: Settings) -> Ops:
    """Adds the input pipeline, the network, the loss and Adam to the default graph."""
    loader = DataLoader(cfgs.train_dir, cfgs.batch_size, True, cfgs.num_devices, len(cfgs.alphabet))
    labels, _, images, width = loader.inputs()[0]
    *_, num_chars = build_dictionary(cfgs.alphabet)

    # The graph optimizer hangs control edges on a convolution's input. On `images` itself they
    # would make a step read the iterator even when a trace feeds it.
    checked, layers = tf.ensure_shape(images, images.shape), dict[str, Any]()
    logits = fcn(checked, num_chars + 1, cfgs.recurrent_conv, cfgs.weight_decay, True, layers)
    outputs = {"logits": logits}
    outputs["loss"] = total_loss = build_total_loss(labels, logits, width // 4, outputs)

    # As in the original: no global step, and batch norm's UPDATE_OPS never run.
    optimizer = tf.train.AdamOptimizer(cfgs.learning_rate)
    gradients = optimizer.compute_gradients(total_loss)
    with tf.control_dependencies([total_loss]):
        train_op = optimizer.apply_gradients(gradients)
    computed = Computed(outputs, layers, {v.op.name: gradient for gradient, v in gradients})
    return Ops(loader, labels, images, width, computed, train_op)


def run_training(settings: Settings | None = None) -> TrainingResult:
    """Trains with these settings, or else with the module's `cfgs`."""
    start = begin(PROGRAM, settings or settings_from(Settings, cfgs))
    settings = start.settings
    with building(tf.Graph()):
        tf.set_random_seed(settings.seed)
        ops = build_graph(settings)
        saver = tf.train.Saver(max_to_keep=None)  # `run.save` calls it, and keeps the last five.
        config = tf.ConfigProto(gpu_options=tf.GPUOptions(allow_growth=True))
        with tf.Session(config=config) as sess:
            sess.run(tf.global_variables_initializer())
            with SessionState(sess, saver).tracking(PROGRAM, start) as run:
                reporting.before_training(start)
                _train(sess, ops, run, settings)
    return run.result()


def _train(sess: tf.Session, ops: Ops, run: Run, cfgs: Settings) -> None:
    outputs = ops.computed.outputs
    fetches = (ops.train_op, outputs["loss"], outputs["infeasible_share"], ops.width)
    while run.position.epoch < cfgs.n_epochs and not run.should_stop:
        sess.run(ops.loader.reset_op(), ops.loader.feed_for(run.position, cfgs.seed))
        infeasible = 0
        try:
            while not run.should_stop:
                _, loss, share, width = sess.run(fetches)
                infeasible += round(share * len(width))
                run.finish_step(loss)
                if run.position.step % cfgs.log_interval == 0:
                    console.say(f"Iteration {run.position.step}, loss {loss:f}")
            sess.run(ops.width)  # The step limit may fall on the epoch's last batch.
        except tf.errors.OutOfRangeError:
            run.finish_epoch()
            console.say(f"Finish epoch {run.position.epoch - 1}")
            reporting.infeasible_words(infeasible, cfgs)
            if name := reporting.numbered_checkpoint(run.position.epoch, cfgs):
                run.save(name)
                console.say(f"Checkpoint {run.position.epoch} saved")
    if run.position.epoch >= cfgs.n_epochs and run.needs_final_checkpoint:
        run.save(PROGRAM.final_checkpoint)
        console.say("Final checkpoint saved")


def main(arguments: list[str]) -> None:
    run_training(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
