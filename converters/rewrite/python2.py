"""Gives Python 2's operators, built-in functions and methods spellings that mean the same today."""

import ast
import functools
from typing import Any

from converters.rewrite.calls import method_name, operand
from converters.rewrite.imports import Imports
from converters.rewrite.names import Names
from converters.rewrite.project import Project, bound_names
from converters.rewrite.source import Source

_RENAMED = {
    "xrange": "range",
    "unicode": "str",
    "basestring": "str",
    "long": "int",
    "unichr": "chr",
    "raw_input": "input",
    "StandardError": "Exception",
    "reduce": "functools:reduce",
    "file": "open",
}
_LAZY = ("range", "map", "filter", "zip")
_CONSUMERS = (
    "list",
    "tuple",
    "set",
    "sorted",
    "sum",
    "any",
    "all",
    "min",
    "max",
    "dict",
    "enumerate",
    "join",
    "zip",
    "map",
    "filter",
    "iter",
    "apply_gradients",
    "extend",
)
_VIEWS = {
    f"{prefix}{name}": name
    for prefix in ("", "iter", "view")
    for name in ("keys", "values", "items")
}
_UNORDERED = {"dict", "set", "Set", "frozenset", "defaultdict", "Counter"}
_WHOLE = {"int", "bool", "Dimension", "int32", "int64", "uint8"}
_ORDERING = ("list", "tuple", "enumerate", "zip", "map", "max", "min", "iter")
_OLD_SET = ".python2.ordering:Set"
_SEMANTICS = ".python2.semantics"


