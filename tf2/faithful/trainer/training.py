"""The command line and the loop with which a generated `train.py` trains."""

import argparse
import contextlib
import inspect
import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging
from absl.flags import argparse_flags

from tf2.faithful.trainer.batches import METHOD, Batch, batches_from
from tf2.faithful.trainer.replicas import Replicas, mirrored
from tf2.faithful.trainer.shares import Pool

Schedule = Sequence[tuple[int, Sequence[str]]]
"""For so many batches in a row, these methods run on each."""


def parse_flags(words: Sequence[str]) -> argparse.Namespace:
    """Keeps these flags out of absl's, where a data loader may define the same names."""
    parser = argparse_flags.ArgumentParser(description="Trains on from the newest checkpoint.")
    parser.add_argument(
        "--data",
        required=True,
        help="An .npz file, or FILE.py:FUNCTION that yields dicts, with a step's arguments.",
    )
    parser.add_argument("--steps", type=int, help="How many batches. Default: all, once.")
    parser.add_argument("--batch_size", type=int, help="Rows of the .npz a step. Default: all.")
    parser.add_argument("--save_every", type=int, default=1000, help="Batches between checkpoints.")
    parser.add_argument(
        "--keep_checkpoints", type=int, default=5, help="How many of this run's checkpoints stay."
    )
    parser.add_argument(
        "--schedule", metavar="METHOD,...", help="The steps for each batch. Default: the script's."
    )
    parser.add_argument("--from_scratch", action="store_true", help="Start from new weights.")
    parser.add_argument(
        "--strategy",
        choices=("default", "mirrored"),
        default="default",
        help="`mirrored` deals the rows of each batch out to several devices.",
    )
    parser.add_argument("--replicas", type=int, help="Devices for `mirrored`. Default: all GPUs.")
    parser.add_argument(
        "--pool",
        type=Pool,
        metavar="{mean,sum}",
        help="How `mirrored` joins the devices' gradients. Default: tried on the first batch.",
    )
    parser.add_argument("--tf32", action="store_true", help="Let a GPU round float32 to 10 bits.")
    parser.add_argument("--deterministic", action="store_true", help="Use only repeatable ops.")
    parser.add_argument("--seed", type=int, help="The seed of new weights and of all draws.")
    logging.set_verbosity(logging.WARNING)  # TensorFlow logs every save.
    options = parser.parse_args(words[1:])
    for name in ("steps", "batch_size", "save_every", "keep_checkpoints", "replicas"):
        if (value := getattr(options, name)) is not None and value < 1:
            parser.error(f"--{name} must be at least 1.")
    if options.strategy == "default" and (options.replicas or options.pool):
        parser.error("--replicas and --pool need --strategy=mirrored.")
    tf.config.experimental.enable_tensor_float_32_execution(options.tf32)
    if options.deterministic:
        tf.config.experimental.enable_op_determinism()
    if options.deterministic or options.seed is not None:
        for seed in (tf.random.set_seed, np.random.seed, random.seed):  # Keras draws from Python's.
            seed(options.seed or 0)
    return options


def run(build: Callable[[], Any], schedule: Schedule, options: argparse.Namespace) -> None:
    """Takes the scheduled steps on each batch, and saves on the way and at the end."""
    replicas = None
    if options.strategy == "mirrored":
        replicas = Replicas(mirrored(options.replicas), build, options.pool)
    trainer = replicas.trainer if replicas else build()
    schedule = [(1, options.schedule.split(","))] if options.schedule else schedule
    saver, signals = _Saver(trainer, options.keep_checkpoints), _Signals()
    batches = batches_from(options.data, options.batch_size, options.steps)
    with signals.caught():
        try:
            for number, batch in enumerate(batches):
                with signals.deferred():
                    for name in _methods_for(batch, trainer, schedule):
                        step = getattr(trainer, name)
                        arguments = arguments_for(step, batch)
                        results = replicas.step(name, arguments) if replicas else step(**arguments)
                        print(number, name, *_scalars(results), flush=True)
                        if not np.all(np.isfinite(results.get("loss", 0))):
                            saver.give_up(f"The loss of {name} is not finite")
                    if schedule[1:] and METHOD not in batch:
                        trainer.batches_seen.assign_add(1)
                    saver.unsaved += 1
                    if saver.unsaved == options.save_every:
                        saver.save()
        finally:
            with signals.deferred():
                saver.save()


