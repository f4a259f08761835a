"""Takes chance and time out of a run, in the same way for the old program and the new."""

import ast
import builtins
import contextlib
import datetime
import functools
import inspect
import random
import re
import sys
import sysconfig
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")
_SEED = 20151109


def is_own(file: str) -> bool:
    return not file.startswith(_INSTALLED) and not re.search(
        "-packages|faithful|legacy_tf1|converters", file
    )


def seed_python() -> None:
    """Seeds the global generators, also where the program asks for a seed from the system."""
    for module in (random, np.random):
        module.seed = lambda seed=None, plain=module.seed: plain(_SEED if seed is None else seed)  # type: ignore[attr-defined]
        module.seed()


def watch_the_clock(read: Callable[[Callable[[], Any]], Any]) -> None:
    """Sends the program's own looks at the clock through `read`."""

    def watched(clock: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: read(clock) if is_own(sys._getframe(1).f_code.co_filename) else clock()

    for name in ("time", "perf_counter", "process_time", "monotonic"):
        setattr(time, name, watched(getattr(time, name)))
    timeit.default_timer = time.perf_counter
    plain = datetime.datetime

    class Watched(plain):  # type: ignore[valid-type, misc]
        @classmethod
        def now(cls, zone: Any = None) -> Any:
            return (
                plain.fromtimestamp(read(time.time), zone)
                if is_own(sys._getframe(1).f_code.co_filename)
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


def rig_draws() -> Draws:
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
            if in_pipeline or stateless is None:
                return plain(*arguments, seed=1, seed2=_SEED, name=name, **options)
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


def force(owner: Any, name: str, **fixed: Any) -> None:
    """Has a function take these arguments, whatever it is given."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def forced(*arguments: Any, **options: Any) -> Any:
        bound = inspect.signature(plain).bind(*arguments, **options)
        bound.arguments.update(fixed)
        return plain(*bound.args, **bound.kwargs)

    setattr(owner, name, forced)


def keep_order() -> None:
    """Switches shuffling and racing off in pipelines, so that their elements can be compared."""
    import tensorflow as tf
    from tensorflow.python.data.ops import dataset_ops
    from tensorflow.python.lib.io import _pywrap_file_io as file_io
    from tensorflow.python.ops import gen_data_flow_ops as queue_ops

    def first_in_first_out(
        *types: Any, min_after_dequeue: Any, seed: Any, seed2: Any, **rest: Any
    ) -> Any:
        return queue_ops.fifo_queue_v2(*types, **rest)

    def map_and_batch(
        map_func: Any, batch_size: Any, _: Any = None, drop_remainder: Any = False, **__: Any
    ) -> Any:
        return lambda dataset: dataset.map(map_func).batch(batch_size, drop_remainder)

    matching = file_io.GetMatchingFiles  # Its threads list the folders in any order.
    file_io.GetMatchingFiles = lambda pattern: sorted(matching(pattern))
    queue_ops.random_shuffle_queue_v2 = first_in_first_out
    for kind in (dataset_ops.DatasetV2, dataset_ops.DatasetV1):
        kind.shuffle = lambda dataset, *_, **__: dataset
        force(kind, "map", num_parallel_calls=None)
    for module in (tf.data.experimental, tf.compat.v1.data.experimental):
        force(module, "parallel_interleave", sloppy=False)
        module.map_and_batch = map_and_batch
        module.shuffle_and_repeat = lambda buffer_size, count=None, seed=None: (
            lambda own: own.repeat(count)
        )


def watch_keras_weights(notice: Callable[[Any], None]) -> None:
    """Tells of each new weight of a Keras layer, and has a generator's batches come in turn."""
    from tf_keras.src.engine import base_layer, base_layer_v1, training_generator_v1
    from tf_keras.src.metrics import Metric

    def watched(add_weight: Any) -> Any:
        def add_and_tell(layer: Any, *arguments: Any, **options: Any) -> Any:
            made = add_weight(layer, *arguments, **options)
            is_keras = not isinstance(layer, Metric) and not hasattr(layer, "_keras_style")
            is_keras &= not re.search("^tensorflow|feature_column", type(layer).__module__)
            if is_keras and not vars(made).get("_is_told_of"):
                made._is_told_of = True
                notice(made)
            return made

        return add_and_tell

    for kind in (base_layer.Layer, base_layer_v1.Layer):
        kind.add_weight = watched(kind.add_weight)
    force(training_generator_v1, "_make_enqueued_generator", workers=0)


def watch_eager_steps(kinds: list[Any], notice: Callable[[Any], None], update: Any) -> None:
    """Tells of each new trainable variable, and has `update` apply the optimizers' gradients."""
    import tensorflow as tf
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable

    create = ResourceVariable._init_from_args

    def create_and_tell(variable: Any, *arguments: Any, **options: Any) -> None:
        create(variable, *arguments, **options)
        if variable.trainable:
            with tf.init_scope():
                notice(variable)

    def watched(plain: Any) -> Any:
        def apply(optimizer: Any, grads_and_vars: Any, *arguments: Any, **options: Any) -> Any:
            pairs = [pair for pair in grads_and_vars if pair[0] is not None]
            make = functools.partial(plain, optimizer, pairs, *arguments, **options)
            return update(optimizer, pairs, make) if tf.executing_eagerly() else make()

        return apply

    ResourceVariable._init_from_args = create_and_tell
    of_keras = sys.modules.get("tf_keras.src.optimizers.legacy.optimizer_v2")
    for kind in (*kinds, *([of_keras.OptimizerV2] if of_keras else ())):
        kind.apply_gradients = watched(kind.apply_gradients)


def around_update(optimizer: Any, named: dict[str, Any], apply: Any) -> tuple[Any, Any]:
    """Returns the weights before and after an update. Each gradient is listed as a slot is."""
    import tensorflow as tf

    slot = "Adam gradient" if "Adam" in type(optimizer).__name__ else "gradient"
    gradients = {
        f"{name}/{slot}": tf.convert_to_tensor(g).numpy() for name, (g, _) in named.items()
    }
    before = {name: weight.numpy() for name, (_, weight) in named.items()}
    apply()
    after = {name: weight.numpy() for name, (_, weight) in named.items()}
    return before | {name: np.zeros_like(own) for name, own in gradients.items()}, after | gradients
