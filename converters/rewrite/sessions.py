"""Takes Sessions and their settings out of a program, with the parameters that passed them on."""

import ast
import re
from typing import Any

from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import assignments_to
from converters.rewrite.imports import Imports
from converters.rewrite.names import Names
from converters.rewrite.project import Project, local_names, parameters
from converters.rewrite.source import Source
from lockstep_common.surveys import Kind, path_of

_CLASSES = (
    "BaseSession",
    "ConfigProto",
    "GPUOptions",
    "RunOptions",
    "RunMetadata",
    "GraphOptions",
    "OptimizerOptions",
)
_MAKERS = (
    "Session",
    "InteractiveSession",
    "get_default_session",
    "keras.backend.get_session",
    *_CLASSES[1:],
)
_WITHOUT_EFFECT = (
    "disable_v2_behavior",
    "disable_eager_execution",
    "disable_resource_variables",
    "enable_resource_variables",
    "enable_eager_execution",
    "contrib.eager.enable_eager_execution",
    "keras.backend.set_session",
)
_SUPERVISING = {"managed_session": "managed", "prepare_or_wait_for_session": "start"}
_OF_HOOKS = ("after_create_session", "end", "before_save", "after_save")
_FOR_GRAPHS = ("add_graph", "add_run_metadata", "add_meta_graph", "finalize", "export_meta_graph")
_GRAPHS = ("graph", "graph_def", "as_graph_def", "get_default_graph")


