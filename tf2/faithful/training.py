"""The command line and the loop with which a generated `train.py` trains."""

import argparse
import inspect
import itertools
import re
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging
from absl.flags import argparse_flags

from tf2.faithful.replicas import Replicas, mirrored
from tf2.faithful.shares import Pool

Batch = Mapping[str, Any]
METHOD = "step method"
"""The key under which a batch may name the one step that it is for."""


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
    parser.add_argument("--seed", type=int, help="The seed of the random draws.")
    logging.set_verbosity(logging.WARNING)  # TensorFlow logs every save.
    options = parser.parse_args(words[1:])
    for name in ("steps", "batch_size", "save_every", "replicas"):
        if (value := getattr(options, name)) is not None and value < 1:
            parser.error(f"--{name} must be at least 1.")
    if options.strategy == "default" and (options.replicas or options.pool):
        parser.error("--replicas and --pool need --strategy=mirrored.")
    tf.config.experimental.enable_tensor_float_32_execution(options.tf32)
    if options.deterministic:
        tf.config.experimental.enable_op_determinism()
    if options.deterministic or options.seed is not None:
        tf.random.set_seed(options.seed or 0)
    return options


def run(build: Callable[[], Any], methods: Sequence[str], options: argparse.Namespace) -> None:
    """Takes each of the trainer's steps on every batch, and saves as it goes and at the end."""
    replicas = None
    if options.strategy == "mirrored":
        replicas = Replicas(mirrored(options.replicas), build, options.pool)
    trainer, unsaved = replicas.trainer if replicas else build(), 0
    try:
        for number, batch in enumerate(itertools.islice(_batches(options), options.steps)):
            for name in [str(batch[METHOD])] if METHOD in batch else methods:
                step = getattr(trainer, name)
                arguments = arguments_for(step, batch)
                results = replicas.step(name, arguments) if replicas else step(**arguments)
                numbers = (f"{k} {float(v):.7g}" for k, v in results.items() if v.shape == ())
                print(number, name, *numbers, flush=True)
            if (unsaved := unsaved + 1) == options.save_every:
                _save(trainer)
                unsaved = 0
    finally:
        if unsaved:
            _save(trainer)


def arguments_for(method: Any, batch: Batch) -> dict[str, Any]:
    parameters = inspect.signature(method).parameters
    needed = (
        name for name, parameter in parameters.items() if parameter.default is parameter.empty
    )
    if missing := [name for name in needed if name not in batch]:
        sys.exit(f"{method.__name__} needs {', '.join(missing)}. The batch has {', '.join(batch)}.")
    return {name: batch[name] for name in parameters if name in batch}


def read_batches(file: str | Path, size: int | None = None) -> list[Batch]:
    """Reads one batch for each prefix such as `step0/`, or else cuts the arrays into batches."""
    with np.load(file) as archive:
        arrays = dict(archive)
    numbered: dict[int, dict[str, Any]] = {}
    for match in filter(None, (re.fullmatch(r"step(\d+)/(.+)", key) for key in [*arrays])):
        numbered.setdefault(int(match[1]), {})[match[2]] = arrays.pop(match.string)
    if numbered or not size:
        return [arrays | numbered[number] for number in sorted(numbered)] or [arrays]
    lengths = {len(array) for array in arrays.values() if array.ndim}
    if len(lengths) != 1 or min(lengths) < size:
        sys.exit(f"--batch_size={size} does not fit {file}, whose arrays have {lengths} rows.")
    return [
        {key: array[start : start + size] if array.ndim else array for key, array in arrays.items()}
        for start in range(0, min(lengths) - size + 1, size)
    ]


def _batches(options: argparse.Namespace) -> Iterator[Batch]:
    is_archive = options.data.lower().endswith(".npz")
    file, _, name = (options.data, "", "") if is_archive else options.data.rpartition(":")
    if not Path(file).is_file():
        sys.exit(f"--data={options.data} is neither an .npz file nor FILE.py:FUNCTION.")
    if is_archive:
        batches = read_batches(file, options.batch_size)
        return itertools.cycle(batches) if options.steps else iter(batches)
    sys.path.append(str(Path(file).resolve().parent))
    if not callable(function := runpy.run_path(file).get(name)):
        sys.exit(f"{file} has no function {name}.")
    return iter(function())


def _save(trainer: Any) -> None:
    print("Saved", trainer.save(), flush=True)
