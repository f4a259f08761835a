"""Gives each use of a name that is gone, or that now means something else, today's spelling."""

import ast
import functools
import inspect
import pkgutil
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from converters.rewrite import keras_names, renames
from converters.rewrite.calls import argument, method_name, operand
from converters.rewrite.imports import Imports
from converters.rewrite.project import Project, bound_names
from converters.rewrite.source import Source
from lockstep_common.surveys import Kind, path_of

_TENSORS = (Kind.TENSOR, Kind.VARIABLE, Kind.INNER)
_ITERATING = ("make_one_shot_iterator", "make_initializable_iterator")
_SAME_TODAY = (
    "array",
    "asarray",
    "asanyarray",
    "save",
    "savez",
    "savez_compressed",
    "reshape",
    "sample",
    "import_module",
)
"""Functions that `run` wraps for rare arguments. The proof fails where a program needs that."""


class Names:
    def __init__(self, project: Project, imports: Imports) -> None:
        self._project, self._imports = project, imports
        self.handled: set[ast.AST] = set()
        """The paths for which another pass has written the new text."""
        stores = (node for node in project.walk(ast.Attribute) if isinstance(node.ctx, ast.Store))
        names = {imports.in_tensorflow(node) for node in stores}
        self._added_to_tensorflow = {n for n in names if _found(tf.compat.v1, n) is None}

    def rewrite(self, source: Source) -> None:
        for node in ast.walk(source.tree):
            is_whole = isinstance(node, ast.Name | ast.Attribute) and not isinstance(
                source.parent(node), ast.Attribute
            )
            is_alias = (
                isinstance(node, ast.expr)
                and source.statement_of(node) in self._imports.module_aliases
            )
            if is_whole and not is_alias and (meant := self._imports.meaning(node)):
                if self.handled.isdisjoint((node, *source.ancestors(node))):
                    self._rewrite_path(source, node, meant)
            elif isinstance(node, ast.Attribute | ast.Compare | ast.Call):
                self._rewrite_member(source, node)
            elif isinstance(node, ast.List) and _key_of(source, node).endswith(".preamble"):
                source.wrap(node, lambda text: f'"\\n".join({text})')  # For today's Matplotlib.
        self._imports.remove_old_ones(source, self._is_gone)

    def _is_gone(self, name: str) -> bool:
        supply, top = self._imports.supply, name.partition(".")[0]
        if top in ("tensorflow", "keras", "horovod", "tensorflow_hub"):
            return True
        is_moved = name in supply.names and name.rpartition(".")[2] not in _SAME_TODAY
        parents = [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]
        return is_moved or any(p in supply.modules and p != "urllib" for p in parents)

    def _rewrite_path(self, source: Source, node: Any, meant: str) -> None:
        parent = source.parent(node)
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        top, _, name = meant.partition(".")
        if keras_names.is_of_keras(meant):
            new = self._in_keras(source, node, meant, call)
        elif top == "tensorflow" and name.partition(".")[0] in self._added_to_tensorflow:
            new = self.spelled(node, f"tf.{name}")
        elif top != "tensorflow":
            new = self._in_other_library(node, meant)
        elif call and (special := _SPECIAL.get(name)) and special(self, source, call):
            return
        elif name == "Variable" and not call:
            is_type = (
                isinstance(parent, ast.Tuple)
                or method_name(parent) == "isinstance"
                or isinstance(parent, ast.Compare)
            )
            new = "tf.Variable" if is_type else "faithful.variable"
        else:
            new = self._in_tensorflow(source, node, name, call)
        if new is None:
            source.replace(
                call or node,
                self._project.refusal(
                    node, f"{meant.replace('tensorflow', 'tf', 1)} is not ported."
                ),
            )
        elif (spelled := self.spelled(node, new)) != path_of(node):
            source.replace(node, spelled)

    def spelled(self, node: ast.AST, new: str) -> str:
        """Spells a new name for the node's file, and has the file import its module."""
        if ":" in new:
            module, _, name = new.partition(":")
            if module == "builtins":
                return name
            if module.startswith("."):
                home = module.strip(".").replace(".", "_")
                self._project.supplied[home] = module
                return f"{self._project.faithful(node)}.{home}.{name}".rstrip(".")
            return f"{self._module(node, module)}.{name}".rstrip(".")
        top = new.partition(".")[0]
        if top == "faithful":
            self._project.faithful(node)
        elif top == "tf":
            self._project.imported(node, "import tensorflow as tf")
        return new

    def _module(self, node: ast.AST, module: str) -> str:
        source = self._project.source(node)
        for alias, meant in self._imports.aliases(source).items():
            if (
                meant == module
                and not self._is_gone(meant)
                and "." not in module
                and self._imports.canonical(meant) == module
            ):
                return alias
        package, _, name = module.rpartition(".")
        bound = {
            own
            for n in ast.walk(source.tree)
            if n not in self._imports.module_aliases
            and source.parent(n) not in self._imports.module_aliases
            and not isinstance(n, ast.Import | ast.ImportFrom)
            for own in (*bound_names(n), getattr(n, "arg", None))
        }
        if (
            package == "absl"
            and name not in bound
            and self._imports.aliases(source)
            .get(name, "tensorflow")
            .startswith(("tensorflow", "absl"))
        ):
            return self._project.imported(node, f"from absl import {name}")
        return self._project.imported(node, f"import {module}")

    def _in_keras(self, source: Source, node: ast.AST, meant: str, call: Any) -> str | None:
        """The path stays as it is if its first name's new import leads there."""
        supply, (root, dot, rest) = self._imports.supply, path_of(node).partition(".")
        if (target := keras_names.target_of(supply, meant)) is None:
            return None
        keras_names.note_use(self._project, node, meant, target)
        if changed := keras_names.changed_layer(target):
            is_plain = call and all(keyword.arg for keyword in call.keywords)
            target = target if is_plain and _adapt(source, call, *changed[:2]) else changed[2]
        first = self._imports.canonical(self._imports.aliases(source)[root])
        imported = keras_names.is_of_keras(first) and keras_names.target_of(supply, first)
        if f"{imported}{dot}{rest}" == target:
            return path_of(node)
        if target.startswith("ported."):
            return target.removeprefix("ported.")
        known = self._imports.aliases(source).get("keras")
        is_free = known in ("keras", "tensorflow.keras") or not re.search(
            r"(?<![\w.])keras\b *[=,)]", source.original
        )
        module = self._project.imported(node, "import tf_keras" + " as keras" * is_free)
        return target.replace("tf_keras", module, 1)

    def _in_other_library(self, node: ast.AST, meant: str) -> str | None:
        supply, steps = self._imports.supply, meant.split(".")
        if steps[0] == "horovod" and (moved := renames.HOROVOD.get(".".join(steps[2:3]))):
            return ".".join([moved, *steps[3:]])
        if steps[0] in ("horovod", "tensorflow_hub"):
            return None
        for end in range(len(steps), 0, -1):
            known, rest = ".".join(steps[:end]), "".join(f".{step}" for step in steps[end:])
            is_same = steps[end - 1] in _SAME_TODAY and not self._saves_a_list(node, known)
            if known in supply.names and not is_same:
                target = supply.names[known]
                return (target if ":" in target else f"{target}:") + rest.removeprefix(
                    "." * (":" not in target)
                )
            if known in supply.modules:
                for module in supply.modules[known].split():
                    if (
                        module.startswith(".")
                        or not rest
                        or hasattr(__import__(module, fromlist=["_"]), steps[end])
                    ):
                        return f"{module}:{rest[1:]}"
                return None
        root = self._imports.aliases(self._project.source(node))[path_of(node).partition(".")[0]]
        return (
            f"{steps[0]}:{'.'.join(steps[1:])}"
            if self._imports.canonical(root) != root
            else path_of(node)
        )

    def _saves_a_list(self, node: ast.AST, name: str) -> bool:
        """Old NumPy saved parts of unequal shapes as objects."""
        call = self._project.source(node).parent(node)
        if not name.startswith("numpy.save") or not isinstance(call, ast.Call):
            return False
        given = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        is_listed = any(isinstance(own, ast.List | ast.Tuple) for own in given)
        return is_listed or any(self._project.types_at(own) & {"list", "tuple"} for own in given)

    def _in_tensorflow(self, source: Source, node: ast.AST, name: str, call: Any) -> str | None:
        steps, supply = name.split("."), self._imports.supply
        if steps[0] == "flags":
            own = supply.names.get(".".join(["tensorflow", *steps[:2]]), "")
            if own.startswith(f"{self._project.flags_module}:"):
                return ".".join([own, *steps[2:]])
            module = "absl.flags" if steps[1:] else self._project.flags_module
            return f"{module}:{'.'.join(steps[1:])}"
        if steps[0] == "logging":
            return "absl.logging:" + {"WARN": "WARNING", "warn": "warning"}.get(
                steps[-1], ".".join(steps[1:])
            )
        if name in ("__version__", "VERSION", "version.VERSION"):
            return '"1.15.5"' if self._is_tested(source, node) else "tf.__version__"
        if name.endswith("Checkpoint") and self._project.survey.is_eager:
            return "tf.train.Checkpoint"
        if name in renames.CASTS:
            return (
                f"(lambda x: tf.cast(x, tf.{renames.CASTS[name]}))"
                if self.spelled(node, "tf")
                else None
            )
        for end in range(len(steps), 0, -1):
            known, rest = ".".join(steps[:end]), "".join(f".{step}" for step in steps[end:])
            if known in renames.MOVED:
                return renames.MOVED[known] + rest
            own = supply.names.get(
                f"tensorflow.{known}", supply.modules.get(f"tensorflow.{known}", "")
            )
            if own.startswith((".contrib", "tensorflow.python.eager")):
                return own + rest if ":" in own else f"{own}:{rest[1:]}"
            if known.startswith("contrib") and own.startswith("tensorflow.compat.v1:"):
                return self._in_tensorflow(source, node, own.partition(":")[2] + rest, call)
        if steps[0] == "python" and (public := _public_name(name)):
            return self._in_tensorflow(source, node, public, call)
        return self._native(source, name, call)

    def _is_tested(self, source: Source, node: ast.AST) -> bool:
        """A test of the version chooses code, and it is the code for 1.15 that was ported."""
        return not any(
            method_name(outer) in ("print", "info", "format") for outer in source.ancestors(node)
        )

    def _native(self, source: Source, name: str, call: Any) -> str | None:
        """Returns TF2's own name for it, and gives a call TF2's arguments."""
        old = _found(tf.compat.v1, name)
        if old is None or name.startswith(renames.OTHER_MEANING):
            return None
        if _found(tf, name) is old or (inspect.ismodule(old) and _found(tf, name)) or not name:
            return f"tf.{name}".rstrip(".")
        if (spelling := _names_in(tf).get(id(old))) and callable(old):
            return f"tf.{spelling}"
        new_name = renames.OTHER_SIGNATURES.get(name, f"tf.{name}")
        if (new := _found(tf, new_name[3:])) is None:
            owner, _, member = name.rpartition(".")
            is_member = owner and not inspect.ismodule(_found(tf.compat.v1, owner))
            return (
                (home := is_member and self._native(source, owner, None)) and f"{home}.{member}"
            ) or None
        if call is None or not inspect.isfunction(inspect.unwrap(old)):
            return new_name
        return new_name if _adapt(source, call, old, new) else None

    def _rewrite_member(self, source: Source, node: Any) -> None:
        """Follows the changes of tensors, weights and shapes themselves."""
        project = self._project
        if isinstance(node, ast.Compare):
            sides, test = [node.left, *node.comparators], node.ops[0]
            if (
                len(sides) == 2
                and isinstance(test, ast.Eq | ast.NotEq)
                and any(project.holds(s, Kind.TENSOR) for s in sides)
            ):
                word = "is" if isinstance(test, ast.Eq) else "is not"
                source.replace(
                    node,
                    lambda: f"{operand(source, sides[0])()} {word} {operand(source, sides[1])()}",
                )
        elif isinstance(node, ast.Call):
            owner = getattr(node.func, "value", node)
            if method_name(node) == "get_shape" and isinstance(node.func, ast.Attribute):
                if not project.types_at(node) - {"TensorShape"}:
                    source.replace(node, lambda: f"{operand(source, owner)()}.shape")
            elif method_name(node) == "map" and project.is_a(owner, "DatasetV2"):
                _modernise_map(source, node)
            elif method_name(node) in _ITERATING and not self._imports.meaning(node.func):
                self.respell(source, node, f"faithful.data.{method_name(node)[5:]}({{}})", owner)
        elif node.attr in ("output_types", "output_shapes") and project.is_a(
            node.value, "DatasetV2", "Iterator"
        ):
            self.respell(source, node, f"faithful.data.{node.attr}({{}})", node.value)
        elif node.attr == "value" and _is_dimension(project, node.value):
            source.replace(node, operand(source, node.value))
        elif node.attr == "name" and getattr(node.value, "attr", "") == "op":
            if not project.holds(node.value.value, Kind.TENSOR):
                source.replace(node, lambda: f"{faithful}.name_of({source.of(node.value.value)})")
                faithful = project.faithful(node)
        elif node.attr == "initializer" and project.holds(node.value, Kind.VARIABLE):
            source.replace(node, lambda: f"{faithful}.initializer([{source.of(node.value)}])")
            faithful = project.faithful(node)
        elif (
            node.attr == "op"
            and project.holds(node.value, *_TENSORS)
            and getattr(source.parent(node), "attr", "") != "name"
        ):
            source.replace(node, lambda: f"{tensorflow}.group({source.of(node.value)})")
            tensorflow = self.spelled(node, "tf")

    def respell(self, source: Source, call: ast.Call, form: str, *parts: ast.AST) -> bool:
        """Replaces a call by `form`, whose braces take the texts of `parts`."""
        for top in ("tf", "faithful"):
            if f"{top}." in form:
                self.spelled(call, top)
        source.replace(call, lambda: form.format(*map(source.of, parts)))
        return True


