"""Gets the user's model from `--model=FILE.py:FACTORY`."""

import contextlib
import dataclasses
import importlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from converters.internals import is_keras, watching_ops
from lockstep_common import console
from lockstep_common.errors import InputError, suggestion
from lockstep_common.formats.guard import note_inputs
from tf2.startup import load_tensorflow

_MODULE_NAME = "_lockstep_user_model"
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


@dataclasses.dataclass
class UserModel:
    model: Any
    origin: str
    """What messages call it."""
    optimizer: Any = None
    created: dict[int, Any] = dataclasses.field(default_factory=dict)
    """Its variables by `id`, in the order in which they were made, where that was seen."""
    read: list[int] = dataclasses.field(default_factory=list)
    """The `id` of each variable's handle, in the order in which a call reads them."""
    averages: Any = None
    module: ModuleType | None = None
    """The file that holds its factory."""

    def note_use(self, use: Callable[[], object]) -> None:
        """Runs code that calls the model, and records which variables it makes and reads."""

        def see(op_type: str, inputs: Any, _outputs: Any) -> None:
            if op_type in ("ReadVariableOp", "ResourceGather"):
                read.setdefault(id(inputs[0]))

        read: dict[int, None] = {}
        with _noting_variables(self.created), watching_ops(see):
            use()
        self.read = list(read)

    def call(self, inputs: Sequence[Any], training: bool = False) -> Any:
        """Runs it on these arrays: one each for its arguments, or all in a list for the first."""
        import tensorflow as tf

        tensors = [tf.convert_to_tensor(value) for value in inputs]
        parameters = self._parameters()
        arguments = tensors if len(tensors) == 1 or self.argument_count() > 1 else [tensors]
        structure = getattr(self.model, "input", None) if self.input_specs() else None
        if isinstance(structure, dict):
            arguments = [tf.nest.pack_sequence_as(structure, tensors)]
        mode = "training" if is_keras(self.model) else _mode_parameter(parameters)
        with blaming(self.origin), _noting_variables(self.created):
            return self.model(*arguments, **({mode: training} if mode else {}))

    def note_order_of_use(self, inputs: Sequence[Any]) -> None:
        """Records the order in which a call reads the variables.

        A constructor may make variables in any order. A functional model makes them in use.
        """
        import tensorflow as tf

        if inputs and not self.input_specs():
            try:
                traced = tf.function(lambda: self.call(inputs), autograph=False)
                self.read = [id(h) for h in traced.get_concrete_function().captured_inputs]
            except Exception:  # Not all code can be traced, or takes these.
                console.notice(
                    f"{self.origin} cannot be traced on the graph's inputs, so its layers are "
                    "taken in the order in which they were made."
                )

    def argument_count(self) -> int:
        parameters = self._parameters()
        return sum(
            p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            for name, p in parameters.items()
            if name != _mode_parameter(parameters)
        )

    def input_specs(self) -> list[Any]:
        """Returns the symbolic inputs of a functional or sequential model."""
        import tensorflow as tf

        if not is_keras(self.model) or not getattr(self.model, "inputs", None):
            return []
        return list(tf.nest.flatten(self.model.inputs))

    def _parameters(self) -> Any:
        if not callable(self.model):
            raise InputError(f"{self.origin} cannot be called. Give its class a __call__ method.")
        return inspect.signature(self.model.call if is_keras(self.model) else self.model).parameters


def load_model(spec: str) -> UserModel:
    """Runs the user's file. The factory returns a model, and may add an optimizer and averages."""
    _split(spec, "--model")
    load_tensorflow()
    _restart_layer_numbers()
    created: dict[int, Any] = {}
    with _noting_variables(created), _loading(spec, "--model") as (module, factory):
        made = factory if _is_model(factory) else factory()
    is_tuple = isinstance(made, tuple) and len(made) in (2, 3)
    model, optimizer, averages = (*made, None)[:3] if is_tuple else (made, None, None)
    user = wrap_model(model, optimizer, spec)
    return dataclasses.replace(user, created=created, averages=averages, module=module)


