"""Gives a syntax tree the meaning that it had in Python 2."""

import ast
import linecache

from legacy_tf1.runtime.old_operators import Rewriter, call, own_nodes
from legacy_tf1.runtime.python2 import ordering, semantics
from legacy_tf1.runtime.python2.strings import raw_of

_RENAMED_METHODS = {"next": "__next__", "__nonzero__": "__bool__"}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_EXECUTED = "_lockstep_names"
"""In a function with an `exec`, the local names as that left them."""


def future_features(tree: ast.Module) -> set[str]:
    imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
    return {alias.name for node in imports if node.module == "__future__" for alias in node.names}


def _old(name: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    return call(f"python2.{name}", place, *arguments)


def _statements(text: str, place: ast.stmt) -> list[ast.stmt]:
    parsed = ast.parse(text)
    for node in ast.walk(parsed):
        ast.copy_location(node, place)
    return parsed.body


class Python2Meaning(Rewriter):
    """Routes strings, loops, comparisons and calls through `semantics`, and adapts classes."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        super().__init__(tree)
        self._future, self._file = future_features(tree), file
        self._scope: ast.AST = tree
        self._bound: set[str] | None = None
        """The local names of the function, if it has an `exec`."""

    def visit_foreign(self, node: ast.FunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | list[ast.stmt]:
        if isinstance(node.value, ast.Constant):
            return node  # It may be a docstring.
        is_exec = self._bound is not None and _is_bare("exec", node.value)
        self.generic_visit(node)
        if not is_exec:
            return node
        taken = (f"if {n!r} in {_EXECUTED}: {n} = {_EXECUTED}[{n!r}]" for n in self._bound or ())
        before = _statements(f"{_EXECUTED}.update(locals())", node)
        return [*before, node, *_statements("\n".join(taken), node)]

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        value = node.value
        is_unicode = node.kind == "u" or "unicode_literals" in self._future
        if isinstance(value, str) and not is_unicode and not value.isascii():
            lines = linecache.getlines(self._file)[node.lineno - 1 : node.end_lineno]
            typed = set("".join(lines))  # Any other character was written as an escape.
            value = b"".join(
                raw_of(c) if c in typed or c > "\xff" else bytes([ord(c)]) for c in value
            )
        return _old("Bytes", node, ast.Constant(value)) if isinstance(value, bytes) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        is_template = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        self.generic_visit(node)
        if is_template and isinstance(node.op, ast.Mod):
            node.right = _old("shown", node, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if all(isinstance(test, _ORDERINGS) for test in node.ops):
            node.left = _old("comparable", node.left, node.left)
            node.comparators = [_old("comparable", side, side) for side in node.comparators]
        elif len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            node.comparators = [_old("containing", node, node.comparators[0])]
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _old("iterable", node.iter, node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                target.value = _old("Deleting", target, target.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        constants = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        if len(constants) == len(node.keys):
            ordering.note_literal(tuple(constants))
        return self.generic_visit(node)

    def visit_Set(self, node: ast.Set) -> ast.AST:
        self.generic_visit(node)
        return _old("Set", node, ast.List(node.elts, ast.Load()))

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        self.generic_visit(node)
        return _old("Set", node, ast.ListComp(node.elt, node.generators))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr not in semantics.METHODS or not isinstance(node.ctx, ast.Load):
            return node
        return _old("method", node, node.value, ast.Constant(node.attr))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "print" and "print_function" not in self._future:
            return _old("print_statement", node).func
        if self._bound is None or node.id in self._bound or not isinstance(node.ctx, ast.Load):
            return node
        text = f"{_EXECUTED}[{node.id!r}] if {node.id!r} in {_EXECUTED} else {node.id}"
        return _statements(text, node)[0].value  # type: ignore[attr-defined, arg-type]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        is_bare, is_defaultdict = (
            len(node.args) == 1,
            ast.unparse(node.func).endswith("defaultdict"),
        )
        if name == "isinstance" and len(node.args) == 2:
            kinds = ast.walk(node.args[1])
            if any(isinstance(kind, ast.Name) and kind.id == "str" for kind in kinds):
                node.args[1] = ast.Tuple([node.args[1], ast.Name("bytes", ast.Load())], ast.Load())
        self.generic_visit(node)
        if name in ("eval", "exec") and node.args:
            settings = (ast.Constant(name), ast.Constant("division" in self._future))
            compiler = ast.Name("_lockstep_compile", ast.Load())
            node.args[0] = ast.Call(compiler, [node.args[0], *settings], [])
            if is_bare and self._bound is not None:
                names = _EXECUTED if name == "exec" else f"{{**{_EXECUTED}, **locals()}}"
                node.args += _statements(f"globals(), {names}", node)[0].value.elts  # type: ignore[attr-defined, arg-type]
        elif name == "unicode":
            node.func = _old("unicode", node).func
        elif name in ("str", "set", "list", "tuple", "enumerate"):
            node.func = _old("builtin", node, node.func)
        elif is_defaultdict and node.args and ast.unparse(node.args[0]) == "set":
            node.args[0] = _old("builtin", node, node.args[0])
        return _old("as_old_strings", node, node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, own = (self._scope, self._bound), own_nodes(node)
        self._scope, self._bound = node, None
        if has_exec := any(_is_bare("exec", inner) for inner in own):
            stored = (n.id for n in own if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            declared = {name for n in own if isinstance(n, ast.Global) for name in n.names}
            self._bound = {*stored, *(n.arg for n in own if isinstance(n, ast.arg))} - declared
        body, node.body = node.body, []
        bound, self._bound = self._bound, None
        self.generic_visit(node)  # Its defaults and decorators lie outside it.
        self._bound, node.body = bound, body
        holder = ast.Module(body, [])
        self.generic_visit(holder)
        node.body = [*_statements(f"{_EXECUTED} = {{}}", node), *body] if has_exec else body
        self._scope, self._bound = outer
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        """Lets the loop's variable outlive the list, where later code reads it."""
        self.generic_visit(node)
        target = node.generators[0].target
        if len(node.generators) == 1 and isinstance(target, ast.Name) and self._leaks(node, target):
            loop, item = node.generators[0], "_lockstep_item"
            keep = ast.NamedExpr(target, ast.Name(item, ast.Load()))
            loop.target, loop.ifs = (
                ast.Name(item, ast.Store()),
                [ast.List([keep], ast.Load()), *loop.ifs],
            )
        return node

    def _leaks(self, node: ast.ListComp, target: ast.Name) -> bool:
        """Returns whether the next mention of the variable in this function is a read."""
        own = own_nodes(self._scope)
        end = (node.end_lineno or 0, node.end_col_offset or 0)
        names = [n for n in own if isinstance(n, ast.Name) and n.id == target.id]
        later = [n for n in names if (getattr(n, "lineno", 0), getattr(n, "col_offset", 0)) >= end]
        first = min(later, key=lambda n: (n.lineno, n.col_offset), default=None)
        updated = (other.target for other in own if isinstance(other, ast.AugAssign))
        is_read = first is not None and (isinstance(first.ctx, ast.Load) or first in updated)
        return node in own and is_read

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        methods = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
        lines = [
            f"{new} = {old}"
            for old, new in _RENAMED_METHODS.items()
            if {old, new} & methods == {old}
        ]
        if "__cmp__" in methods:
            tests = (
                test
                for test in ("eq", "ne", "lt", "le", "gt", "ge")
                if f"__{test}__" not in methods
            )
            lines += [f"__{test}__ = _lockstep.python2.by_cmp({test!r})" for test in tests]
        if methods & {"__eq__", "__cmp__"} and "__hash__" not in methods:
            lines.append("__hash__ = object.__hash__")
        for item in list(node.body):
            match item:
                case ast.Assign(targets=[ast.Name(id="__metaclass__")], value=metaclass):
                    node.keywords.append(ast.keyword("metaclass", metaclass))
        node.body += _statements("\n".join(lines), node)
        return node


def _is_bare(function: str, node: ast.AST) -> bool:
    """Returns whether it is a call of this function without a namespace."""
    return isinstance(node, ast.Call) and ast.unparse(node.func) == function and len(node.args) == 1