def _modernise_map(source: Source, call: ast.Call) -> None:
    """Takes the keywords of TensorFlow 1.3."""
    for keyword in call.keywords:
        if keyword.arg == "num_threads":
            source.wrap(keyword, lambda text: text.replace("num_threads", "num_parallel_calls", 1))
        elif keyword.arg == "output_buffer_size":
            source.drop(call, keyword)


def _key_of(source: Source, value: ast.AST) -> str:
    """Returns the literal key under which a value is put into a dict, if there is one."""
    match source.parent(value):
        case ast.Dict(keys=keys, values=values) if value in values:
            key = keys[values.index(value)]
        case ast.Assign(targets=[ast.Subscript(slice=key)]):
            pass
        case _:
            return ""
    return str(key.value) if isinstance(key, ast.Constant) else ""


def _is_dimension(project: Project, node: Any) -> bool:
    if types := project.types_at(node):
        return "Dimension" in types
    whole = node.value if isinstance(node, ast.Subscript) else None
    return method_name(whole) == "get_shape" or getattr(whole, "attr", "") == "shape"


@functools.cache
def _names_in(version: Any) -> dict[int, str]:
    """Returns the name that `tf` or `tf.compat.v1` has for each of its members, by identity."""
    found: dict[int, str] = {}
    for module in reversed(renames.TODAYS_MODULES):
        members = vars(_found(version, module)).items()
        found |= {id(own): f"{module}.{name}".lstrip(".") for name, own in members}
    return found


