"""The training and evaluation loops of slim."""

import itertools
import time
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from absl import logging

from tf2.faithful.program import hooks
from tf2.faithful.program.checkpoints import Checkpoints
from tf2.faithful.program.monitoring import USUAL, Monitor, Scaffold, Supervisor, all_summaries
from tf2.faithful.program.steps import Step, step_for
from tf2.faithful.program.weights import global_step as the_global_step


def train(
    train_op: Step,
    logdir: Any,
    *,
    log_every_n_steps: int = 1,
    graph: Any = None,
    master: Any = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = USUAL,
    local_init_op: Any = USUAL,
    init_fn: Any = None,
    summary_op: Any = USUAL,
    save_summaries_secs: Any = 600,
    summary_writer: Any = USUAL,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: Any = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
) -> Any:
    """Takes a step that returns the loss, until the global step is `number_of_steps`."""
    counter = the_global_step() if global_step is None else global_step
    supervisor = Supervisor(
        graph,
        is_chief=is_chief,
        logdir=logdir,
        init_op=init_op,
        local_init_op=local_init_op,
        summary_op=summary_op,
        summary_writer=summary_writer,
        global_step=counter,
        saver=saver or USUAL,
        save_summaries_secs=save_summaries_secs,
        save_model_secs=save_interval_secs,
        init_fn=init_fn,
    )
    loss = None
    with supervisor.managed():
        try:
            while not supervisor.should_stop():
                start = time.time()
                loss = supervisor.call(train_op)
                if log_every_n_steps > 0 and int(counter) % log_every_n_steps == 0:
                    line = "global step %d: loss = %.4f (%.3f sec/step)"
                    logging.info(line, int(counter), loss, time.time() - start)
                if train_op.is_last or (number_of_steps and int(counter) >= number_of_steps):
                    break
        except tf.errors.OutOfRangeError:
            logging.info("The data has ended.")
        if logdir and is_chief:
            supervisor.save()
    return loss


def evaluate_once(
    master: Any,
    checkpoint_path: Any,
    logdir: Any,
    num_evals: int | None = 1,
    *,
    initial_op: Any = None,
    eval_op: Any = None,
    final_op: Any = None,
    summary_op: Any = USUAL,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Iterable[hooks.Hook] | None = None,
) -> Any:
    """Computes `eval_op` for so many batches, and returns what `final_op` then is."""
    the_global_step()
    scaffold = Scaffold(initial_op, saver=Checkpoints(variables_to_restore))
    summaries = all_summaries() if summary_op is USUAL else summary_op
    final, *own = _evaluating(final_op, num_evals, logdir, summaries)
    monitor = Monitor([*own, *(hooks or ()), final], scaffold, None, checkpoint_path)
    if eval_op is None:
        monitor.close()
    else:
        monitor.repeat(step_for(eval_op, "evaluate"))
    return final.final_ops_values


def _evaluating(final: Any, count: int | None, folder: Any, summaries: Any) -> list[Any]:
    writing = hooks.SummaryAtEndHook(folder, summary_op=summaries)
    return [hooks.FinalOpsHook(final), hooks.StopAfterNEvalsHook(count), writing]


def evaluation_loop(
    master: Any,
    checkpoint_dir: Any,
    logdir: Any,
    num_evals: int | None = 1,
    *,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    timeout: Any = None,
    timeout_fn: Any = None,
    **options: Any,
) -> Any:
    """Evaluates each new checkpoint of a folder."""
    found = tf.train.checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    results = None
    for checkpoint in itertools.islice(found, max_number_of_evaluations):
        results = evaluate_once(master, checkpoint, logdir, num_evals, **options)
    return results
