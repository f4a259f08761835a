"""Tells which library name an expression means, and removes the imports of those that are gone."""

import ast
import copy
import os
from typing import Any

from converters.implementations import legacy_runtime
from converters.rewrite import keras_names
from converters.rewrite.project import Project, bound_names, local_names
from converters.rewrite.source import Source
from lockstep_common.surveys import path_of

_GONE = ("tensorflow", "tf_slim", "horovod", "tensorflow_hub", "keras")
_MODULE_TYPES = ("module", "View", "TFModuleWrapper", "KerasLazyLoader")


class Imports:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.supply = legacy_runtime("names").supply_for(project.survey.is_python_2)
        self._aliases: dict[Source, dict[str, str]] = {}
        self._local: dict[ast.AST, set[str]] = {}
        self.module_aliases: set[ast.stmt] = set()
        """The statements, such as `slim = tf.contrib.slim`, that only name an old module."""

    def meaning(self, node: ast.AST) -> str:
        """Returns the dotted name that a path stands for in a library, or nothing."""
        root, dot, rest = path_of(node).partition(".")
        if not root:
            return ""
        source = self._project.source(node)
        function = source.function_of(node)
        while function is not source.tree:
            if root in local_names(function) and root not in self._imported_in(function):
                return ""
            function = source.function_of(function)
        meant = self.aliases(source).get(root)
        return self.canonical(meant + dot + rest) if meant else ""

    def in_tensorflow(self, node: ast.AST) -> str:
        """Returns the meaning after `tensorflow.`, or nothing for another library's name."""
        top, _, rest = self.meaning(node).partition(".")
        return rest if top == "tensorflow" else ""

    def canonical(self, name: str) -> str:
        found = ""
        for step in name.split("."):
            found = f"{found}.{step}".lstrip(".")
            found = self.supply.aliases.get(found, _SAME.get(found, found))
        return found

    def aliases(self, source: Source) -> dict[str, str]:
        if source not in self._aliases:
            found = self._aliases[source] = {}
            for node in sorted(
                (n for n in ast.walk(source.tree) if isinstance(n, ast.stmt)),
                key=lambda n: n.lineno,
            ):
                found |= self._bound_by(source, node)
        return self._aliases[source]

    def module_of(self, source: Source, node: ast.ImportFrom) -> Source | None:
        """Returns the author's own file that a statement imports from."""
        tail = (node.module or "").replace(".", os.sep)
        endings = tuple(os.sep + name for name in (f"{tail}.py", os.path.join(tail, "__init__.py")))
        found = [other for other in self._project.sources.values() if other.path.endswith(endings)]
        found.sort(key=lambda other: -len(os.path.commonpath([other.path, source.path])))
        return found[0] if found and tail else None

    def _bound_by(self, source: Source, node: ast.stmt) -> dict[str, str]:
        if isinstance(node, ast.Import):
            return {
                alias.asname or alias.name.partition(".")[0]: alias.name
                if alias.asname
                else alias.name.partition(".")[0]
                for alias in node.names
            }
        if isinstance(node, ast.ImportFrom):
            is_library = (node.module or "").partition(".")[0] in _GONE
            module = self.canonical(node.module or "")
            if node.names[0].name == "*" and keras_names.is_of_keras(module):
                names = keras_names.starred_names(self.supply, module, self._project)
                return {n: f"{module}.{n}" for n in names if n not in self._defined_in(source)}
            if not is_library and (other := self.module_of(source, node)):
                theirs = self.aliases(other)
                if node.names[0].name == "*":
                    return {n: v for n, v in theirs.items() if n not in self._defined_in(source)}
                return {a.asname or a.name: theirs[a.name] for a in node.names if a.name in theirs}
            return {
                a.asname or a.name: f"{node.module}.{a.name}" for a in node.names if not node.level
            }
        if (
            isinstance(node, ast.Assign)
            and len(node.targets) == 1
            and isinstance(node.targets[0], ast.Name)
        ):
            root, dot, rest = path_of(node.value).partition(".")
            meant = self.canonical(self._aliases[source].get(root, "?") + dot + rest)
            kinds = self._project.types_at(node.value)
            is_module = meant.rpartition(".")[2] in _MODULES or not kinds.isdisjoint(_MODULE_TYPES)
            if meant.startswith("tensorflow") and is_module:
                self.module_aliases.add(node)
                return {node.targets[0].id: meant}
        return {}

    def _imported_in(self, function: Any) -> set[str]:
        if function not in self._local:
            self._local[function] = self._find_imported_in(function)
        return self._local[function]

    def _find_imported_in(self, function: Any) -> set[str]:
        self.aliases(self._project.source(function))
        nodes = (
            n
            for n in ast.walk(function)
            if isinstance(n, ast.Import | ast.ImportFrom) or n in self.module_aliases
        )
        return {name for node in nodes for inner in ast.walk(node) for name in bound_names(inner)}

    def _defined_in(self, source: Source) -> set[str]:
        return {
            n
            for node in source.tree.body
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
            for n in bound_names(node)
        }

    def remove_old_ones(self, source: Source, is_gone: Any) -> None:
        """Takes out each import and alias of what `is_gone`, whose uses are all rewritten."""
        aliases = self.aliases(source)
        for node in ast.walk(source.tree):
            if node in self.module_aliases:
                (name,) = map(path_of, node.targets)  # type: ignore[attr-defined]
                source.instead_of(node, self._keras_imports(node, {name: aliases[name]}))
            elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                self._rewrite_starred(source, node, is_gone)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._rewrite_import(source, node, is_gone)

    def _rewrite_starred(self, source: Source, node: ast.ImportFrom, is_gone: Any) -> None:
        module = self.canonical(node.module or "")
        if keras_names.is_of_keras(module):
            source.instead_of(node, self._keras_imports(node, self._bound_by(source, node)))
        elif is_gone(node.module or ""):
            what = f"`from {node.module} import *` is not ported."
            source.instead_of(node, self._project.refusal(node, what) + "\n")

    def _rewrite_import(self, source: Source, node: Any, is_gone: Any) -> None:
        module, aliases = getattr(node, "module", None), self.aliases(source)
        meant = {a: aliases.get(a.asname or a.name, "") if module else a.name for a in node.names}
        kept = [
            a
            for a in node.names
            if not is_gone(self.canonical(meant[a]))
            and meant[a].partition(".")[0] not in self.supply.aliases
        ]
        if module == "__future__" and self._project.survey.is_python_2:
            kept = []
        if len(kept) < len(node.names):
            shorter = copy.copy(node)
            shorter.names = kept
            lines = (ast.unparse(shorter) + "\n") * bool(kept)
            source.instead_of(node, lines + self._keras_imports(node, self._bound_by(source, node)))

    def _keras_imports(self, node: ast.AST, bound: dict[str, str]) -> str:
        """Spells the imports that give these names what they had of Keras."""
        targets = {}
        for name, meant in ((name, self.canonical(own)) for name, own in bound.items()):
            if keras_names.is_of_keras(meant) and (
                found := keras_names.target_of(self.supply, meant)
            ):
                keras_names.note_use(self._project, node, meant, found)
                targets[name] = found
        return "".join(f"{line}\n" for line in keras_names.import_lines(targets))