def arguments_for(method: Any, batch: Batch) -> dict[str, Any]:
    parameters = inspect.signature(method).parameters
    needed = (
        name for name, parameter in parameters.items() if parameter.default is parameter.empty
    )
    if missing := [name for name in needed if name not in batch]:
        sys.exit(f"{method.__name__} needs {', '.join(missing)}. The batch has {', '.join(batch)}.")
    return {name: batch[name] for name in parameters if name in batch}


def _methods_for(batch: Batch, trainer: Any, schedule: Schedule) -> Sequence[str]:
    known = [name for name, member in vars(trainer).items() if hasattr(member, "input_signature")]
    known = [name for name in known if not name.startswith("_")]
    if METHOD in batch:
        names: Sequence[str] = [str(batch[METHOD])]
    elif schedule:
        ends = np.cumsum([count for count, _ in schedule])
        position = int(trainer.batches_seen.numpy()) % ends[-1] if schedule[1:] else 0
        names = schedule[int(np.searchsorted(ends, position, "right"))][1]
    else:
        sys.exit(
            f"No one order of the steps is known. Let each batch name one of {', '.join(known)} "
            f"under the key {METHOD!r}, or list those for every batch in --schedule."
        )
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no step {unknown[0]}. Choose from {', '.join(known)}.")
    return names


def _scalars(results: dict[str, tf.Tensor]) -> Iterator[str]:
    for key, value in results.items():
        if value.shape == () and value.dtype != tf.string:
            yield f"{key} {float(value):.7g}"


class _Saver:
    """Saves only a state that can be trained on, and deletes only checkpoints that it wrote."""

    def __init__(self, trainer: Any, most: int) -> None:
        self._trainer, self._most, self._written = trainer, most, list[Path]()
        items = tf.train.TrackableView(trainer.checkpoint).descendants()
        variables = (item for item in items if isinstance(item, tf.Variable))
        # One may be infinite on purpose, as a best loss so far is.
        self._finite = [v for v in variables if v.dtype.is_floating and _is_finite(v)]
        self.unsaved = 0

    def save(self) -> None:
        if not self.unsaved:
            return
        if not all(map(_is_finite, self._finite)):
            self.give_up("Some weights are not finite")
        self._written.append(Path(self._trainer.save()))
        self.unsaved = 0
        print("Saved", self._written[-1], flush=True)
        while len(self._written) > self._most:
            oldest = self._written.pop(0)
            for pattern in (f"{oldest.name}.index", f"{oldest.name}.data-*-of-*"):
                for file in oldest.parent.glob(pattern):
                    file.unlink()

    def give_up(self, cause: str) -> None:
        self.unsaved = 0
        sys.exit(f"{cause}, so the training stops without saving. Check the data and the rate.")


def _is_finite(variable: tf.Variable) -> bool:
    return bool(tf.reduce_all(tf.math.is_finite(variable)))


class _Signals:
    """Ends the loop on Ctrl-C or SIGTERM, but not within a batch's steps or a save."""

    def __init__(self) -> None:
        self._is_busy, self._received = False, 0

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        self._is_busy = True
        yield
        self._is_busy = False
        if self._received:
            sys.exit(128 + self._received)

    def _receive(self, number: int, frame: object) -> None:
        is_first, self._received = not self._received, number
        if is_first and not self._is_busy:
            sys.exit(128 + number)
