"""The private TensorFlow APIs that the runtime relies on or patches, all in one place."""

import builtins
import copy
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.client import pywrap_tf_session as tf_session
from tensorflow.python.client import session
from tensorflow.python.eager import context
from tensorflow.python.framework import ops
from tensorflow.python.framework.meta_graph import import_scoped_meta_graph
from tensorflow.python.ops import lookup_ops, nn
from tensorflow.python.training import basic_session_run_hooks, coordinator
from tensorflow.python.training import input as producers
from tensorflow.python.util import deprecation, module_wrapper, tf_export

from legacy_tf1.runtime.names.tensorflow import PRIVATE
from legacy_tf1.runtime.views import Missing, load

__all__ = [
    "AssetFileDef",
    "SavedModel",
    "VariableDef",
    "basic_session_run_hooks",
    "coordinator",
    "import_scoped_meta_graph",
    "lookup_ops",
    "nn",
    "producers",
    "session",
]
after_estimator_import: list[Callable[[], None]] = []


def behave_as_tf1() -> None:
    """Switches to graphs, reference variables and TF1's control flow."""
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    module_wrapper._PER_MODULE_WARNING_LIMIT = 0
    tf.disable_v2_behavior()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    for path, target in PRIVATE.items():
        module, _, name = path.rpartition(".")
        setattr(importlib.import_module(module), name, load(target))
    _allow_channels_first_on_a_cpu()
    replace("ops.gen_array_ops", "shape_n", _kept_in_the_graph)
    replace("autograph.impl.conversion", "is_allowlisted", _sparing_python_2)


def replace(
    module: str, name: str, wrap: Callable[[Any], Any], also_in: Sequence[ModuleType] = ()
) -> None:
    """Replaces a function in a private module, so that TensorFlow's own layers call ours."""
    home = importlib.import_module(f"tensorflow.python.{module}")
    replacement = wrap(getattr(home, name))
    for holder in (home, *also_in):
        setattr(holder, name, replacement)


def replace_gradient(op_type: str, gradient: Callable[..., Any]) -> None:
    ops._gradient_registry._registry[op_type]["type"] = gradient


def _sparing_python_2(is_left_alone: Callable[..., bool]) -> Callable[..., bool]:
    """AutoGraph would read such a function's source again, and give it Python 3's meaning."""

    def is_spared(function: Any, *arguments: Any, **options: Any) -> bool:
        is_old = getattr(function, "__builtins__", vars(builtins)) is not vars(builtins)
        return is_old or is_left_alone(function, *arguments, **options)

    return is_spared


def _kept_in_the_graph(shape_n: Callable[..., Any]) -> Callable[..., Any]:
    """Today's optimizer would make it a wait for what computes its input, even if that is fed."""

    def shapes_of(*arguments: Any, **options: Any) -> Any:
        shapes = shape_n(*arguments, **options)
        if not tf.executing_eagerly():
            shapes[0].op._set_attr("_grappler_do_not_remove", tf.AttrValue(b=True))
        return shapes

    return shapes_of


