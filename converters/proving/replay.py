"""Holds a migrated program to the log of the old one's calls.

Both get the same first weights, random draws and times. After each step the program goes on with
the old results and weights, so that every step is judged from a shared state.

A log is a series of pickled dicts:
- `time`: what the clock said.
- `values`: weights that were initialized (`is_first`), restored or assigned.
- `leaves`: the time was up, and the innermost loop that trained was ended here.
- `place`: a call, with its `results` or its `error`. `before` has the weights that it `uses` and
  that the log has not kept up with, `inputs` what it was fed, and `after` those that it changed.
  `batch` is what it took from pipelines. `is_last` says that a framework's loop was ended there.
- `beside`: the places from which a thread fills a queue. Their calls are not logged.
- `created`, `state`: the names for the next weight of Keras or eager code, and for an optimizer's.
- `optional`: the variables that the new program need not have.
"""

import ast
import importlib.machinery
import itertools
import os
import runpy
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lockstep_common.call_logs import Arrays, OnDisk, records_in

from . import rigging  # A migrated program gets all three files.

_OF_A_FRAMEWORK = "", (0, 0, 0, 0)
_of_pipelines: set[Any] = set()
_NOTES = ("optional", "beside", "created", "state", "is_eager")
_launcher = sys.modules["__main__"]  # Kept alive while the script has its name.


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
        self._steps: dict[Any, Any] = {_OF_A_FRAMEWORK: (None, None, {})} | steps
        self._judge, self._is_forced = judge, is_forced
        self._records = (r for r in records_in(log) if "time" not in r)
        self._times = (r["time"] for r in records_in(log) if "time" in r)
        self._first_values: dict[str, list[Any]] = {}
        """Those that the old program gave between the last step and the next."""
        self._notes: dict[str, list[Any]] = {key: [] for key in _NOTES}
        for record in records_in(log):
            for key in record.keys() & self._notes.keys():
                self._notes[key].append(record[key])
        self._optional = {name for names in self._notes["optional"] for name in names}
        self._beside = {
            n for places in self._notes["beside"] for own in places for n in steps[own][0]
        }
        self._expected: dict[str, Any] = {}
        self._on_disk: dict[int, tuple[Any, OnDisk]] = {}
        """Each large weight that has just been given a value of the log, which spares a copy."""
        self._batch: Any = None
        self.races: Any = ()
        """What the old call under way computed from weights that it was also changing."""
        self._weights: dict[str, Any] = {}
        self._adopted: dict[str, Any] = {}
        """The weights that have the log's names by the order of their making."""
        self._next, self.training_calls = self._advance(), 0
        self.calls, self.most_calls, self.on_end = 0, float("inf"), lambda: None
        self._draws = rigging.rig_draws()
        self._attach(faithful, skips_restores)
        rigging.keep_order()
        rigging.watch_the_clock(lambda clock: next(self._times, None) or clock())

    def _attach(self, faithful: Any, skips_restores: bool) -> None:
        """Takes the places that `faithful` keeps for a test, in those modules that it has."""

        def module(name: str) -> Any:
            return sys.modules.get(f"{faithful.__name__}.{name}")

        self._context, is_eager, stopped = module("context"), self._notes["is_eager"], time.time()
        for name, hooks, hook in (
            ("weights", "observers", None if is_eager else self._start),
            ("steps", "interceptors", self._step),
            ("checkpoints", "observers", self._restore if skips_restores else None),
            ("data", "substitutes", self._substituted),
            ("queues", "observers", _counting_examples),
            ("keras_steps", "observers", self._adopt_state),
        ):
            getattr(module(name), hooks, []).extend(filter(None, [hook]))
        if module("hooks"):
            module("hooks").clock = lambda: stopped
        if module("workers"):
            module("workers").is_alone = True
        if module("queues"):
            rigging.force(module("queues"), "_rows", shuffle=False)
        if is_eager:
            kinds = [module("training")._ByRule] if module("training") else []
            rigging.watch_eager_steps(kinds, self._adopt, self._update)
        elif module("keras_steps"):
            rigging.watch_keras_weights(self._adopt)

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
        self._first_values = {}
        for record in self._records:
            if record.get("place") in self._steps or "leaves" in record:
                return record
            for name, value in record.get("values", record.get("after", {})).items():
                self._expected[name] = value, record.get("is_exact", True) or record["is_first"]
                if record.get("is_first"):
                    self._first_values.setdefault(name, []).append(value)
        return None

    def _weight(self, name: str) -> Any:
        """An Estimator evaluates with other weights of the same names."""
        known = self._adopted, self._context.store().weights if self._context else {}, self._weights
        return next((weights[name] for weights in known if name in weights), None)

    def _start(self, weights: list[Any], is_new: bool) -> None:
        for weight in weights:
            self._weights[weight.name[:-2]] = weight
            self._give_first_value(weight.name[:-2], weight, is_new, not is_new)

    def _give_first_value(self, name: str, weight: Any, is_new: bool, uses_it_up: bool) -> None:
        firsts = self._first_values.get(name, [])
        place = next((n for n, own in enumerate(firsts) if np.shape(own) == weight.shape), None)
        if firsts and is_new:
            self._judge("first value", "", name, firsts[place or 0], weight.numpy(), None)
        if place is not None:
            self._assign(weight, firsts.pop(place) if uses_it_up and firsts[1:] else firsts[place])

    def _assign(self, weight: Any, value: Any) -> None:
        weight.assign(np.asarray(value))
        if isinstance(value, OnDisk):
            self._on_disk[id(weight)] = weight, value

    def _value_now(self, weight: Any) -> Any:
        return self._on_disk[id(weight)][1] if id(weight) in self._on_disk else weight.numpy()

    def _adopt(self, weight: Any) -> None:
        import tensorflow as tf

        if not self._notes["created"]:
            raise Mismatch(
                f"The new program makes the weight {weight.name} after the old one's last."
            )
        name = weight._logged_as = self._notes["created"].pop(0)
        self._adopted[name] = weight
        with tf.init_scope():
            self._give_first_value(name, weight, True, True)

    def _adopt_state(self, variables: list[Any]) -> None:
        left = self._notes["state"].pop(0) if self._notes["state"] else []
        for variable in variables:
            if found := next((own for own in left if variable.shape == own[1]), None):
                left.remove(found)
                self._adopted[found[0]] = variable
                self._expected.pop(found[0], None)

    def _substituted(self, tensors: list[Any]) -> list[Any]:
        """Judges the batch that a step takes from its pipeline, and gives it the old one."""
        import tensorflow as tf

        def exchange(*own: Any) -> list[Any]:
            if made[0].op in _of_pipelines or self._batch is None:
                return list(own)
            step, old = self._batch
            shared = []
            for place, new in enumerate(map(np.asarray, own)):
                new = new.astype(object) if new.dtype.kind == "S" else new
                found = _nearest(new, {f":{n}": each for n, each in enumerate(old)})
                old[:] = [each for each in old if each is not found]
                self._judge("input", step, f"batch, part {place}", found, new, None)
                shared.append(new if found is None else found.astype(new.dtype))
            return shared

        plain = [tensor for tensor in tensors if tensor.dtype != tf.variant]
        kinds = [tensor.dtype for tensor in plain]
        made = tf.nest.flatten(
            tf.numpy_function(exchange, plain, kinds, name="exchange") if plain else []
        )
        shared = iter(made)
        return [
            t if t.dtype == tf.variant else tf.ensure_shape(next(shared), t.shape) for t in tensors
        ]

    def _restore(self, path: str, weights: dict[str, Any]) -> bool:
        self._start(list(weights.values()), False)
        return True

    def _check_weights(self, step: str, names: list[str]) -> None:
        for name in (name for name in names if name in self._expected):
            value, is_exact = self._expected.pop(name)
            weight = self._weight(name)
            if is_exact and self._is_forced and (weight is not None or name not in self._optional):
                new = None if weight is None else weight.numpy()
                self._judge("state", step, name, np.asarray(value), new, None)
            self._force(name, value)

    def _force(self, name: str, value: Any) -> None:
        weight = self._weight(name)
        if self._is_forced and weight is not None and weight.shape == np.shape(value):
            self._assign(weight, value)

    def _begin(self, name: str) -> dict[str, Any]:
        """Returns the record of the old call that a step must stand for."""
        record = self._next
        if record is None or self.calls >= self.most_calls:
            self.on_end()
            raise Mismatch(f"The new program calls {name}() after the old one's last call.")
        if "leaves" in record:
            raise Mismatch(f"The new program calls {name}() where the old one had ended its loop.")
        names = self._steps[record["place"]][0]
        if names and name not in names:
            raise Mismatch(
                f"Call {self.calls + 1} is {name}(), where the old one stands for {min(names)}()."
            )
        self.training_calls += record.get("trains", False)
        self.calls, self._draws.number = self.calls + 1, record["number"]
        self.races = record.get("races", ())
        return record

    def _update(self, optimizer: Any, pairs: list[Any], apply: Callable[[], Any]) -> None:
        """Judges one update of an eager program."""
        record = self._begin("apply_gradients")
        named = {w._logged_as: (g, w) for g, w in pairs if hasattr(w, "_logged_as")}
        self._expected.clear()
        before, after = rigging.around_update(optimizer, named, apply)
        if self._is_forced:
            for name in named.keys() & record["before"].keys():
                self._judge(
                    "state", "apply_gradients", name, record["before"][name], before[name], None
                )
            self._judge("updates", "apply_gradients", "", record["after"], after, before)
        for name in named.keys() & record["after"].keys():
            self._force(name, record["after"][name])
        self._next = self._advance()

    def _step(self, step: Any, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        name = step.function.__name__
        if threading.current_thread() is not threading.main_thread() and name in {
            *self._beside,
            "fill",
        }:
            return run()
        record = self._begin(name)
        _, positions, keywords = self._steps[record["place"]]
        batch = [
            np.asarray(own, object if isinstance(own, bytes) else None)
            for own in record.get("batch", ())
        ]
        is_kept = "before" in record and self._is_forced
        self._batch = (name, batch) if "before" in record and "error" not in record else None
        step.is_last = record.get("is_last", False)
        self._check_weights(name, list(self._expected))
        if is_kept:
            for own, value in record["before"].items():
                self._force(own, value)
            fed = {keywords.get(t, t): v for t, v in record["inputs"].items()}
            self._share_inputs(name, step, given, fed | {f":{n}": v for n, v in enumerate(batch)})
        used = {*record.get("uses", ()), *record.get("after", ())} if is_kept else set()
        watched = {own: weight for own in used if (weight := self._weight(own)) is not None}
        before = {own: self._value_now(weight) for own, weight in watched.items()}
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
            old = {n: own for n, own in old.items() if n in watched or n not in self._optional}
            self._judge("updates", name, "", Arrays(old), Arrays(watched), Arrays(before))
            summaries = (own for own in step.watched_values if isinstance(own, bytes))
            for pair in zip(record.get("summaries", ()), summaries, strict=False):
                self._judge("result", name, "a hook's summary", *pair, {})
        for own, value in record.get("after", {}).items():
            self._force(own, value)
        return self._results(name, record, positions, results, Arrays(before) if is_kept else None)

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
            shared = [old[own] if own in old else _like(new, old) for own, new in pairs.items()]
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


def _like(value: Any, fed: dict[str, Any]) -> Any:
    found = _nearest(value, fed)
    return found if found is None else found.reshape(value.shape).astype(value.dtype)


def _nearest(value: Any, fed: dict[str, Any]) -> Any:
    """Finds an input among old tensors that have no keyword, as at other sizes or in a batch."""

    def fits(own: Any) -> bool:
        is_alike = (own.dtype.kind in "OS") == (value.dtype.kind in "OS")
        return is_alike and value.shape in (own.shape, (*own.shape, 1))

    def distance(own: Any) -> Any:
        if value.dtype.kind != "f":
            return np.sum(own.reshape(value.shape) != value), own.dtype != value.dtype
        return np.nansum(np.abs(own.reshape(value.shape) - value)), own.dtype != value.dtype

    return min(
        (own for key, own in fed.items() if ":" in key and fits(own)), key=distance, default=None
    )


def _counting_examples(ops: list[Any]) -> dict[Any, Any]:
    """Has each draw in a pipeline depend on the count of its examples, as in the old program."""
    import tensorflow as tf

    def seed() -> Any:
        counts = itertools.count()
        made = tf.numpy_function(lambda: np.array([next(counts), 0]), [], tf.int64)
        return tf.ensure_shape(made, [2])

    calls = [op for op in ops if op.type == "PyFunc"]
    _of_pipelines.update(calls)
    return {op.outputs[0].ref(): seed() for op in calls if "rigged_seed" in op.name}


def chosen_results(record: dict[str, Any], positions: list[int] | None) -> list[Any]:
    """Returns what the old call gave, for those fetches that its step returns."""
    results = record["results"]
    return _leaves(results if positions is None else [results[place] for place in positions])


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    if not isinstance(value, list | tuple):
        return [value]
    return [leaf for item in value for leaf in _leaves(item)]


def _rebuilt(like: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(like, dict):
        found = {key: _rebuilt(like[key], leaves) for key in sorted(like, key=str)}
        return {key: found[key] for key in like}
    if isinstance(like, list | tuple):
        items = [_rebuilt(item, leaves) for item in like]
        return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)
    return next(leaves)


def run_script(words: list[str], is_module: bool, replay: Any) -> None:
    """Runs a script in this process, as `python` would, but with loops that `replay` can end."""
    loops = rigging.Loops(replay)
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def compiled(file: str) -> Any:
        with open(file, "rb") as source:
            return compile(loops.visit(ast.parse(source.read(), file)), file, "exec")

    def own_code(own: Any, name: str) -> Any:
        return compiled(own.path) if rigging.is_own(own.path) else get_code(own, name)

    loader.get_code = own_code
    sys.argv[:] = words
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0])))
    if is_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        return
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = os.path.abspath(words[0].replace(".ipynb", ".py"))
    exec(compiled(main.__file__), vars(main))