def _public_name(private: str) -> str:
    """Returns the name in `tf` of something that was taken from TensorFlow's inner modules."""
    try:
        found = pkgutil.resolve_name(f"tensorflow.{private}")
    except (AttributeError, ImportError):
        return ""
    return _names_in(tf.compat.v1).get(id(found), "") if callable(found) else ""


def _found(root: Any, name: str) -> Any:
    try:
        return functools.reduce(getattr, filter(None, name.split(".")), root)
    except (AttributeError, ImportError):
        return None


def _adapt(source: Source, call: ast.Call, old: Any, new: Any) -> bool:
    """Gives a call's arguments their new names and places. Returns whether all of them have one."""
    olds, news = inspect.signature(old).parameters, inspect.signature(new).parameters
    old_names, new_names = list(olds), list(news)

    def renamed(name: str) -> str | None:
        if name in news or any(p.kind is p.VAR_KEYWORD for p in news.values()):
            return name
        return next(
            (
                n
                for n in (renames.KEYWORDS.get(name), *new_names[: old_names[0] == name])
                if n in news
            ),
            None,
        )

    has_stars = any(isinstance(given, ast.Starred) for given in call.args)
    if has_stars or old_names[:1] == ["args"] or len(call.args) > len(old_names):
        return [renamed(name) for name in old_names[:2]] == new_names[:2]
    named = [
        *zip(old_names, call.args, strict=False),
        *((k.arg, k) for k in call.keywords if k.arg),
    ]
    if any(renamed(name) is None and name not in renames.WITHOUT_EFFECT for name, _ in named):
        return False
    is_in_order = True
    for place, (name, given) in enumerate(named):
        own = renamed(name)
        is_in_order &= not isinstance(given, ast.keyword) and new_names[place : place + 1] == [own]
        if own is None:
            source.drop(call, given)
        elif isinstance(given, ast.keyword) and own != name:
            source.wrap(given, lambda text, name=name, own=own: own + text[len(name) :])
        elif not isinstance(given, ast.keyword) and not is_in_order:
            source.drop(call, given)
            source.add(call, lambda own=own, given=given: f"{own}={source.of(given)}")
    given_names = {renamed(name) for name, _ in named}
    for name, parameter in olds.items():
        today = news.get(renamed(name) or "")
        is_plain = type(parameter.default) in (int, float, bool, str)
        if (
            today
            and today.name not in given_names
            and is_plain
            and today.default != parameter.default
        ):
            source.add(call, f"{today.name}={parameter.default!r}")
    return True


