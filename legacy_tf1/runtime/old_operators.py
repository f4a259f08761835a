"""Routes a syntax tree's arithmetic, subscripts and a few calls through `hooks`."""

import ast
import copy
import re

OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "LShift": "lshift",
    "BitOr": "or_",
    "BitAnd": "and_",
}
"""The hook for each of `ast`'s operators. With `i` before it, it works in place."""
REMOVED_METHODS = {"tostring": "tobytes", "fromstring": "frombytes"}
"""Methods that types written in C have lost, and what stands for each."""

_NO_NUMBERS = (ast.List, ast.Tuple, ast.ListComp, ast.JoinedStr, ast.Dict, ast.Set)
_COMPILING = re.compile(r"jit|vectorize|numba|stencil")


def call(hook: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    function: ast.expr = ast.Name("_lockstep", ast.Load())
    for step in hook.split("."):
        function = ast.Attribute(function, step, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)


class Rewriter(ast.NodeTransformer):
    """Leaves alone functions whose bytecode another tool reads: Numba's, and Keras's Lambdas."""

    def __init__(self, tree: ast.Module) -> None:
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args)
        self._saved = [c.args[0] for c in calls if ast.unparse(c.func).endswith("Lambda")]
        self._saved_names = {node.id for node in self._saved if isinstance(node, ast.Name)}

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Lambda) and node in self._saved:
            return node
        if isinstance(node, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if node.name in self._saved_names or _COMPILING.search(decorators):
                return self.visit_foreign(node)
        return super().visit(node)

    def visit_foreign(self, node: ast.FunctionDef) -> ast.AST:
        return node


class OldOperators(Rewriter):
    def __init__(self, tree: ast.Module, rounds_division_down: bool) -> None:
        super().__init__(tree)
        self._hooks = OPERATORS | ({"Div": "div"} if rounds_division_down else {})
        self._rounds_division_down = rounds_division_down

    def visit_foreign(self, node: ast.FunctionDef) -> ast.AST:
        # Its meaning comes first.
        return self.generic_visit(node) if self._rounds_division_down else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        hook = self._hooks.get(type(node.op).__name__)
        if hook == "mod" and _is_text(node.left):
            return call("formatted", node, node.left, node.right)
        if hook is None or (hook != "div" and _is_plain(node.left, node.right)):
            return node
        return call(hook, node, node.left, node.right)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        hook = self._hooks.get(type(node.op).__name__)
        node.value = self.visit(node.value)  # type: ignore[assignment]
        read, written = copy.copy(node.target), copy.copy(node.target)
        # The target's parts are evaluated once, and kept under names of their own.
        for field in (field for field in ("value", "slice") if hasattr(read, field)):
            part = self.visit(getattr(read, field))
            setattr(node.target, field, part)
            kept, again = part, part
            if not isinstance(part, ast.Name | ast.Constant):
                kept = ast.NamedExpr(ast.Name(f"_lockstep_{field}", ast.Store()), part)  # type: ignore[arg-type]
                again = ast.Name(f"_lockstep_{field}", ast.Load())
            setattr(read, field, kept)
            setattr(written, field, again)
        if hook is None or (hook != "div" and _is_plain(node.value)):
            return node
        read.ctx = ast.Load()
        if isinstance(read, ast.Subscript) and isinstance(written, ast.Subscript):
            written.value = call("assigning", node, written.value)
            result = call(f"i{hook}", node, call("item", node, read.value, read.slice), node.value)
        else:
            result = call(f"i{hook}", node, read, node.value)
        return ast.copy_location(ast.Assign([written], result), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store) and not _is_text(node.slice):
            node.value = call("assigning", node, node.value)
        may_be_a_list = not isinstance(
            node.slice, ast.Constant | ast.Slice | ast.Tuple | ast.UnaryOp
        )
        if isinstance(node.ctx, ast.Load) and may_be_a_list:
            return call("item", node, node.value, node.slice)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr not in (*REMOVED_METHODS, "resize") or not isinstance(node.ctx, ast.Load):
            return node
        return call("method", node, node.value, ast.Constant(node.attr))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            return node
        match node:
            case ast.Call(func=ast.Name(id="float" | "int"), args=[value]):
                node.args = [call("number", value, value)]
            case ast.Call(func=ast.Name(id="sum")) | ast.Call(func=ast.Name(id="type"), args=[_]):
                node.func = call("builtin", node, node.func)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Until Python 3.7, a `StopIteration` ended the generator in which it arose."""
        self.generic_visit(node)
        if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes(node)):
            start = int(ast.get_docstring(node) is not None)
            stop = ast.ExceptHandler(
                ast.Name("StopIteration", ast.Load()), None, [ast.Return(None)]
            )
            node.body[start:] = [
                ast.copy_location(ast.Try(node.body[start:], [stop], [], []), node)
            ]
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # Its annotation may be read as text.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)  # type: ignore[assignment]
        return node

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node


def own_nodes(scope: ast.AST) -> list[ast.AST]:
    """Returns the nodes of a module or a function, without those of scopes inside it."""
    comprehensions = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
    apart = (*comprehensions, ast.FunctionDef, ast.Lambda, ast.ClassDef)
    own = list(ast.iter_child_nodes(scope))
    for node in own:
        if not isinstance(node, apart):
            own += ast.iter_child_nodes(node)
    return own


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)


def _is_plain(*operands: ast.expr) -> bool:
    """Returns whether NumPy's scalars cannot matter for an operation on these."""
    are_constants = len(operands) > 1 and all(isinstance(node, ast.Constant) for node in operands)
    return are_constants or any(isinstance(n, _NO_NUMBERS) or _is_text(n) for n in operands)