class Python2:
    def __init__(self, project: Project, imports: Imports, names: Names, source: Source) -> None:
        self._project, self._imports, self._names, self._source = project, imports, names, source
        nodes: list[Any] = list(ast.walk(source.tree))
        self._own = {
            name for node in nodes for name in (*bound_names(node), getattr(node, "arg", ""))
        }
        self._future = {
            a.name for n in nodes if getattr(n, "module", "") == "__future__" for a in n.names
        }
        self._methods = {function.name for function in project.walk(ast.FunctionDef)}

    def rewrite(self) -> None:
        source = self._source
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Name) and node.id in _RENAMED and node.id not in self._own:
                source.replace(node, self._names.spelled(node, _RENAMED[node.id]))
            elif isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div):
                self._division(node)
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
                self._formatting(node)
            elif isinstance(node, ast.Call):
                (self._method if isinstance(node.func, ast.Attribute) else self._builtin)(node)
            elif isinstance(node, ast.Attribute) and node.attr == "has_key":
                if getattr(source.parent(node), "func", None) is not node:
                    source.wrap(node, lambda text: text.removesuffix("has_key") + "__contains__")
            elif isinstance(node, ast.Set | ast.SetComp) and self._sets_need_their_order:
                made = self._names.spelled(node, _OLD_SET)
                source.wrap(node, lambda text, made=made: f"{made}([{text[1:-1]}])")
            elif isinstance(node, ast.For | ast.comprehension):
                self._in_old_order(node.iter)
            elif isinstance(node, ast.ClassDef):
                for method in (n for n in node.body if getattr(n, "name", "") == "next"):
                    source.after(method, "\n__next__ = next\n")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._sibling_import(node)

    @functools.cached_property
    def _sets_need_their_order(self) -> bool:
        """Returns whether the project goes through a set, whose order its filling decides."""
        project = self._project
        calls = (call for call in project.walk(ast.Call) if _follows_the_order(call))
        walked = [given for call in calls for given in call.args]
        walked += [loop.iter for loop in project.walk(ast.For)]
        shortened = project.walk(ast.ListComp, ast.DictComp, ast.GeneratorExp)
        walked += [loop.iter for own in shortened for loop in own.generators]
        return any("Set" in project.types_at(node) for node in walked)

    def _old(self, node: ast.AST, name: str) -> str:
        return self._names.spelled(node, f"{_SEMANTICS}:{name}")

    def _types(self, node: Any) -> set[str]:
        is_constant = isinstance(node, ast.Constant)
        return {type(node.value).__name__} if is_constant else self._project.types_at(node)

    def _division(self, node: Any) -> None:
        source, is_in_place = self._source, isinstance(node, ast.AugAssign)
        left, right = (node.target, node.value) if is_in_place else (node.left, node.right)
        sides = [self._types(left), self._types(right)]
        has_fraction = any(own and all("float" in name for name in own) for own in sides)
        is_tensor = any("Tensor" in name or "Variable" in name for own in sides for name in own)
        if "division" in self._future or has_fraction or "float(" in ast.unparse(node):
            return
        if all(own and own <= _WHOLE for own in sides):
            source.replace(node, lambda: f"{self._operand(left)} // {self._operand(right)}")
        elif not is_tensor or is_in_place:
            divide = self._old(node, "divide")
            start = (lambda: f"{source.of(left)} = ") if is_in_place else str
            source.replace(
                node, lambda: f"{start()}{divide}({source.of(left)}, {source.of(right)})"
            )

    def _operand(self, node: ast.AST) -> str:
        is_product = (
            isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Mult | ast.Div)
            and self._source.parent(node).left is node
        )
        return self._source.of(node) if is_product else operand(self._source, node)()

    def _formatting(self, node: ast.BinOp) -> None:
        """`%s` gave a float twelve digits."""
        items = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
        if "%s" in str(getattr(node.left, "value", "")) and any(
            "float" in self._types(i) for i in items
        ):
            self._through(node.right, "shown")

    def _through(self, node: ast.AST, function: str) -> None:
        name = self._old(node, function)
        self._source.wrap(node, lambda text: f"{name}({text})")

    def _in_old_order(self, node: ast.AST) -> None:
        if self._types(node) & _UNORDERED - {"Set"}:
            self._through(node, "iterable")

    def _is_consumed(self, node: ast.AST) -> bool:
        """Returns whether it is only gone through once, so that it need not be a list."""
        parent = self._source.parent(node)
        if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple):
            return True
        is_argument = method_name(parent) in _CONSUMERS and node in parent.args
        return (
            is_argument or getattr(parent, "iter", None) is node or isinstance(parent, ast.Starred)
        )

    def _builtin(self, call: ast.Call) -> None:
        source, name = self._source, method_name(call)
        if name in self._own:
            return
        if name == "set" and self._sets_need_their_order:
            source.replace(call.func, self._names.spelled(call, _OLD_SET))
        if name == "print":
            self._drop_second_brackets(call)
        for given in call.args if _follows_the_order(call) else ():
            self._in_old_order(given)
        has_comparison = name == "sorted" and (
            call.args[1:] or any(k.arg == "cmp" for k in call.keywords)
        )
        if has_comparison or name in ("round", "cmp", "hash", "apply"):
            source.replace(call.func, self._old(call, f'BUILTINS["{name}"]'))
        elif name in _LAZY and not self._is_consumed(call):
            source.wrap(call, lambda text: f"list({text})")
        elif name == "reload" and isinstance(source.parent(call), ast.Expr):
            source.instead_of(source.parent(call), "")
        elif name == "unicode" and call.args[1:] and self._types(call.args[0]) == {"str"}:
            source.replace(call, lambda: source.of(call.args[0]))
        elif name == "str" or (name == "print" and "print_function" not in self._future):
            for given in (given for given in call.args if "float" in self._types(given)):
                self._through(given, "text")

    def _drop_second_brackets(self, call: ast.Call) -> None:
        """Python 2's `print(x)` has been given another pair."""
        given = call.args[0] if len(call.args) == 1 and not call.keywords else None
        is_doubled = given and (given.lineno, given.col_offset) == (
            call.lineno,
            call.col_offset + 7,
        )
        if given and is_doubled and given.end_lineno == call.end_lineno:
            self._source.replace(call, lambda: f"print({self._source.of(given)})")

    def _method(self, call: Any) -> None:
        source, name, owner = self._source, call.func.attr, call.func.value
        own, types = operand(source, owner), self._types(owner)
        if name == "setdefaultencoding" and isinstance(source.parent(call), ast.Expr):
            source.instead_of(source.parent(call), "")
            self._names.handled.add(call)
        elif self._imports.meaning(call.func) or name in self._methods - {"next"}:
            return
        elif name == "has_key":
            is_operand = isinstance(source.parent(call), ast.BinOp | ast.Compare | ast.Attribute)
            form = "({} in {})" if is_operand else "{} in {}"
            source.replace(call, lambda: form.format(operand(source, call.args[0])(), own()))
        elif (
            name == "next"
            and not call.args
            and (types <= {"generator"} or "next" not in self._methods)
        ):
            source.replace(call, lambda: f"next({source.of(owner)})")
        elif (name in _VIEWS and not call.args) or name == "most_common":
            plain, is_sorted = (
                _VIEWS.get(name, name),
                method_name(source.parent(call)) in ("sum", "len", "set")
                or (
                    method_name(source.parent(call)) == "sorted"
                    and not source.parent(call).keywords
                ),
            )
            if types & _UNORDERED and not is_sorted:
                in_order = self._old(call, "method")
                source.replace(call.func, lambda: f'{in_order}({source.of(owner)}, "{plain}")')
                return
            source.replace(call.func, lambda: f"{own()}.{plain}")
            if name == plain != "most_common" and not self._is_consumed(call):
                source.wrap(call, lambda text: f"list({text})")
        elif name in ("decode", "encode") and types and types <= {"str", "Bytes"}:
            is_from_a_file = "Bytes" not in types or name == "decode"
            if (
                is_from_a_file
                and "utf" in ast.unparse(call.args[0] if call.args else ast.Constant("utf")).lower()
            ):
                source.replace(call, own)  # Today's files give and take text.
        elif name == "format" and any("float" in self._types(given) for given in call.args):
            for given in (
                g for g in call.args if "float" in self._types(g) and "{}" in ast.unparse(owner)
            ):
                self._through(given, "shown")

    def _sibling_import(self, node: Any) -> None:
        """Python 2 looked for a module in the importer's own package first."""
        folder, known = self._source.path.rpartition("/")[0], self._project.sources
        bare = {file.rpartition("/")[0] for file in self._project.survey.outside_packages}
        is_package = f"{folder}/__init__.py" in known and folder not in bare
        is_package &= not self._project.is_script(self._source)
        if not is_package or "absolute_import" in self._future or vars(node).get("level"):
            return
        top = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        if f"{folder}/{top}.py" in known or f"{folder}/{top}/__init__.py" in known:
            is_from = isinstance(node, ast.ImportFrom)
            self._source.wrap(
                node,
                lambda text: text.replace("from ", "from .", 1) if is_from else f"from . {text}",
            )


def _follows_the_order(call: ast.Call) -> bool:
    """A sorting by key does so among ties."""
    return method_name(call) in _ORDERING or (method_name(call) == "sorted" and bool(call.keywords))