def load_function(spec: str, user: UserModel) -> Callable[..., Any]:
    """Finds a loss or a step. The model's own file is not run a second time."""
    with _loading(spec, "--loss or --step", user.module) as (_, function):
        if not callable(function):
            raise InputError(f"{spec} is no function. Name one that takes the model and the batch.")
        return function


def _split(spec: str, flag: str) -> tuple[str, str, Path | None]:
    """Returns the file or module, the name in it, and the file's path if it is one."""
    place, _, name = spec.rpartition(":")
    if not place or not name.isidentifier():
        form = "FACTORY, such as port.py:build" if flag == "--model" else "FUNCTION"
        raise InputError(f"{flag} takes FILE.py:{form}, not {spec!r}.")
    is_file = place.endswith(".py") or "/" in place or "\\" in place
    if is_file and not Path(place).expanduser().is_file():
        raise InputError(f"{flag}: there is no file {place}. Check the path.")
    return place, name, Path(place).expanduser() if is_file else None


@contextlib.contextmanager
def _loading(spec: str, flag: str, loaded: Any = None) -> Iterator[tuple[ModuleType, Any]]:
    place, name, file = _split(spec, flag)
    libraries = {path for path in _module_files() if path.startswith(_INSTALLED)}
    with _importing_from(file.resolve().parent if file else Path.cwd()), blaming(spec):
        if file and loaded and file.samefile(loaded.__file__):
            module = loaded
        else:
            module = _run_file(file) if file else importlib.import_module(place)
        if not hasattr(module, name):
            wanted = "the model" if flag == "--model" else "the loss"
            raise InputError(
                f"{place} has no {name}.{suggestion(name, vars(module))} "
                f"Name the function that returns {wanted}."
            )
        yield module, getattr(module, name)
    # The user's file, and whatever that imports beside TensorFlow's thousands of files.
    note_inputs(*_module_files() - (libraries - {vars(module).get("__file__")}))


def _module_files() -> set[str]:
    files = (vars(m).get("__file__") for m in list(sys.modules.values()) if type(m) is ModuleType)
    return {str(file) for file in files if file}


def wrap_model(model: Any, optimizer: Any = None, origin: str = "the model") -> UserModel:
    if not _is_model(model):
        raise InputError(
            f"{origin} gives a {type(model).__name__}. Return a Keras model or a tf.Module."
        )
    keras = sys.modules.get("keras")
    if keras and isinstance(model, keras.Layer) and keras.backend.backend() != "tensorflow":
        raise InputError(f"{origin} does not run on TensorFlow. Set KERAS_BACKEND=tensorflow.")
    return UserModel(model, origin, optimizer or getattr(model, "optimizer", None))


@contextlib.contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Turns an error in the user's code into `InputError`, and sends its prints to stderr."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        file = Path(origin.rpartition(":")[0]).name
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}," for f in frames if Path(f.filename).name == file] or [""]
        cause = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())[:400]
        raise InputError(
            f"{origin}{lines[-1]} raised {type(error).__name__}: {cause.rstrip('.')}. "
            "Fix that code, or what it is given."
        ) from error


def _is_model(candidate: object) -> bool:
    import tensorflow as tf

    is_instance = not isinstance(candidate, type)
    return is_instance and (isinstance(candidate, tf.Module) or is_keras(candidate))


def _mode_parameter(parameters: Any) -> str | None:
    return next((name for name in ("training", "is_training") if name in parameters), None)


def _restart_layer_numbers() -> None:
    """Resets Keras's numbering, so that `dense_1` is the same layer in every run."""
    import tf_keras

    tf_keras.backend.reset_uids()
    if keras := sys.modules.get("keras"):
        keras.backend.clear_session(free_memory=False)


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    sys.modules[_MODULE_NAME] = module
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextlib.contextmanager
def _noting_variables(created: dict[int, Any]) -> Iterator[None]:
    """Records the variables in the order in which they are made.

    Keras lists a model's layers by depth, and not in the order in which they were applied.
    """
    import tensorflow as tf

    def note(make: Callable[..., Any], **arguments: Any) -> Any:
        variable = make(**arguments)
        return created.setdefault(id(variable), variable)

    with tf.variable_creator_scope(note):
        yield