class Sessions:
    def __init__(self, project: Project, imports: Imports, names: Names) -> None:
        self._project, self._imports, self._names = project, imports, names
        self._symbols: set[str] = set()
        """The last names of the paths that hold a Session or its settings."""
        for node in project.walk(ast.Name, ast.Attribute):
            if project.is_a(node, *_CLASSES):
                self._symbols.add(_last_name(node))
        for usual in ("sess", "session"):  # Code that never ran may be the only one to say so.
            named = (n for n in project.walk(ast.Name, ast.Attribute) if _last_name(n) == usual)
            self._symbols.update([usual] * (not any(map(project.types_at, named))))
        for _ in range(2):
            for node in project.walk(ast.Assign, ast.With):
                pairs = (
                    [(i.context_expr, i.optional_vars) for i in node.items]
                    if isinstance(node, ast.With)
                    else [(node.value, t) for t in node.targets]
                )
                self._symbols.update(
                    _last_name(target) for value, target in pairs if target and self.is_gone(value)
                )
        self._symbols.discard("")
        paths = project.walk(ast.Name, ast.Attribute)
        self._monitors = {_last_name(n) for n in paths if project.is_a(n, "_MonitoredSession")}
        self._tested = {
            _last_name(n)
            for n in project.walk(ast.Name, ast.Attribute)
            if self.is_gone(n) and self._is_tested(n)
        }

    def is_gone(self, node: Any) -> bool:
        """Returns whether an expression gives a Session, or settings for one."""
        project = self._project
        if node is None or project.is_a(node, *_CLASSES):
            return node is not None
        if isinstance(node, ast.Call):
            is_default = method_name(node) in ("as_default", "__enter__") and self.is_gone(
                getattr(node.func, "value", None)
            )
            name = self._imports.meaning(node.func).removeprefix("tensorflow.")
            return is_default or name in _MAKERS or method_name(node) in _SUPERVISING
        if _last_name(node) not in self._symbols:
            return False
        is_unseen = not (project.types_at(node) - {"NoneType"}) and not project.values_at(node)
        is_config = (
            not _last_name(node).lstrip("_").lower().startswith(("sess", "tf_sess"))
            and isinstance(getattr(node, "ctx", None), ast.Load)
            and not self._is_assigned_one(node)
        )
        return is_unseen and not is_config

    def is_monitored(self, node: Any) -> bool:
        """Returns whether it gives a session with hooks, which becomes a `faithful.Monitor`."""
        is_unseen = not self._project.types_at(node) and _last_name(node) in self._monitors - {""}
        return is_unseen or self._project.is_a(node, "_MonitoredSession")

    def _is_assigned_one(self, node: Any) -> bool:
        """Returns whether the function gives this path a Session or its settings."""
        function = self._project.source(node).function_of(node)
        values = (statement.value for statement in assignments_to(function, path_of(node)))
        return any(isinstance(value, ast.Call) and self.is_gone(value) for value in values)

    def _is_tested(self, node: ast.AST) -> bool:
        parent = self._project.source(node).parent(node)
        return (
            isinstance(parent, ast.Compare | ast.UnaryOp) or getattr(parent, "test", None) is node
        )

    def remove(self) -> None:
        project = self._project
        dropped = self._drop_parameters()
        for source in project.sources.values():
            removed: set[ast.AST] = set()
            for node in ast.walk(source.tree):
                if (
                    not hasattr(node, "lineno")
                    or not removed.isdisjoint(source.ancestors(node))
                    or not self._names.handled.isdisjoint((node, *source.ancestors(node)))
                ):
                    continue
                if isinstance(node, ast.stmt) and self._rewrite_statement(source, node):
                    removed.add(node)
                    self._names.handled.add(node)
                elif method_name(node) in _SUPERVISING:
                    self._rewrite_supervising(source, node)
                elif isinstance(node, ast.Call) and not self.is_gone(node):
                    self._rewrite_call(source, node, dropped)
                elif isinstance(node, ast.expr) and isinstance(
                    getattr(node, "ctx", ast.Load()), ast.Load
                ):
                    self._rewrite_leftover(source, node)

    def _rewrite_statement(self, source: Source, node: ast.stmt) -> bool:
        """Returns whether nothing of the statement is left."""
        if isinstance(node, ast.With):
            self._rewrite_with(source, node)
            return False
        value = getattr(node, "value", None)
        if isinstance(node, ast.Assign):
            owners = [
                n
                for target in node.targets
                for n in ast.walk(target)
                if n is not target and isinstance(target, ast.Attribute)
            ]
            is_tested = any(_last_name(target) in self._tested for target in node.targets)
            is_gone = any(map(self.is_gone, owners)) or (self.is_gone(value) and not is_tested)
            if is_gone and self._calls_the_author(value):
                source.instead_of(node, lambda: source.alone(value) + "\n")
                return False
            if isinstance(value, ast.Tuple) and isinstance(node.targets[0], ast.Tuple):
                for target, item in zip(node.targets[0].elts, value.elts, strict=False):
                    is_needed = self._calls_the_author(item) or _last_name(target) in self._tested
                    if self.is_gone(item) and not is_needed:
                        self._drop(source, value, item)
                        self._drop(source, node.targets[0], target)
        elif isinstance(node, ast.Expr) and isinstance(value, ast.Call):
            owner, name = getattr(value.func, "value", None), method_name(value)
            is_library = owner is not None and not self._project.holds(owner, Kind.OBJECT)
            is_gone = (
                self.is_gone(value) and not self._calls_the_author(value)
            ) or self._imports.meaning(value.func).removeprefix("tensorflow.") in _WITHOUT_EFFECT
            is_gone |= (name in ("close", "__exit__") and self.is_gone(owner)) or (
                name in _FOR_GRAPHS and is_library
            )
            if name == "export_meta_graph" and not self._project.has_run(node):
                what = "The new program has no graph to export."
                source.instead_of(node, self._project.refusal(node, what) + "\n")
                return True
            if self._writes_the_graph(value) and (folder := argument(value, 1, "logdir")):
                self._names.handled.add(value.func)  # Later lines may count on its folder.
                return not self._names.respell(source, value, "tf.io.gfile.makedirs({})", folder)
            is_gone |= self._starts_no_threads(value)
        else:
            is_gone = isinstance(node, ast.Delete) and all(
                _last_name(t) in self._symbols for t in node.targets
            )
        if is_gone:
            source.instead_of(node, "")
        return is_gone

    def _rewrite_supervising(self, source: Source, call: Any) -> None:
        old = method_name(call)
        source.wrap(call.func, lambda text: text.removesuffix(old) + _SUPERVISING[old])
        for item in (*call.args, *call.keywords):
            if getattr(item, "arg", "") != "start_standard_services":
                self._drop(source, call, item)

    def _writes_the_graph(self, call: ast.Call) -> bool:
        """Returns whether it stores the bare graph, of which the new program has none."""
        name = self._imports.in_tensorflow(call.func)
        if name not in ("train.write_graph", "io.write_graph"):
            return False
        graph = argument(call, 0, "graph_or_graph_def")
        return (method_name(graph) or _last_name(graph)) in _GRAPHS and not isinstance(
            graph, ast.Name
        )

    def _starts_no_threads(self, call: ast.Call) -> bool:
        """Returns whether it starts the queue runners of a program that makes none itself."""
        if not self._imports.in_tensorflow(call.func).endswith("start_queue_runners"):
            return False
        return not any(method_name(own) == "QueueRunner" for own in self._project.walk(ast.Call))

    def _calls_the_author(self, node: Any) -> bool:
        is_method = method_name(node) in ("as_default", "__enter__")
        return isinstance(node, ast.Call) and not is_method and not self._imports.meaning(node.func)

    def _rewrite_with(self, source: Source, node: ast.With) -> None:
        gone = [item for item in node.items if self.is_gone(item.context_expr)]
        if not gone:
            return
        managed = [item for item in gone if method_name(item.context_expr) == "managed_session"]
        kept = [item for item in node.items if item not in gone or item in managed]
        self._names.handled.update(
            item.context_expr for item in gone if not self._calls_the_author(item.context_expr)
        )

        def unwrapped() -> str:
            lines = [
                source.alone(i.context_expr) + "\n"
                for i in gone
                if self._calls_the_author(i.context_expr) and i not in managed
            ]
            lines += [
                f"{source.of(i.optional_vars)} = True\n"
                for i in gone
                if _last_name(i.optional_vars) in self._tested
            ]
            body = source.laid_out(node.body)
            spelled = [
                source.of(i.context_expr)
                + (
                    f" as {source.of(i.optional_vars)}"
                    if i.optional_vars and i not in managed
                    else ""
                )
                for i in kept
            ]
            return "".join(lines) + (
                source.block(f"with {', '.join(spelled)}", body) if kept else body
            )

        source.instead_of(node, unwrapped)

    def _drop(self, source: Source, owner: Any, item: ast.AST) -> None:
        source.drop(owner, item)
        self._names.handled.add(item)

    def _drop_parameters(self) -> dict[str, list[tuple[Any, set[str]]]]:
        """Returns functions with the parameters they lost, by the name that calls them."""
        project, found = self._project, dict[str, list[tuple[Any, set[str]]]]()
        for function in project.walk(ast.FunctionDef):
            source = project.source(function)
            owner = source.parent(function)
            lost = {
                p
                for p in parameters(function)
                if p.arg in self._symbols - self._tested
                and self._is_always_gone(function, p.arg)
                and not self._is_passed_on(function)
            }
            for parameter in lost:
                source.drop(function, parameter)
            names = [function.name]
            if function.name == "__init__" and isinstance(owner, ast.ClassDef):
                names += self._classes_with(owner)
            for name in names:
                found.setdefault(name, []).append((function, {p.arg for p in lost}))
        return found

    def _is_passed_on(self, function: ast.FunctionDef) -> bool:
        """Returns whether something else calls it for the author, as a thread does."""
        project = self._project
        owner = project.source(function).parent(function)
        is_method = isinstance(owner, ast.ClassDef)
        if (
            is_method
            and function.name in _OF_HOOKS
            and re.search("Hook|Listener", ast.unparse(owner))
        ):
            return True
        mentions = (
            n
            for n in project.walk(ast.Attribute if is_method else ast.Name)
            if _last_name(n) == function.name
        )
        uncalled = (
            n
            for n in mentions
            if getattr(project.source(n).parent(n), "func", None) is not n
            and isinstance(n.ctx, ast.Load)
        )
        return any(
            project.types_at(n) <= {"function", "method"}
            and (
                is_method
                or function.name not in local_names(project.source(n).function_of(n))
                or project.types_at(n)
            )
            for n in uncalled
        )

    def _classes_with(self, owner: ast.ClassDef) -> list[str]:
        """Returns the class, and those that inherit its `__init__`."""
        heirs = (
            c
            for c in self._project.walk(ast.ClassDef)
            if owner.name in map(_last_name, c.bases) and c is not owner
        )
        plain = (c for c in heirs if "__init__" not in (getattr(n, "name", "") for n in c.body))
        return [owner.name, *(name for heir in plain for name in self._classes_with(heir))]

    def _is_always_gone(self, function: ast.FunctionDef, name: str) -> bool:
        reads = [
            n
            for n in ast.walk(function)
            if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Load)
        ]
        return all(map(self.is_gone, reads)) and bool(reads or name.lower().startswith("sess"))

    def _rewrite_call(
        self, source: Source, call: ast.Call, dropped: dict[str, list[tuple[Any, set[str]]]]
    ) -> None:
        project, name = self._project, method_name(call)
        owner, meant = getattr(call.func, "value", None), self._imports.in_tensorflow(call.func)
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if meant == "train.global_step":
            self._names.handled.update([call.func, argument(call, 0, "sess")])
            self._names.respell(source, call, "int({})", argument(call, 1, "global_step_tensor"))
            return
        if self._starts_no_threads(call):
            self._names.handled.add(call)
            source.replace(call, "[]")
            return
        if meant.endswith("Writer") and (graph := argument(call, 1, "graph", "graph_def")):
            self._drop(source, call, graph)
        seen = {
            project.functions[f]
            for f in project.callees.get(call, ())
            if project.survey.frames[f].is_direct
        }
        is_library = bool(meant) or (
            owner is not None and project.holds(owner, Kind.LIBRARY, Kind.VARIABLE)
        )
        candidates = (
            [
                pair
                for pairs in dropped.values()
                for pair in pairs
                if pair[0] in seen and pair[0].name in (name, "__init__", "__call__")
            ]
            if seen
            else []
            if is_library
            else dropped.get(name, [])
        )
        if re.search(r"(?i)saver", ast.unparse(call.func)) and not seen:
            candidates = []
        if (
            name == "load"
            and not candidates
            and (owner is not None)
            and (project.holds(owner, Kind.VARIABLE) or any(map(self.is_gone, given[1:])))
            and not self._imports.meaning(call.func)
        ):
            source.wrap(call.func, lambda text: text.removesuffix("load") + "assign")
        for item in given:
            keyword = getattr(source.parent(item), "arg", None)
            verdicts = [
                (keyword or _parameter_at(source, function, call, item)) in lost
                for function, lost in candidates
            ]
            is_certain = all(verdicts) and (bool(seen) or self._may_be_gone(item))
            if (any(verdicts) and (is_certain or self.is_gone(item))) or (
                not candidates
                and (self.is_gone(item) or self.is_monitored(item))
                and (is_library or name in ("save", "restore", "load"))
            ):
                self._drop(source, call, item)

    def _may_be_gone(self, item: ast.AST) -> bool:
        """A call may only share a name with the author's function, as `json.load` does."""
        text = ast.unparse(item)
        is_unknown = not self._project.types_at(item) - {"NoneType"}
        is_named_so = _last_name(item) in self._symbols or "sess" in text.lower()
        return text == "None" or (is_unknown and is_named_so)

    def _rewrite_leftover(self, source: Source, node: ast.expr) -> None:
        parent = source.parent(node)
        if (
            isinstance(node, ast.Attribute)
            and node.attr in ("graph", "graph_def")
            and (self.is_gone(node.value) or self.is_monitored(node.value))
        ):
            text = f"{self._project.faithful(node)}.store()"
        elif (
            not self.is_gone(node)
            or self._calls_the_author(node)
            or _last_name(node) in self._tested
        ):
            return
        elif isinstance(parent, ast.Attribute):
            node, text = (
                parent,
                self._project.refusal(node, f"This use of `{ast.unparse(parent)}` is not ported."),
            )
        else:
            text = "True" if self._tested else "None"
        source.replace(node, text)
        self._names.handled.add(node)


def _parameter_at(source: Source, function: Any, call: ast.Call, item: ast.AST) -> str:
    names = [parameter.arg for parameter in function.args.args]
    is_explicit = call.args and path_of(call.args[0]) == "self" and method_name(call) == "__init__"
    names = names[1:] if names[:1] in (["self"], ["cls"]) and not is_explicit else names
    return dict(zip(call.args, names, strict=False)).get(item, "")  # type: ignore[call-overload]


def _last_name(node: Any) -> str:
    return path_of(node).rpartition(".")[2]