def _cast(dtype: str) -> Callable[[Names, Source, ast.Call], bool]:
    return lambda names, source, call: names.respell(
        source, call, f"tf.cast({{}}, tf.{dtype})", argument(call, 0, "x")
    )


def _input(kind: str) -> Callable[[Names, Source, ast.Call], bool]:
    def rewrite(names: Names, source: Source, call: ast.Call) -> bool:
        parts = [argument(call, 1, "shape"), argument(call, 0, "dtype"), argument(call, 2, "name")]
        parts = parts[: 3 if parts[2] and kind == "TensorSpec" else 2]
        form = ", ".join("{}" if part else "None" for part in parts)
        if kind != "TensorSpec" and parts[0]:
            form = form.replace("{}", "faithful.known_shape({})", 1)
        form = f"tf.{kind}({form})"
        if names._project.holds(call, Kind.INNER):  # It is an input of an Estimator's export.
            form = f"faithful.symbol_for({form})"
        elif call in names._project.inner_inputs:
            form = f"faithful.declared({form})"
        return names.respell(source, call, form, *filter(None, parts))

    return rewrite


def _method(name: str) -> Callable[[Names, Source, ast.Call], bool]:
    def rewrite(names: Names, source: Source, call: ast.Call) -> bool:
        target, value = argument(call, 0, "ref"), argument(call, 1, "value")
        form = "{}" if path_of(target) or isinstance(target, ast.Subscript | ast.Call) else "({})"
        return bool(target and value) and names.respell(
            source, call, f"{form}.{name}({{}})", target, value
        )

    return rewrite


