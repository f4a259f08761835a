"""Holds a migrated program to the log of the old one's calls.

Both get the same first weights, random draws and times. After each step the program goes on with
the old results and weights, so that every step is judged from a shared state.

A log is a series of pickled dicts:
- `time`: what the clock said.
- `values`: weights that were initialized (`is_first`), restored or assigned.
- `leaves`: the time was up, and the innermost loop that trained was ended here.
- `place`: a call, with its `results` or its `error`. `before` has the weights that it `uses` and
  that the log has not kept up with, `inputs` what it was fed, and `after` those that it changed.
"""

import ast
import builtins
import contextlib
import datetime
import importlib.machinery
import os
import pickle
import random
import re
import runpy
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
_launcher = sys.modules["__main__"]  # Kept alive while the script has its name.
_SEED = 20151109


def records_in(path: Any) -> Iterator[dict[str, Any]]:
    with open(path, "rb") as file, contextlib.suppress(EOFError):
        while True:
            yield pickle.load(file)


def seed_python() -> None:
    """Seeds the global generators, also where the program asks for a seed from the system."""
    for module in (random, np.random):
        module.seed = lambda seed=None, plain=module.seed: plain(_SEED if seed is None else seed)  # type: ignore[attr-defined]
        module.seed()


def watch_the_clock(read: Callable[[Callable[[], Any]], Any]) -> None:
    """Sends the program's own looks at the clock through `read`."""

    def watched(clock: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: read(clock) if _is_own(sys._getframe(1).f_code.co_filename) else clock()

    for name in ("time", "perf_counter", "process_time"):
        setattr(time, name, watched(getattr(time, name)))
    plain = datetime.datetime

    class Watched(plain):  # type: ignore[valid-type, misc]
        @classmethod
        def now(cls, zone: Any = None) -> Any:
            return (
                plain.fromtimestamp(read(time.time), zone)
                if _is_own(sys._getframe(1).f_code.co_filename)
                else plain.now(zone)
            )

    Watched.__name__, Watched.__qualname__, Watched.__module__ = "datetime", "datetime", "datetime"
    sys.modules["datetime"] = type(datetime)("datetime")
    vars(sys.modules["datetime"]).update(vars(datetime), datetime=Watched)


class Loops(ast.NodeTransformer):
    """Lets `owner` end each loop in which the program trains, so that a long run gets to its end.

    The owner counts its `training_calls`, and is asked `leaves_loop()` before a further turn.
    """

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        vars(builtins)["_lockstep_loops"] = self

    def start(self) -> int:
        return self._owner.training_calls

    def leaves(self, start: int) -> bool:
        return self._owner.training_calls > start and self._owner.leaves_loop()

    def visit_For(self, node: Any) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"_lockstep_loop_{node.lineno}"
        added = ast.parse(
            f"{name} = _lockstep_loops.start()\nif _lockstep_loops.leaves({name}): break"
        )
        for part in ast.walk(added):
            vars(part).update(
                lineno=node.lineno, end_lineno=node.lineno, col_offset=0, end_col_offset=0
            )
        node.body.insert(0, added.body[1])
        return [added.body[0], node]

    visit_While = visit_For

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A generator's loop ends with its reader's, and Numba reads its functions' bytecode."""
        is_generator = any(isinstance(inner, ast.Yield) for inner in ast.walk(node))
        is_compiled = any("jit" in ast.unparse(decorator) for decorator in node.decorator_list)
        return node if is_generator or is_compiled else self.generic_visit(node)


class Draws:
    """Within one call, every draw of one kind and shape gives the same numbers."""

    number, _is_fresh = 0, False

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """First values are real draws, or equal weights would hide a mix-up."""
        self._is_fresh = True
        try:
            yield
        finally:
            self._is_fresh = False

    def seed(self) -> Any:
        self._count = getattr(self, "_count", 0) + self._is_fresh
        return np.array([self.number, self._count * self._is_fresh], np.int64)


def rig_draws(applies: Callable[[], bool] = lambda: True) -> Draws:
    """Makes TensorFlow's random ops depend on the number of the call alone."""
    import tensorflow as tf
    from tensorflow.python.ops import gen_candidate_sampling_ops, gen_random_ops

    draws, raw = Draws(), tf.raw_ops

    def rig(module: Any, name: str, stateless: Any) -> None:
        plain = getattr(module, name)

        def draw(
            *arguments: Any, seed: Any = 0, seed2: Any = 0, name: Any = None, **options: Any
        ) -> Any:
            in_pipeline = not tf.executing_eagerly() and "Dataset_" in str(
                getattr(tf.constant(0).graph, "name", "")
            )
            if in_pipeline or (stateless is None and applies()):
                return plain(*arguments, seed=1, seed2=_SEED, name=name, **options)
            if not applies():
                return plain(*arguments, seed=seed, seed2=seed2, name=name, **options)
            own = tf.ensure_shape(
                tf.numpy_function(draws.seed, [], tf.int64, name="rigged_seed"), [2]
            )
            return stateless(own, *arguments, **options)

        setattr(module, name, draw)

    def shaped(op: Any) -> Any:
        return lambda seed, shape, dtype: op(shape=shape, seed=seed, dtype=dtype)

    def shuffled(seed: Any, value: Any) -> Any:
        keys = raw.StatelessRandomUniform(shape=tf.shape(value)[:1], seed=seed)
        return tf.stop_gradient(tf.gather(value, tf.argsort(keys)))

    rig(gen_random_ops, "random_uniform", shaped(raw.StatelessRandomUniform))
    rig(gen_random_ops, "random_standard_normal", shaped(raw.StatelessRandomNormal))
    rig(gen_random_ops, "truncated_normal", shaped(raw.StatelessTruncatedNormal))
    rig(
        gen_random_ops,
        "random_uniform_int",
        lambda seed, shape, low, high: raw.StatelessRandomUniformInt(
            shape=shape, seed=seed, minval=low, maxval=high
        ),
    )
    rig(
        gen_random_ops,
        "multinomial",
        lambda seed, logits, count, output_dtype=None: raw.StatelessMultinomial(
            logits=logits, num_samples=count, seed=seed, output_dtype=output_dtype or tf.int64
        ),
    )
    rig(gen_random_ops, "random_shuffle", shuffled)
    for name in ("log_uniform", "uniform", "fixed_unigram"):
        rig(gen_candidate_sampling_ops, f"{name}_candidate_sampler", None)
    return draws


class Mismatch(BaseException):
    """The new program has left the old one's path. No `except Exception` can hide that."""


class Replay:
    """`judge(what, step, name, old, new, start)` is told of each pair of values."""

    def __init__(
        self,
        faithful: Any,
        log: Any,
        steps: dict[Any, Any],
        judge: Any,
        is_forced: bool = True,
        skips_restores: bool = False,
    ) -> None:
        self._steps, self._judge, self._is_forced = steps, judge, is_forced
        self._records = (r for r in records_in(log) if "time" not in r)
        self._times = (r["time"] for r in records_in(log) if "time" in r)
        self._first_values: dict[str, list[Any]] = {}
        for record in (r for r in records_in(log) if r.get("is_first")):
            for name, value in record["values"].items():
                self._first_values.setdefault(name, []).append(value)
        self._expected: dict[str, Any] = {}
        self.races: Any = ()
        """What the old call under way computed from weights that it was also changing."""
        self._weights: dict[str, Any] = {}
        self._next, self.training_calls = self._advance(), 0
        self.calls, self.most_calls, self.on_end = 0, float("inf"), lambda: None

        def module(name: str) -> Any:
            return sys.modules.get(f"{faithful.__name__}.{name}")

        context, weights, stepping, checkpoints = map(
            module, ("context", "weights", "steps", "checkpoints")
        )
        self._context = context
        self._draws = rig_draws(lambda: context.current().traced is not None)
        for hooks, name, hook in (
            (weights, "observers", self._start),
            (stepping, "interceptors", self._step),
            (checkpoints, "observers", self._restore if skips_restores else None),
        ):
            getattr(hooks, name, []).extend(filter(None, [hook]))
        getattr(module("data"), "substitutes", []).append(self._substituted)
        watch_the_clock(lambda clock: next(self._times, None) or clock())

    def is_at_the_end(self) -> bool:
        return self._next is None

    def next_place(self) -> Any:
        return self._next and self._next.get("place")

    def leaves_loop(self) -> bool:
        leaves = bool(self._next and "leaves" in self._next)
        self._next = self._advance() if leaves else self._next
        return leaves

    def finish(self) -> None:
        self._check_weights("the end", list(self._expected))

    def _advance(self) -> dict[str, Any] | None:
        """Reads up to the next step's call, and notes what happens to the weights before it."""
        for record in self._records:
            if record.get("place") in self._steps or "leaves" in record:
                return record
            for name, value in record.get("values", record.get("after", {})).items():
                self._expected[name] = value, record.get("is_exact", True) or record["is_first"]
        return None

    def _start(self, weights: list[Any], is_new: bool) -> None:
        for weight in weights:
            name = weight.name[:-2]
            self._weights[name] = weight
            if firsts := self._first_values.get(name):
                self._judge(
                    "first value", "", name, firsts[0], weight.numpy(), None
                ) if is_new else None
                if np.shape(firsts[0]) == weight.shape:
                    weight.assign(firsts[0] if is_new or len(firsts) == 1 else firsts.pop(0))

    def _substituted(self, tensors: list[Any]) -> list[Any]:
        """Judges the batch that a step takes from its pipeline, and gives it the old one."""
        import tensorflow as tf

        def exchange(*own: Any) -> list[Any]:
            step, old, is_shuffled = self._batch
            shared = [old.pop(0) if old else new for new in own]
            for place, pair in enumerate(zip(shared, own, strict=True)):
                self._judge(
                    "shuffled input" if is_shuffled else "input",
                    step,
                    f"batch, part {place}",
                    *pair,
                    None,
                )
            return shared

        plain = [tensor for tensor in tensors if tensor.dtype != tf.variant]
        shared = iter(tf.nest.flatten(tf.numpy_function(exchange, plain, [t.dtype for t in plain])))
        return [
            t if t.dtype == tf.variant else tf.ensure_shape(next(shared), t.shape) for t in tensors
        ]

    def _restore(self, path: str, weights: list[Any]) -> bool:
        self._start(weights, False)
        return True

    def _check_weights(self, step: str, names: list[str]) -> None:
        for name in (name for name in names if name in self._expected):
            value, is_exact = self._expected.pop(name)
            weight = self._weights.get(name)
            if is_exact and self._is_forced:
                self._judge(
                    "state", step, name, value, None if weight is None else weight.numpy(), None
                )
            self._force(name, value)

    def _force(self, name: str, value: Any) -> None:
        weight = self._weights.get(name)
        if self._is_forced and weight is not None and weight.shape == np.shape(value):
            weight.assign(value)

    def _step(self, step: Any, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        record, name = self._next, step.function.__name__
        if record is None or self.calls >= self.most_calls:
            self.on_end()
            raise Mismatch(f"The new program calls {name}() after the old one's last call.")
        if "leaves" in record:
            raise Mismatch(f"The new program calls {name}() where the old one had ended its loop.")
        self.training_calls += record.get("trains", False)
        names, positions, keywords = self._steps[record["place"]]
        if name not in names:
            raise Mismatch(
                f"Call {self.calls + 1} is {name}(), where the old one stands for {min(names)}()."
            )
        self.calls, self._draws.number = self.calls + 1, record["number"]
        self._batch = name, list(record.get("batch", ())), record.get("is_shuffled")
        self.races = record.get("races", ())
        is_kept = "before" in record and self._is_forced
        self._check_weights(name, list(self._expected))
        if is_kept:
            for own, value in record["before"].items():
                self._force(own, value)
            self._share_inputs(
                name, step, given, {keywords.get(t, t): v for t, v in record["inputs"].items()}
            )
        watched = (
            {*record.get("uses", ()), *record.get("after", ())} & self._weights.keys()
            if is_kept
            else set()
        )
        before = {own: self._weights[own].numpy() for own in watched}
        try:
            results = run()
        except Exception as error:
            if type(error).__name__ != record.get("error"):
                raise Mismatch(
                    f"{name}() failed with {type(error).__name__}: {str(error)[-600:]}"
                ) from error
            raise
        finally:
            self._next = self._advance()
        if "error" in record:
            raise Mismatch(f"{name}() did not raise {record['error']}, as the old call did.")
        if is_kept:
            old = before | record["after"]
            self._judge(
                "updates",
                name,
                "",
                old,
                {own: self._weights[own].numpy() for own in watched},
                before,
            )
        for own, value in record.get("after", {}).items():
            self._force(own, value)
        return self._results(name, record, positions, results, before if is_kept else None)

    def _share_inputs(
        self, name: str, step: Any, given: dict[str, Any], old: dict[str, Any]
    ) -> None:
        """Judges a step's inputs, and puts the old ones in their place."""
        parts = step.parts_of(given)
        given.clear()
        for path, (spec, value) in parts.items():
            key, is_sparse = "/".join(map(str, path)), type(spec).__name__.startswith("Sparse")
            pairs = (
                {f"{key}#{n}": np.asarray(part) for n, part in enumerate(value)}
                if is_sparse
                else {key: np.asarray(value, spec.dtype.as_numpy_dtype)}
            )
            shared = [old[own] if own in old else _nearest(new, old) for own, new in pairs.items()]
            for (own, new), found in zip(pairs.items(), shared, strict=True):
                if found is not None or not is_sparse:
                    self._judge("input", name, own, found, new, None)
            shared = [
                new if found is None else found
                for new, found in zip(pairs.values(), shared, strict=True)
            ]
            given[key] = shared if is_sparse else shared[0]

    def _results(
        self, name: str, record: dict[str, Any], positions: Any, results: Any, before: Any
    ) -> Any:
        if record["results"] is None or positions == []:
            return results
        old = chosen_results(record, positions)
        new = _leaves(results)
        if len(old) != len(new):
            raise Mismatch(f"{name}() gives {len(new)} results, and the old call gave {len(old)}.")
        for place, (first, second) in enumerate(zip(old, new, strict=True)):
            if first is None:  # An update is an op or a tensor, by the kind of its variable.
                continue
            what = "result" if before is not None else "free result"
            is_loss = (
                record.get("trains", False)
                and np.ndim(first) == 0
                and np.asarray(first).dtype.kind == "f"
            )
            self._judge(
                what, name, f"{'loss or other ' * is_loss}result {place}", first, second, before
            )
        left = iter(old)
        return _rebuilt(results, left) if self._is_forced else results


def _nearest(value: Any, fed: dict[str, Any]) -> Any:
    """Finds an input among old tensors that have no keyword, as at other sizes."""
    fitting = [own for key, own in fed.items() if ":" in key and own.shape == value.shape]
    return min(fitting, key=lambda own: np.sum(own != value), default=None)


def chosen_results(record: dict[str, Any], positions: list[int] | None) -> list[Any]:
    """Returns what the old call gave, for those fetches that its step returns."""
    results = record["results"]
    return _leaves(results if positions is None else [results[place] for place in positions])


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return [value]
    return [leaf for item in value for leaf in _leaves(item)]


def _rebuilt(like: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        return {key: _rebuilt(item, leaves) for key, item in like.items()}
    if isinstance(like, list | tuple):
        items = [_rebuilt(item, leaves) for item in like]
        return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)
    return next(leaves)


def run_script(words: list[str], is_module: bool, replay: Replay) -> None:
    """Runs a script in this process, as `python` would, but with loops that `replay` can end."""
    loops = Loops(replay)
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def compiled(file: str) -> Any:
        with open(file, "rb") as source:
            return compile(loops.visit(ast.parse(source.read(), file)), file, "exec")

    def own_code(own: Any, name: str) -> Any:
        return compiled(own.path) if _is_own(own.path) else get_code(own, name)

    loader.get_code = own_code
    sys.argv[:] = words
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0])))
    if is_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        return
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = os.path.abspath(words[0].replace(".ipynb", ".py"))
    exec(compiled(main.__file__), vars(main))


def _is_own(file: str) -> bool:
    return not file.startswith(_INSTALLED) and not re.search(
        "-packages|faithful|legacy_tf1|converters", file
    )
