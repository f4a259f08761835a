"""Creates each weight on its first use, under the name that it has in a checkpoint."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, initializers, internals
from tf2.faithful.program.context import (
    entered,
    is_retracing,
    not_ported,
    remembered,
    store,
    unique_name,
)
from tf2.faithful.program.copying import evaluated
from tf2.faithful.program.groups import Deferred, Keys
from tf2.faithful.program.scopes import AUTO_REUSE, current_scope, scope

observers: list[Callable[[list[tf.Variable], bool], None]] = []
"""Each is told which weights have got first values, and whether they are new. A test sets them."""


def weight(name: str, shape: Any = None, dtype: Any = None, *more: Any, **options: Any) -> Any:
    """Returns the weight of this name in the current scope, which the first call creates."""
    owner = current_scope()
    options |= dict(
        zip(("initializer", "regularizer", "trainable", "collections"), more, strict=False)
    )
    for setting in ("initializer", "regularizer", "constraint"):
        if options.get(setting) is None:
            options[setting] = getattr(owner, setting)
    getter = options.pop("custom_getter", None) or owner.custom_getter
    find = functools.partial(getter, _named_weight) if getter else _named_weight
    options = {"trainable": True, "reuse": owner.reuse, "collections": None} | options
    is_a_part = owner.partitioner and options["trainable"] is not False
    path = owner.path_of(f"{name}/part_0" if is_a_part else name)
    found = find(name=path, shape=shape, dtype=dtype or owner.dtype, **options)
    if is_a_part:
        found.stored_as = owner.path_of(name)
    return found


def _named_weight(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: Any = True,
    collections: Any = None,
    constraint: Any = None,
    use_resource: Any = None,
    validate_shape: bool = True,
    caching_device: Any = None,
) -> tf.Variable:
    sizes = None if shape is None else tf.TensorShape(shape)
    if (found := store().weights.get(name)) is not None:
        if sizes is not None and not sizes.is_compatible_with(found.shape):
            raise ValueError(f"{name} has the shape {found.shape}, and not {sizes}.")
        return found
    if is_retracing():
        not_ported(f"A step asks for the weight {name}, which the network was built without.")
    if reuse and reuse != AUTO_REUSE:
        raise ValueError(f"There is no weight {name} to reuse.")
    dtype = tf.as_dtype(dtype)
    if initializer is None:
        initializer = initializers.glorot_uniform if dtype.is_floating else initializers.zeros
    if isinstance(initializer, type) or any(initializer is f for f in initializers.FACTORIES):
        initializer = initializer()
    if callable(initializer) and sizes is not None:
        initializer = functools.partial(initializer, sizes.as_list(), dtype=dtype)
    with entered(memory=None, name_path=""):
        unique_name(name)
        made = _create(name, initializer, None, trainable is not False, collections, constraint)
        if regularizer and (penalty := regularizer(made)) is not None:
            del penalty  # Only a step's own is of use.
            groups.register(Keys.REGULARIZATION_LOSSES, Deferred(lambda: regularizer(made)), name)
    return made


def variable(
    initial_value: Any = None,
    trainable: Any = None,
    collections: Any = None,
    validate_shape: bool = True,
    caching_device: Any = None,
    name: str | None = None,
    dtype: Any = None,
    constraint: Any = None,
    use_resource: Any = None,
) -> tf.Variable:
    """Returns a new `tf.Variable`, or in a later trace of a function the same one again."""

    def create() -> tf.Variable:
        path, is_trained = unique_name(name or "Variable"), trainable is None or bool(trainable)
        return _create(path, initial_value, dtype, is_trained, collections, constraint)

    return remembered(("variable", name), create)


def _create(name: str, first: Any, dtype: Any, trainable: bool, keys: Any, constraint: Any) -> Any:
    draw = first if callable(first) else _recomputing(first)
    with tf.init_scope(), tf.name_scope(""), tf.device(None):
        value = tf.convert_to_tensor(draw(), dtype)
        made = internals.ResourceVariable(value, trainable, name=name, constraint=constraint)
    made._handle_name = f"{name}:0"
    enrol(made, draw, keys)
    for observer in observers:
        with tf.init_scope():
            observer([made], True)
    return made


def enrol(made: Any, draw: Callable[[], Any], keys: Any = None) -> None:
    """Lists a new variable among the weights. `draw` gives it a first value again."""
    made.__class__, made.redraw = _by_identity(made.__class__), draw
    store().weights[name_of(made)] = made
    store().unused.add(name_of(made))
    keys = [Keys.GLOBAL_VARIABLES] if keys is None else keys
    for key in dict.fromkeys([*keys, *[Keys.TRAINABLE_VARIABLES] * made.trainable]):
        groups.register(key, made)


@functools.cache
def _by_identity(base: Any) -> type:
    """In TF1 a weight could be a key or be looked for in a list, and `w += x` left it alone."""
    members: dict[str, Any] = {"__hash__": object.__hash__}
    members["__eq__"], members["__ne__"] = lambda a, b: a is b, lambda a, b: a is not b
    for name in ("add", "sub", "mul", "truediv"):
        members[f"__i{name}__"] = getattr(base, f"__{name}__")
    return type(base.__name__, (base,), members | {"__module__": base.__module__})


def _recomputing(first: Any) -> Callable[[], Any]:
    """Returns a function that gives a first value, also one that was written down in a trace."""
    leaves = tf.nest.flatten(first) if isinstance(first, list | tuple) else [first]
    if not any(map(tf.is_symbolic_tensor, leaves)):
        return lambda: first
    return functools.partial(evaluated, tf.convert_to_tensor(first))


def name_of(weight: Any) -> str:
    return weight.name.partition(":")[0]


def stored_name(weight: Any) -> str:
    """Returns its name in a checkpoint."""
    return getattr(weight, "stored_as", None) or name_of(weight)


def initialize(weights: Iterable[tf.Variable] | None = None) -> None:
    """Gives first values to these weights, or to all. Those that are unused have them already."""
    chosen = groups.global_variables() if weights is None else list(weights)
    for each in chosen:
        if not tf.executing_eagerly() or name_of(each) not in store().unused:
            each.assign(
                tf.cast(each.redraw(), each.dtype) if each.dtype.is_numeric else each.redraw()
            )
    if tf.executing_eagerly():
        for observer in observers:
            observer(chosen, False)


def initializer(
    weights: Iterable[tf.Variable] | None = None, name: Any = None
) -> Callable[[], None]:
    """Returns a function that calls `initialize` for these weights, or for all that exist now."""
    return functools.partial(
        initialize, groups.global_variables() if weights is None else list(weights)
    )


def local_initializer() -> Callable[[], None]:
    return initializer(groups.local_variables())


def in_turn(*initializers: Any) -> Callable[[], None]:
    """Returns a function that calls these initializers."""

    def call_all() -> None:
        for each in tf.nest.flatten(initializers):
            each()

    return call_all


def no_initializer(name: Any = None) -> Callable[[], None]:
    """Stands where tables were initialized, which now fill themselves."""
    return in_turn()


def existing_global_step(graph: Any = None) -> Any:
    found = groups.collection(Keys.GLOBAL_STEP)
    return found[0] if found else remembered("step", lambda: store().weights.get("global_step"))


def global_step(graph: Any = None) -> tf.Variable:
    """Returns the counter of training steps, which the first call creates."""

    def find() -> tf.Variable:
        if (found := existing_global_step()) is not None:
            return found
        keys = [Keys.GLOBAL_VARIABLES, Keys.GLOBAL_STEP]
        with scope(current_scope(), auxiliary_name_scope=False) as own:
            own.reuse, own.regularizer = False, None
            return weight("global_step", [], tf.int64, initializers.zeros, None, False, keys)

    return remembered("global step", find)


def set_seed(seed: int | None) -> None:
    tf.random.set_seed(seed)
    store().scratch.seed = seed


def seeds_for(op_seed: int | None) -> tuple[int | None, int | None]:
    """Returns the program's seed and an op's, or two Nones if there is neither."""
    seed = store().scratch.seed
    if op_seed is None:
        return (None, None) if seed is None else (seed, 0)
    return 87654321 if seed is None else seed, op_seed