_SAME = {
    "tf_slim": "tensorflow.contrib.slim",
    "tensorflow.python.ops.rnn_cell": "tensorflow.nn.rnn_cell",
    "tensorflow.python.ops.rnn_cell_impl": "tensorflow.nn.rnn_cell",
    "tensorflow.python.ops.rnn": "tensorflow.nn",
    "tensorflow.python.ops.nn": "tensorflow.nn",
    "tensorflow.python.ops.nn_ops": "tensorflow.nn",
    "tensorflow.python.platform.gfile": "tensorflow.gfile",
    "tensorflow.python.platform.app": "tensorflow.app",
    "tensorflow.python.platform.tf_logging": "tensorflow.logging",
    "tensorflow.python.util.compat": "tensorflow.compat",
    "tensorflow.contrib.slim.init_ops": "tensorflow",
    "tensorflow.python.util.nest": "tensorflow.nest",
    "tensorflow.contrib.framework.nest": "tensorflow.nest",
    "tensorflow.python.ops.gen_audio_ops": "tensorflow.contrib.framework.audio_ops",
    "tensorflow.contrib.signal": "tensorflow.signal",
    "tensorflow.python.framework.dtypes": "tensorflow",
    **{
        f"tensorflow.python.layers.{name}": "tensorflow.layers"
        for name in ("core", "base", "convolutional", "normalization", "pooling")
    },
    **{
        f"tensorflow.python.ops.{name}_ops": "tensorflow"
        for name in ("array", "math", "control_flow", "init", "clip", "state", "random")
    },
    "tensorflow.python.framework.ops": "tensorflow",
}
"""Private modules, whose names old code uses as it would the public ones."""
_MODULES = frozenset(
    [
        "slim",
        "layers",
        "flags",
        "app",
        "rnn",
        "rnn_cell",
        "nn",
        "contrib",
        "framework",
        "seq2seq",
        "legacy_seq2seq",
        "distributions",
        "train",
        "logging",
        "gfile",
        "losses",
        "metrics",
        "summary",
        "data",
        "image",
        "estimator",
        "learn",
        "crf",
        "nest",
        "v1",
        "keras",
        "backend",
        "initializers",
    ]
)
