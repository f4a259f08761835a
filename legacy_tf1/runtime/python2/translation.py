"""Gives a syntax tree the meaning that it had in Python 2."""

import ast
import copy

_RENAMED_METHODS = {"next": "__next__", "__nonzero__": "__bool__"}


def call(function: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), list(arguments), []), place)


class Python2Meaning(ast.NodeTransformer):
    """Routes `/` and `print` through `semantics`, and adapts classes."""

    def __init__(self, tree: ast.Module) -> None:
        imports = [node for node in tree.body if isinstance(node, ast.ImportFrom)]
        self._future = {a.name for n in imports if n.module == "__future__" for a in n.names}
        self._scope: ast.AST = tree

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not self._is_old_division(node.op):
            return node
        return call("_lockstep_divide", node, node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not self._is_old_division(node.op):
            return node
        # The target's parts are evaluated once, and kept under names of their own.
        read, written = copy.copy(node.target), copy.copy(node.target)
        read.ctx = ast.Load()
        for field in (field for field in ("value", "slice") if hasattr(read, field)):
            name = f"_lockstep_{field}"
            setattr(read, field, ast.NamedExpr(ast.Name(name, ast.Store()), getattr(read, field)))
            setattr(written, field, ast.Name(name, ast.Load()))
        quotient = call("_lockstep_divide", node, read, node.value, ast.Constant(True))
        return ast.copy_location(ast.Assign([written], quotient), node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "print" and "print_function" not in self._future:
            node.id = "_lockstep_print"
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in ("eval", "exec") and node.args:
            is_exact = "division" in self._future
            settings = (ast.Constant(node.func.id), ast.Constant(is_exact))
            node.args[0] = call("_lockstep_compile", node, node.args[0], *settings)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._scope = self._scope, node
        self.generic_visit(node)
        self._scope = outer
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
        comprehensions = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
        apart = (*comprehensions, ast.FunctionDef, ast.Lambda, ast.ClassDef)
        own = list(ast.iter_child_nodes(self._scope))
        for item in own:
            own += [] if isinstance(item, apart) else ast.iter_child_nodes(item)
        end = (node.end_lineno or 0, node.end_col_offset or 0)
        names = [n for n in own if isinstance(n, ast.Name) and n.id == target.id]
        later = [n for n in names if (getattr(n, "lineno", 0), getattr(n, "col_offset", 0)) >= end]
        first = min(later, key=lambda n: (n.lineno, n.col_offset), default=None)
        return node in own and first is not None and isinstance(first.ctx, ast.Load)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.generic_visit(node)
        methods = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
        lines = [
            f"{new} = {old}"
            for old, new in _RENAMED_METHODS.items()
            if {old, new} & methods == {old}
        ]
        if "__eq__" in methods and "__hash__" not in methods:
            lines.append("__hash__ = object.__hash__")
        for item in list(node.body):
            match item:
                case ast.Assign(targets=[ast.Name(id="__metaclass__")], value=metaclass):
                    node.keywords.append(ast.keyword("metaclass", metaclass))
        for added in ast.parse("\n".join(lines)).body:
            node.body.append(ast.increment_lineno(added, node.lineno - added.lineno))
        return node

    def _is_old_division(self, operator: ast.operator) -> bool:
        return isinstance(operator, ast.Div) and "division" not in self._future
