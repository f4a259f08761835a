"""The workers of `--strategy=multi_worker`."""

import contextlib
import json
import os
from collections.abc import Iterator

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.errors import InputError
from lockstep_common.runs.run import Team
from lockstep_common.tensors import Array

_EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)


def check_tf_config() -> None:
    """Raises unless TF_CONFIG lists the workers and says which this one is.

    Without this, TensorFlow would train alone on each machine, or wait for ever.
    """
    try:
        config = json.loads(os.environ.get("TF_CONFIG", ""))
        cluster, task = config["cluster"], config["task"]
        is_sound = (
            set(cluster) <= {"chief", "worker", "evaluator"}
            and all(len(cluster.get(job, ())) <= 1 for job in ("chief", "evaluator"))
            and task["type"] != "evaluator"
            and all(isinstance(job, list) for job in cluster.values())
            and all(host.rpartition(":")[2].isdigit() for job in cluster.values() for host in job)
            and int(str(task["index"])) in range(len(cluster[task["type"]]))
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError(
            "--strategy=multi_worker needs TF_CONFIG to list the workers, at most one chief and no "
            f"parameter servers, and to say which worker this one is, as in {_EXAMPLE}."
        )


def team_of(strategy: tf.distribute.Strategy) -> Team:
    if strategy.cluster_resolver is None:
        return Team()
    return Team(
        is_chief=bool(strategy.extended.should_checkpoint),
        highest=lambda number: int(_from_everyone(strategy, [number]).max()),
    )


def check_same_start(strategy: tf.distribute.Strategy, position: Position, seed: int) -> None:
    """Raises unless all workers start at one position with one seed.

    Each worker restores by itself, so one that sees another folder would diverge silently.
    """
    if strategy.cluster_resolver is None:
        return
    everyone = _from_everyone(strategy, [position.step, position.epoch, position.batch, seed])
    if (everyone != everyone[0]).any():
        raise InputError(
            f"The workers would start at steps {everyone[:, 0].tolist()} with seeds "
            f"{everyone[:, 3].tolist()}. Give all the same flags and one shared output folder."
        )


@contextlib.contextmanager
def reporting_lost_workers(strategy: tf.distribute.Strategy) -> Iterator[None]:
    try:
        yield
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        if strategy.cluster_resolver is None:
            raise
        raise InputError(
            "Another worker has stopped or cannot be reached. Start all of them again with the "
            "same commands, and the job resumes from its last checkpoint."
        ) from error


def _from_everyone(strategy: tf.distribute.Strategy, numbers: list[int]) -> Array:
    """Gathers these numbers from every replica, one row each."""
    own = tf.constant([numbers], tf.int64)
    return strategy.gather(
        strategy.experimental_distribute_values_from_function(lambda _: own), 0
    ).numpy()