def _dropout(names: Names, source: Source, call: ast.Call) -> bool:
    if kept := argument(call, 1, "keep_prob"):
        holder = source.parent(kept) if isinstance(source.parent(kept), ast.keyword) else kept
        if len(call.args) > 2:
            return False
        source.drop(call, holder)
        source.add(call, lambda: f"rate=1 - {operand(source, kept)()}")
    source.replace(call.func, names.spelled(call, "tf.nn.dropout"))
    return True


def _cross_entropy(name: str, stops: bool = False) -> Callable[[Names, Source, ast.Call], bool]:
    def rewrite(names: Names, source: Source, call: ast.Call) -> bool:
        for given, keyword in zip(
            call.args, ("logits", "labels"), strict=False
        ):  # As before TF 1.0.
            source.drop(call, given)
            source.add(call, lambda given=given, keyword=keyword: f"{keyword}={source.of(given)}")
        for own in (own for own in call.keywords if own.arg in ("dim", "targets")):
            source.wrap(own, lambda text, old=own.arg: renames.KEYWORDS[old] + text[len(old) :])
        if stops and (labels := argument(call, 1, "labels")):
            source.wrap(labels, lambda text: f"tf.stop_gradient({text})")
        source.replace(call.func, names.spelled(call, f"tf.nn.{name}"))
        return True

    return rewrite


def _plain_unless(
    name: str, needs_faithful: Callable[[Project, ast.Call], Any]
) -> Callable[[Names, Source, ast.Call], bool]:
    def rewrite(names: Names, source: Source, call: ast.Call) -> bool:
        if needs_faithful(names._project, call):
            return False
        source.replace(call.func, names.spelled(call, name))
        return True

    return rewrite


