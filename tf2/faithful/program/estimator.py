"""An Estimator: it builds a `model_fn` once for each call, and then loops over a compiled step."""

import collections
import dataclasses
import inspect
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging

from tf2.faithful.program import data, groups, hooks, metrics, serving, summary
from tf2.faithful.program.checkpoints import Checkpoints, Reader, warm_start
from tf2.faithful.program.context import Store, not_ported
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.hooks import Hook
from tf2.faithful.program.inputs import symbol_for
from tf2.faithful.program.monitoring import USUAL, Monitor, Scaffold, training_monitor
from tf2.faithful.program.parts import building
from tf2.faithful.program.steps import step_for
from tf2.faithful.program.weights import global_step, set_seed

observers: list[Callable[["Estimator", Any], None]] = []
"""Each is told of the features that an Estimator is given, so that it can be exported."""


class ModeKeys:
    TRAIN, EVAL = "train", "eval"
    PREDICT = INFER = "infer"


class EstimatorSpec(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


WarmStartSettings = collections.namedtuple(
    "WarmStartSettings",
    "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info var_name_to_prev_var_name",
    defaults=(".*", None, None),
)
TrainSpec = collections.namedtuple("TrainSpec", "input_fn max_steps hooks", defaults=(None, None))
EvalSpec = collections.namedtuple(
    "EvalSpec",
    "input_fn steps name hooks exporters start_delay_secs throttle_secs",
    defaults=(100, None, None, None, 120, 600),
)


def ServingInputReceiver(features: Any, receiver_tensors: Any) -> tuple[Any, Any]:
    return features if isinstance(features, dict) else {"feature": features}, receiver_tensors


@dataclasses.dataclass
class RunConfig:
    model_dir: Any = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: Any = USUAL
    save_checkpoints_secs: Any = USUAL
    session_config: Any = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float = 10000
    log_step_count_steps: int | None = 100
    is_chief, num_ps_replicas, num_worker_replicas, task_id, master = True, 0, 1, 0, ""

    def __post_init__(self) -> None:
        if "cluster" in os.environ.get("TF_CONFIG", ""):
            not_ported("An Estimator on a cluster is not ported.")
        if self.save_checkpoints_secs is USUAL:
            self.save_checkpoints_secs = 600 if self.save_checkpoints_steps is USUAL else None
        if self.save_checkpoints_steps is USUAL:
            self.save_checkpoints_steps = None

    def replace(self, **changes: Any) -> "RunConfig":
        other = object.__new__(type(self))
        if any(name.startswith("save_checkpoints") for name in changes):
            changes = {"save_checkpoints_secs": None, "save_checkpoints_steps": None} | changes
        vars(other).update(vars(self) | changes)
        return other


def _called(function: Callable[..., Any], **offered: Any) -> Any:
    """Gives a function those arguments that it has a parameter for."""
    taken = inspect.signature(function).parameters
    bound = getattr(function, "keywords", ())
    return function(**{n: own for n, own in offered.items() if n in taken and n not in bound})


class Estimator:
    def __init__(
        self,
        model_fn: Any,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        config = config or RunConfig()
        self.model_dir = os.fspath(model_dir or config.model_dir or tempfile.mkdtemp())
        self.config, self.params = config.replace(model_dir=self.model_dir), params or {}
        self._model_fn = model_fn
        is_a_path = isinstance(warm_start_from, str)
        self._warm_start = WarmStartSettings(warm_start_from) if is_a_path else warm_start_from

    def model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        offered = {"labels": labels, "mode": mode, "params": self.params, "config": config}
        return _called(self._model_fn, features=features, **offered)

    def latest_checkpoint(self) -> str | None:
        return tf.train.latest_checkpoint(self.model_dir)

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def get_variable_names(self) -> list[str]:
        return sorted(Reader(self.model_dir).get_variable_to_shape_map())

    def get_variable_value(self, name: str) -> Any:
        return Reader(self.model_dir).get_tensor(name.removesuffix(":0"))

    def train(
        self,
        input_fn: Any,
        hooks: Iterable[Hook] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Any = None,
    ) -> "Estimator":
        taken = self.get_variable_value("global_step") if self.latest_checkpoint() else 0
        if max_steps and taken >= max_steps:
            logging.info("The checkpoint has reached max_steps, so there is no training.")
            return self
        with Store().as_default():
            spec = self._spec(ModeKeys.TRAIN, input_fn)
            if self._warm_start:
                warm_start(*self._warm_start)
            monitor = self._training(spec, list(hooks or ()), steps, max_steps, saving_listeners)
            last = monitor.repeat(step_for([spec.train_op, spec.loss], "train"))
        logging.info("Loss for final step: %s.", last and last[1])
        return self

    def evaluate(
        self,
        input_fn: Any,
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        with Store().as_default():
            spec = self._spec(ModeKeys.EVAL, input_fn)
            with building():
                wanted = {**(spec.eval_metric_ops or {}), "loss": metrics.mean(spec.loss)}
                pairs = {key: tuple(wanted[key]) for key in sorted(wanted)}
            values = {key: value for key, (value, _) in pairs.items()}
            final, stopping = _ending(values | {"global_step": global_step()}, steps)
            own = [*(hooks or ()), stopping, *(spec.evaluation_hooks or ()), final]
            monitor = self._restored(spec, own, checkpoint_path)
            monitor.repeat(step_for([update for _, update in pairs.values()], "evaluate"))
        self._write_results(final.final_ops_values, name)
        return final.final_ops_values

    def predict(
        self,
        input_fn: Any,
        predict_keys: Any = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        with Store().as_default():
            spec = self._spec(ModeKeys.PREDICT, input_fn)
            wanted = spec.predictions
            if predict_keys:
                wanted = {key: own for key, own in wanted.items() if key in predict_keys}
            own = [*(hooks or ()), *(spec.prediction_hooks or ())]
            monitor, step = self._restored(spec, own, checkpoint_path), step_for(wanted, "predict")
        with monitor:
            while not monitor.should_stop():
                found = monitor.call(step)
                if not yield_single_examples:
                    yield found
                elif isinstance(found, dict):
                    rows = zip(*found.values(), strict=True)
                    yield from (dict(zip(found, row, strict=True)) for row in rows)
                else:
                    yield from found

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Any,
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        stamp = int(time.time())
        while os.path.exists(folder := os.path.join(export_dir_base, str(stamp))):
            stamp += 1
        if not (checkpoint_path or self.latest_checkpoint()):
            raise ValueError(f"{self.model_dir} has no checkpoint to export.")
        inputs, spec, own = self.predicting(serving_input_receiver_fn, checkpoint_path)
        outputs = spec.export_outputs or {serving.DEFAULT: PredictOutput(spec.predictions)}
        if len(outputs) == 1:
            outputs = {serving.DEFAULT: next(iter(outputs.values())), **outputs}
        signatures = {name: serving.between(inputs, ends) for name, ends in outputs.items()}
        serving.save(folder, signatures, [*own.weights.values(), *own.tables])
        for name, source in (assets_extra or {}).items():
            target = os.path.join(folder, "assets.extra", name)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copyfile(source, target)
        return os.fsencode(folder)

    export_savedmodel = export_saved_model

    def predicting(self, receiver_fn: Any, checkpoint: Any) -> tuple[dict[str, Any], Any, Store]:
        """Builds the network for a receiver's inputs. Returns those, its spec and its weights."""
        with Store().as_default() as own:
            with building():
                global_step()
                features, inputs = receiver_fn()
                spec = self.model_fn(features, None, ModeKeys.PREDICT, self.config)
            self._restored(spec, [], checkpoint).close()
        return inputs if isinstance(inputs, dict) else {"input": inputs}, spec, own

    def _call_input_fn(self, input_fn: Any, mode: str) -> Any:
        return _called(input_fn, mode=mode, params=self.params, config=self.config)

    def _spec(self, mode: str, input_fn: Any) -> Any:
        if self.config.tf_random_seed is not None:
            set_seed(self.config.tf_random_seed)
        with building():
            global_step()
            batch = self._call_input_fn(input_fn, mode)
            if isinstance(batch, tf.data.Dataset):
                batch = data.one_shot_iterator(batch).get_next()
            features, labels = batch if isinstance(batch, list | tuple) else (batch, None)
            for observer in observers:
                observer(self, features)
            labels = None if mode == ModeKeys.PREDICT else labels
            return self.model_fn(features, labels, mode, self.config)

    def _restored(self, spec: Any, own: list[Any], checkpoint: Any) -> Monitor:
        checkpoint = checkpoint or self.latest_checkpoint()
        if not checkpoint and self._warm_start:
            warm_start(*self._warm_start)
        return Monitor(own, spec.scaffold, None, checkpoint)

    def _training(
        self, spec: Any, own: list[Any], count: Any, last: Any, listeners: Any
    ) -> Monitor:
        config, scaffold = self.config, spec.scaffold or Scaffold()
        if not groups.collection(Keys.SUMMARIES, "loss$"):
            with building():
                summary.scalar("loss", spec.loss)
        keeping: dict[str, Any] = {
            "max_to_keep": config.keep_checkpoint_max,
            "keep_checkpoint_every_n_hours": config.keep_checkpoint_every_n_hours,
        }
        if not scaffold.saver and not groups.collection(Keys.SAVERS):
            scaffold.saver = Checkpoints(save_relative_paths=True, defer_build=True, **keeping)
        own += [hooks.StopAtStepHook(count, last)] if count or last else []
        own.append(hooks.NanTensorHook(spec.loss))
        if config.log_step_count_steps:
            logged = {"loss": spec.loss, "step": global_step()}
            own.append(hooks.LoggingTensorHook(logged, config.log_step_count_steps))
        own += spec.training_hooks or ()
        first = list(spec.training_chief_hooks or ())
        savers = [hook for hook in (*own, *first) if isinstance(hook, hooks.CheckpointSaverHook)]
        interval = config.save_checkpoints_secs, config.save_checkpoints_steps
        if not savers and any(interval):
            savers = [hooks.CheckpointSaverHook(self.model_dir, *interval)]
            first.insert(0, savers[0])
        for saver in savers:
            saver.scaffold = saver.scaffold or scaffold
        if listeners:
            savers[0].listeners += listeners
        return training_monitor(
            checkpoint_dir=self.model_dir,
            scaffold=scaffold,
            hooks=own,
            chief_only_hooks=first,
            save_checkpoint_secs=0,
            save_summaries_steps=config.save_summary_steps,
            log_step_count_steps=config.log_step_count_steps,
        )

    def _write_results(self, results: dict[str, Any], name: str | None) -> None:
        step, writer = results["global_step"], summary.writer_for(self.eval_dir(name))
        shown = {key: own for key, own in sorted(results.items()) if not isinstance(own, bytes)}
        listed = ", ".join(f"{key} = {own!s}" for key, own in shown.items())
        logging.info("Saving dict for global step %d: %s", step, listed)
        kinds = np.float32 | np.int32 | np.int64
        numbers = {k: v for k, v in shown.items() if isinstance(v, kinds) and k != "global_step"}
        writer.add_summary(summary.of_numbers(numbers), step)
        writer.flush()


def _ending(final: Any, count: int | None) -> tuple[hooks.FinalOpsHook, Hook]:
    return hooks.FinalOpsHook(final), hooks.StopAfterNEvalsHook(count)


class _Evaluating(hooks.Listener):
    """Evaluates each checkpoint but the first, unless the one before was too recent."""

    def __init__(self, estimator: Estimator, spec: Any, last_step: int | None) -> None:
        self._estimator, self._spec, self._last_step = estimator, spec, last_step
        self._timer, self._is_first = hooks.Timer(spec.throttle_secs), True
        self.results: tuple[Any, list[Any]] = None, []

    def after_save(self, session: Any, global_step_value: int) -> None:
        is_first, self._is_first = self._is_first, False
        if not is_first and self._timer.should_trigger_for_step(global_step_value):
            self._evaluate(global_step_value)

    def end(self, session: Any, global_step_value: int) -> None:
        if global_step_value != self._timer.last_triggered_step():
            self._evaluate(global_step_value)

    def _evaluate(self, step: int) -> None:
        estimator, spec = self._estimator, self._spec
        self._timer.update_last_triggered_step(step)
        found = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, name=spec.name)
        given = (
            estimator.latest_checkpoint(),
            found,
            bool(self._last_step and step >= self._last_step),
        )
        exported = [
            each.export(estimator, os.path.join(estimator.model_dir, "export", each.name), *given)
            for each in tf.nest.flatten(spec.exporters or [])
        ]
        self.results = found, exported


def train_and_evaluate(estimator: Estimator, train_spec: Any, eval_spec: Any) -> Any:
    evaluating = _Evaluating(estimator, eval_spec, train_spec.max_steps)
    estimator.train(train_spec.input_fn, train_spec.hooks, None, train_spec.max_steps, [evaluating])
    return evaluating.results


@dataclasses.dataclass
class FinalExporter:
    name: str
    serving_input_receiver_fn: Any
    assets_extra: Any = None
    as_text: bool = False

    def export(self, estimator: Any, path: str, checkpoint: Any, _: Any, is_final: bool) -> Any:
        given = self.serving_input_receiver_fn, self.assets_extra, False, checkpoint
        return estimator.export_saved_model(path, *given) if is_final else None


@dataclasses.dataclass
class LatestExporter(FinalExporter):
    exports_to_keep: int | None = 5

    def export(self, estimator: Any, path: str, checkpoint: Any, _: Any, is_final: bool) -> Any:
        written = super().export(estimator, path, checkpoint, None, True)
        stamps = sorted(name for name in os.listdir(path) if len(name) == 10 and name.isdigit())
        for name in stamps[: -self.exports_to_keep] if self.exports_to_keep else ():
            shutil.rmtree(os.path.join(path, name))
        return written


def PredictOutput(outputs: Any) -> dict[str, Any]:
    return outputs if isinstance(outputs, dict) else {"output": outputs}


def ClassificationOutput(scores: Any = None, classes: Any = None) -> dict[str, Any]:
    outputs = {"scores": scores, "classes": classes}
    return {name: own for name, own in outputs.items() if own is not None}


def RegressionOutput(value: Any) -> dict[str, Any]:
    return {"outputs": value}


def build_parsing_serving_input_receiver_fn(
    feature_spec: Any, default_batch_size: Any = None
) -> Callable[[], Any]:
    def receive() -> Any:
        examples = symbol_for(tf.TensorSpec([default_batch_size], tf.string))
        return tf.io.parse_example(examples, feature_spec), {"examples": examples}

    return receive


def build_raw_serving_input_receiver_fn(
    features: Any, default_batch_size: Any = None
) -> Callable[[], Any]:
    def receive() -> Any:
        inputs = {
            name: symbol_for(tf.TensorSpec([default_batch_size, *own.shape[1:]], own.dtype))
            for name, own in features.items()
        }
        return dict(inputs), inputs

    return receive


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    def batches() -> Any:
        arrays = tf.nest.map_structure(np.asarray, x if y is None else (x, y))
        count = len(tf.nest.flatten(arrays)[0])

        def pick(rows: np.ndarray) -> list[np.ndarray]:
            found = (array[rows] for array in tf.nest.flatten(arrays))
            return [np.char.encode(own) if own.dtype.kind == "U" else own for own in found]

        def gathered(rows: tf.Tensor) -> Any:
            specs = [tf.constant(array[:1]) for array in tf.nest.flatten(arrays)]
            found = tf.nest.flatten(tf.numpy_function(pick, [rows], [s.dtype for s in specs]))
            shaped = [
                tf.ensure_shape(t, [size, *s.shape[1:]]) for t, s in zip(found, specs, strict=True)
            ]
            return tf.nest.pack_sequence_as(arrays, shaped)

        size = batch_size if num_epochs is None else None
        with tf.init_scope():
            rows = tf.data.Dataset.range(count)
            rows = (rows.shuffle(count) if shuffle else rows).repeat(num_epochs).batch(batch_size)
            dataset = rows.map(tf.autograph.experimental.do_not_convert(gathered)).prefetch(2)
        return data.one_shot_iterator(dataset).get_next()

    return batches


def pandas_input_fn(
    x: Any, y: Any = None, *more: Any, target_column: Any = None, **rest: Any
) -> Any:
    def columns(table: Any) -> Any:
        return (
            {name: table[name].to_numpy() for name in table}
            if table.ndim == 2
            else table.to_numpy()
        )

    return numpy_input_fn(columns(x), None if y is None else columns(y), *more, **rest)