def _allow_channels_first_on_a_cpu() -> None:
    """Has every Session transpose such ops, since only oneDNN has CPU kernels for them."""
    original = session.BaseSession.__init__

    def start(self: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        if config is None or isinstance(config, tf.ConfigProto):
            config = copy.deepcopy(config or context.context().config)
            rewrites = config.graph_options.rewrite_options
            rewrites.cpu_layout_conversion = rewrites.NCHW_TO_NHWC
        original(self, target, graph, config)

    session.BaseSession.__init__ = start


@functools.cache
def estimator_api() -> ModuleType:
    """Imports the last `tensorflow_estimator`, which was written for TensorFlow 2.15."""
    spec = importlib.util.find_spec("tensorflow_estimator")
    if spec is None:
        raise Missing("tf.estimator needs `pip install '.[estimator]'` in Lockstep's folder.")
    tf_export.ESTIMATOR_API_NAME = "estimator"
    for table, suffix in ((tf_export.API_ATTRS, ""), (tf_export.API_ATTRS_V1, "_v1")):
        table["estimator"] = tf_export._Attributes(
            f"_estimator_api_names{suffix}", f"_estimator_api_constants{suffix}"
        )
    stand_in = ModuleType("tensorflow.python.distribute.estimator_training")
    vars(stand_in).update(
        init_run_config=lambda config, tf_config: _without_coordinator(config, tf_config),
        should_run_distribute_coordinator=lambda config: False,
    )
    sys.modules.setdefault(stand_in.__name__, stand_in)
    # These packages' own first lines would import the parts for TPUs, which no longer load.
    for name in ("", "._api", "._api.v1", "._api.v1.estimator.tpu"):
        package = ModuleType(f"tensorflow_estimator{name}")
        folder = next(iter(spec.submodule_search_locations or ()))
        package.__path__ = [folder + name.replace(".", "/")]
        sys.modules[package.__name__] = package
    api = importlib.import_module("tensorflow_estimator._api.v1.estimator")
    for callback in after_estimator_import:
        callback()
    return api


def _without_coordinator(config: Any, tf_config: Any) -> None:
    raise Missing("tf.estimator with a distribution strategy is not supplied. Drop the strategy.")


def intercept_runs(intercept: Callable[..., Any], intercept_partial: Callable[[], None]) -> None:
    """Sends every call of a Session through `intercept(session, run, targets, fetches, feeds)`.

    `run` takes other targets, fetches and feeds, and is not intercepted. Feeds go by tensor. With
    `watches`, it has TensorFlow's debugger write those tensors to files.
    """
    original = session.BaseSession._do_run

    def do_run(
        self: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, options: Any, metadata: Any
    ) -> Any:
        if handle is not None:
            intercept_partial()
            return original(self, handle, targets, fetches, feeds, options, metadata)

        def run(own_targets: Any, fetches: Any, fed: Any, watches: Any = None) -> Any:
            feeds = {tensor.ref(): value for tensor, value in fed}
            if own_targets is not targets:  # The script's options and metadata serve its own run.
                return original(self, None, own_targets, fetches, feeds, None, None)
            given = tf_session.TF_GetBuffer(options) if options else b""
            added = watches.SerializeToString() if watches else b""
            buffer = tf_session.TF_NewBufferFromString(given + added) if added else options
            try:
                return original(self, None, targets, fetches, feeds, buffer, metadata)
            finally:
                if added:
                    tf_session.TF_DeleteBuffer(buffer)

        return intercept(self, run, targets, fetches, [(k.deref(), v) for k, v in feeds.items()])

    session.BaseSession._do_run = do_run
    session.BaseSession.make_callable = _callable_through_run
    session.BaseSession._make_callable_from_options = _keras_callable_through_run


def _callable_through_run(
    self: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False
) -> Callable[..., Any]:
    def call(*values: Any, **options: Any) -> Any:
        return self.run(fetches, dict(zip(feed_list or (), values, strict=True)), **options)

    return call


def _keras_callable_through_run(self: Any, options: Any) -> Callable[..., Any]:
    def elements(names: Any) -> list[Any]:
        return [self.graph.as_graph_element(name) for name in names]

    feeds, fetches, targets = map(elements, (options.feed, options.fetch, options.target))
    sources = elements(link.from_tensor for link in options.tensor_connection)
    sinks = elements(link.to_tensor for link in options.tensor_connection)

    def call(*values: Any, run_metadata: Any = None) -> Any:
        fed = {tensor.ref(): value for tensor, value in zip(feeds, values, strict=True)}
        piped = self._do_run(None, [], sources, fed, None, None) if sources else []
        fed |= {tensor.ref(): value for tensor, value in zip(sinks, piped, strict=True)}
        return self._do_run(None, targets, fetches, fed, None, None)

    return call


def on_eager_execution(notice: Callable[[], None]) -> None:
    """Calls `notice` when the script asks for eager execution."""
    enable = ops.enable_eager_execution_internal

    def enable_after_notice(*arguments: Any, **options: Any) -> Any:
        notice()
        return enable(*arguments, **options)

    ops.enable_eager_execution_internal = enable_after_notice


def op_number(op: Any) -> int:
    """Returns the graph's `version` just after the op was made."""
    return int(op._id)


def stored_slice(variable: Any) -> tuple[str, str] | None:
    """Returns the name and the slice under which a part of a larger variable is stored."""
    part = getattr(variable, "_save_slice_info", None)
    return (part.full_name, part.spec) if part else None


def on_new_op(notice: Callable[[Any], None]) -> None:
    """Calls `notice` with each op that is added to a graph, but not to a function."""
    create = ops.Graph._create_op_internal

    def create_and_notice(graph: Any, *arguments: Any, **options: Any) -> Any:
        op = create(graph, *arguments, **options)
        if not graph.building_function:
            notice(op)
        return op

    ops.Graph._create_op_internal = create_and_notice