def _may_hide_nan(project: Project, call: ast.Call) -> bool:
    """TF1 took the first operand beside a NaN, which matters if the second can be NaN alone."""
    first, second = argument(call, 0, "x"), argument(call, 1, "y")
    if not (first and second):
        return True
    used = [
        {path_of(n) for n in ast.walk(side) if isinstance(n, ast.Name)} for side in (first, second)
    ]
    is_number = project.types_at(second) & {"int", "float"} or isinstance(second, ast.Constant)
    return not (
        is_number
        or (used[0] & used[1] and isinstance(first if path_of(second) else second, ast.BinOp))
    )


def _has_parts(project: Project, call: ast.Call) -> bool:
    is_list = project.types_at(argument(call, 0, "params") or call) & {"list", "tuple"}
    return (
        bool(is_list)
        or len(call.args) > 2
        or any(k.arg not in ("params", "ids", "name", "max_norm") for k in call.keywords)
    )


def _axis_first(name: str, order: str) -> Callable[[Names, Source, ast.Call], bool]:
    def rewrite(names: Names, source: Source, call: ast.Call) -> bool:
        """Takes the order of arguments from before TensorFlow 1.0."""
        first = call.args[0] if len(call.args) == order.count("{") else None
        is_number = first and (
            isinstance(first, ast.Constant) or names._project.types_at(first) == {"int"}
        )
        return bool(is_number) and names.respell(source, call, f"tf.{name}({order})", *call.args)

    return rewrite


def _run_main(names: Names, source: Source, call: ast.Call) -> bool:
    main, argv = argument(call, 0, "main"), argument(call, 1, "argv")
    code = "".join(own.original for own in names._project.sources.values())
    is_lenient = (
        names._project.flags_module.startswith(".") or "argparse" in code or "DEFINE_" not in code
    )
    form = (
        names.spelled(call, "absl.app:run")
        + ("({}" if main else "(main")
        + ", argv={}" * bool(argv)
    )
    form += ", flags_parser=faithful.known_flags)" if is_lenient else ")"
    return names.respell(source, call, form, *filter(None, (main, argv)))


def _group(names: Names, source: Source, call: ast.Call) -> bool:
    if not names._project.holds(call, Kind.INITIALIZER):
        return False
    source.replace(call.func, names.spelled(call, "faithful.in_turn"))
    return True


def _device(names: Names, source: Source, call: ast.Call) -> bool:
    """A function, or the name of a cluster's task, chooses no device in TF2."""
    given = argument(call, 0, "device_name_or_function")
    is_plain = names._project.types_at(given or call) <= {"str"} and not isinstance(given, ast.Call)
    code = "".join(own.original for own in names._project.sources.values())
    if is_plain and "job:" not in code:
        return False
    return names.respell(source, call, "faithful.device({})", given)


def _with_default(names: Names, source: Source, call: ast.Call) -> bool:
    """One whose default is computed is that value, unless a step is given another."""
    if call in names._project.inner_inputs:
        faithful = names._project.faithful(call)
        source.wrap(call, lambda text: f"{faithful}.declared({text})")
    if call not in names._project.computed_defaults:
        return False
    return names.respell(source, call, "tf.identity({})", argument(call, 0, "input"))


_SPECIAL: dict[str, Callable[[Names, Source, ast.Call], bool]] = {
    **{name: _cast(dtype) for name, dtype in renames.CASTS.items()},
    "placeholder": _input("TensorSpec"),
    "sparse_placeholder": _input("SparseTensorSpec"),
    "sparse.placeholder": _input("SparseTensorSpec"),
    "placeholder_with_default": _with_default,
    **{name: _method(name) for name in ("assign", "assign_add", "assign_sub")},
    "nn.dropout": _dropout,
    "nn.softmax_cross_entropy_with_logits": _cross_entropy(
        "softmax_cross_entropy_with_logits", True
    ),
    "nn.sigmoid_cross_entropy_with_logits": _cross_entropy("sigmoid_cross_entropy_with_logits"),
    "nn.sparse_softmax_cross_entropy_with_logits": _cross_entropy(
        "sparse_softmax_cross_entropy_with_logits"
    ),
    "maximum": _plain_unless("tf.maximum", _may_hide_nan),
    "minimum": _plain_unless("tf.minimum", _may_hide_nan),
    "nn.embedding_lookup": _plain_unless("tf.nn.embedding_lookup", _has_parts),
    "concat": _axis_first("concat", "{1}, {0}"),
    "split": _axis_first("split", "{2}, {1}, {0}"),
    "app.run": _run_main,
    "group": _group,
    "device": _device,
}
"""Rewrites of whole calls. Each returns whether it applies."""
