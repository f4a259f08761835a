"""Decides which of a call's fetches its step returns, and fits the author's statement to that."""

import ast
import re
from typing import Any

from converters.rewrite.links import Link
from converters.rewrite.sites import Site
from converters.rewrite.wiring import Wirer, Wiring
from lockstep_common.surveys import ONE_ELEMENT, Kind, path_of

_PLAIN_DATA = re.compile(rf"(u?int|float)\d*|bool_?|str_?|ndarray|list|tuple|{ONE_ELEMENT}")


class Results:
    """An op gives None, so it is left out wherever the statement shows that nobody looks at it."""

    def __init__(self, wirer: Wirer, site: Site, wirings: list[Wiring]) -> None:
        self.site, self._project, self._flow = site, wirer.project, wirer.flow
        source, fetches = self._project.source(site.call), site.fetches
        self._parent = source.parent(site.call)
        self.paths = list(dict.fromkeys(node for wiring in wirings for node in wiring.fetches))
        self.listings = {
            name: listing for wiring in wirings for name, listing in wiring.listings.items()
        }
        fetches = self.listings.get(fetches, fetches)
        is_whole = site.is_selective or site.is_handed_over
        is_list = isinstance(fetches, ast.List | ast.Tuple) and not any(
            is_whole or isinstance(e, ast.Starred) for e in fetches.elts
        )
        self._items = list(fetches.elts) if is_list else [fetches]
        self._held = {
            item: [
                self._project.value(w.run.fetched).parts[n][1] if is_list else w.run.fetched
                for w in wirings
            ]
            for n, item in enumerate(self._items)
        }
        self._targets = self._unpacked() if is_list else None
        self._index = self._chosen() if is_list else None
        if is_whole:
            self.kept = [fetches]
        elif isinstance(self._parent, ast.Expr) or (
            not is_list and self._is_op(fetches) and self._is_ignored()
        ):
            self.kept = []
        elif self._targets is not None:
            pairs = zip(self._items, self._targets, strict=True)
            self.kept = [
                item
                for item, target in pairs
                if not (self._is_op(item) and self._is_unread(target))
            ]
        elif self._index is not None:
            self.kept = [self._items[self._index]]
        else:
            self.kept = [fetches]
        left = [item for item in self._items if item not in self.kept and fetches not in self.kept]
        self.initializers = [item for item in left if self._is_initializer(item)]
        """What gives first values, which is done before the step."""
        self.done = [
            item
            for item in left
            if item not in self.initializers
            and (
                self._project.holds(item, Kind.INITIALIZER)
                or any(isinstance(n, ast.Call) for n in ast.walk(item))
            )
        ]
        """What is not returned, but has an effect where it is evaluated."""
        self.positions = (
            [self._items.index(item) for item in self.kept if item in self._items]
            if is_list and fetches not in self.kept
            else None
        )
        """Which of the old results the step returns. None stands for all."""
        self.paths = [
            node
            for node in self.paths
            if site.wanted or any(node in self._within(item) for item in (*self.kept, *self.done))
        ]
        self.returned: list[Link] = [
            w.fetches[node] for w in wirings for node in self.paths if node in w.fetches
        ]

    def python_values(self) -> dict[Any, str]:
        """Names the numbers and texts in the fetches, which may differ at each call."""
        project = self._project
        return {
            node: path_of(node).rpartition(".")[2]
            for node in self.paths
            if not project.values_at(node)
            and any(map(_PLAIN_DATA.fullmatch, project.types_at(node)))
        }

    def _within(self, item: Any) -> list[Any]:
        nodes = list(ast.walk(item))
        return nodes + [
            n
            for name, listing in self.listings.items()
            if name in nodes
            for n in self._within(listing)
        ]

    def _is_initializer(self, item: Any) -> bool:
        return all(map(self._flow.is_initializer, self._held.get(item, [0])))

    def _is_op(self, item: Any) -> bool:
        leaves = [leaf for number in self._held[item] for leaf in self._project.leaves(number)]
        return all(self._project.value(leaf).kind in (Kind.OP, Kind.INITIALIZER) for leaf in leaves)

    def _is_unread(self, target: Any) -> bool:
        function = self._project.source(target).function_of(target)
        reads = (
            n for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)
        )
        return isinstance(target, ast.Name) and (
            target.id == "_" or all(n.id != target.id for n in reads)
        )

    def _is_ignored(self) -> bool:
        return isinstance(self._parent, ast.Assign) and path_of(self._parent.targets[0]) == "_"

    def _unpacked(self) -> list[Any] | None:
        match self._parent:
            case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)]):
                is_plain = not any(isinstance(target, ast.Starred) for target in targets)
                return list(targets) if is_plain and len(targets) == len(self._items) else None
        return None

    def _chosen(self) -> int | None:
        match self._parent:
            case ast.Subscript(slice=ast.Constant(value=int(index))):
                return index
        return None

    def replace_call(self, text: Any) -> None:
        """Puts a step's call where the Session's stood."""
        source, parent = self._project.source(self.site.call), self._parent
        if self.site.loop:
            source.instead_of(self.site.loop, lambda: f"{text()}\n")
            return
        source.replace(parent if self._index is not None else self.site.call, text)
        if isinstance(parent, ast.Assign) and not self.kept:
            source.replace(parent, lambda: source.of(self.site.call))
        elif self._targets is not None and (
            len(self.kept) < len(self._items) or len(self.kept) == 1
        ):
            targets = [
                t for item, t in zip(self._items, self._targets, strict=True) if item in self.kept
            ]
            source.replace(
                parent,
                lambda: f"{', '.join(map(source.of, targets))} = {source.of(self.site.call)}",
            )
