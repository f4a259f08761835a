"""A block: neighbouring units that become one function."""

import ast
import dataclasses
import functools
from typing import Any

from converters.rewrite.project import Project
from converters.rewrite.units import Unit, Use


@dataclasses.dataclass(eq=False)
class Block:
    project: Project
    units: list[Unit]
    hoisted: list[ast.stmt] = dataclasses.field(default_factory=list)
    """Plain statements that stood among the units, and now go before them."""

    @functools.cached_property
    def function(self) -> Any:
        """The builder in which it stands."""
        statement = self.units[0].statement
        return self.project.source(statement).function_of(statement)

    @functools.cached_property
    def writes(self) -> dict[str, list[Use]]:
        found: dict[str, list[Use]] = {}
        for use in (use for unit in self.units for use in unit.writes):
            found.setdefault(use.symbol, []).append(use)
        return found

    @functools.cached_property
    def incoming(self) -> list[Use]:
        """The reads of what the block has not certainly written before."""
        found, certain = [], set[str]()
        for unit in self.units:
            for use in unit.reads:
                own = (
                    w
                    for w in unit.writes
                    if w.symbol in (use.symbol, use.symbol.partition(".")[0])
                    and self._precedes(w, use, unit)
                )
                if (
                    use.symbol.partition(".")[0] not in certain
                    and use.symbol not in certain
                    and not any(own)
                ):
                    found.append(use)
            certain.update(symbol for node in unit.nodes for symbol in certain_writes(node))
            certain.update(use.symbol for use in unit.writes if unit.spell)
        return found

    def _precedes(self, write: Use, read: Use, unit: Unit) -> bool:
        """Returns whether a compound statement always makes the write before the read."""
        source = self.project.source(read.node)
        if not isinstance(getattr(write.node, "ctx", ast.Store()), ast.Store):
            return False
        inner = source.statement_of(read.node)
        while inner is not unit.statement and isinstance(inner, ast.stmt | ast.ExceptHandler):
            body: list[Any] = source.body_of(inner) if isinstance(inner, ast.stmt) else [inner]
            outer = source.parent(inner)
            heads = [
                getattr(outer, "target", None),
                *(i.optional_vars for i in getattr(outer, "items", ())),
            ]
            if any(
                write.symbol in certain_writes(earlier)
                for earlier in [*body[: body.index(inner)], *filter(None, heads)]
            ):
                return True
            inner = outer
        return False

    @functools.cached_property
    def uncertain(self) -> list[str]:
        """What it writes only in a branch or a loop."""
        certain = {s for unit in self.units for node in unit.nodes for s in certain_writes(node)}
        certain |= {use.symbol for unit in self.units if unit.spell for use in unit.writes}
        return [symbol for symbol in self.writes if symbol not in certain]

    @functools.cached_property
    def parameters(self) -> dict[str, list[Use]]:
        found: dict[str, list[Use]] = {}
        for use in (use for use in self.incoming if use.is_dynamic):
            found.setdefault(use.symbol, []).append(use)
        for symbol in self.uncertain:  # Where the branch is not taken, the earlier value goes on.
            first = self.writes[symbol][0]
            if (
                first.is_dynamic
                and symbol not in found
                and self.project.is_assigned_before(symbol, self.units[0].statement)
            ):
                found[symbol] = [first]
        return found

    @property
    def takes_tape(self) -> bool:
        return any(unit.gradients for unit in self.units)


def certain_writes(node: Any) -> set[str]:
    """Returns the symbols that a statement or a target binds, whichever way it goes."""
    if isinstance(node, ast.If):
        ways = (
            set().union(*map(certain_writes, body))
            for body in (node.body, node.orelse)
            if not (body and isinstance(body[-1], ast.Raise))
        )
        return functools.reduce(set.intersection, ways, next(ways, set()))
    if isinstance(node, ast.With):
        return set().union(
            *map(certain_writes, [*node.body, *(i.optional_vars for i in node.items)])
        )
    if isinstance(node, ast.Assign | ast.Tuple | ast.List):
        return set().union(*map(certain_writes, getattr(node, "targets", None) or node.elts))  # type: ignore[union-attr]
    if isinstance(node, ast.FunctionDef):
        return {node.name}
    is_target = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    return {ast.unparse(node)} if is_target else set()
