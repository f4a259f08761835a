"""Works out, for one call of a Session, which blocks its step calls and with which values."""

import ast
import builtins
import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

from converters.rewrite.blocks import Block
from converters.rewrite.flow import assignments_to
from converters.rewrite.links import (
    Fixed,
    Gathered,
    Input,
    Instance,
    Link,
    Output,
    flattened,
    instances_in,
)
from converters.rewrite.sites import Site
from converters.rewrite.units import Unit, Units, Use
from lockstep_common import op_kinds
from lockstep_common.surveys import PLAIN, Kind, Run, changed_paths, path_of


class Conflict(Exception):
    """A unit cannot be part of a step as a whole."""

    def __init__(self, unit: Unit | None, node: Any, what: str, source: Unit | None = None) -> None:
        """`source` is a unit that is only there because `unit` reads something of its."""
        super().__init__(what)
        self.unit, self.node, self.what, self.source = unit, node, what, source


class Unreachable(Exception):
    """A value was made inside a function that stays whole, and is needed outside it."""

    def __init__(self, value: int, node: Any) -> None:
        super().__init__(value)
        self.value, self.node = value, node


@dataclasses.dataclass
class Wiring:
    site: Site
    run: Run
    calls: dict[Instance, dict[str, Link]]
    """In the order in which the step makes them."""
    fetches: dict[Any, Link]
    """For each path in the fetches."""
    listings: dict[Any, Any]
    """For a name in the fetches that only lists others, its expression."""
    inputs: dict[int, bool]
    """Whether each declared value that the step uses is fed at this call."""


class Wirer:
    def __init__(self, units: Units) -> None:
        self.units, self.flow, self.project = units, units.flow, units.project
        self.unit_at: dict[Any, Unit] = {}
        for unit in sorted(units.all(), key=lambda unit: unit.spell is not None):
            self.unit_at.update(
                dict.fromkeys((n for node in unit.nodes for n in ast.walk(node)), unit)
            )
        self.ops: dict[tuple[int, Unit], list[int]] = collections.defaultdict(list)
        self._makers: dict[int, tuple[int, Unit]] = {}
        self._op_times: dict[int, int] = {}
        self.first_time: dict[tuple[int, Unit], int] = {}
        self.bindings: dict[int, list[tuple[int, int, str]]] = collections.defaultdict(list)
        """For each value, when a builder's frame had it under a symbol."""
        for time, event in enumerate(self.project.survey.events):
            frame, node = self.anchor(time)
            if node in self.unit_at:
                unit = self.unit_at[node]
                self.first_time.setdefault((frame, unit), time)
                for op in event.ops:
                    self._op_times[op] = time
                    self._makers[op] = frame, self._maker_of(op, unit)
                    self.ops[self._makers[op]].append(op)
            if frame == event.frame and path_of(node) and event.value:
                self.bindings[event.value].append((time, frame, path_of(node)))
        self._holders = collections.defaultdict(list)
        for number in self.bindings:
            for suffix, part in self.parts_of(number):
                self._holders[part].append((number, suffix))
        self._needed: dict[int, set[int]] = {}
        self.blocks: dict[Unit, Block] = {}

    def _maker_of(self, op: int, unit: Unit) -> Unit:
        """A metric's call makes all its ops, but its update and value are units of their own."""
        siblings = (
            [
                u
                for u in self.units.all()
                if u.statement is unit.statement and u.spell and not u.replaces
            ]
            if unit.spell and not unit.replaces
            else []
        )
        if len(siblings) < 2 or not self.units.is_metric(unit.statement):
            return unit
        ends = {
            u: {
                self.project.value(n).op
                for use in u.writes
                for n in self.project.values_at(use.node)
            }
            for u in siblings[1:]
        }
        updating = next((u for u in siblings[1:] if u.reads[0].is_dynamic), unit)
        return (
            updating
            if self.flow.has_effect(op)
            else next(
                (u for u in ends if op in ends[u]),
                unit if self.flow.is_from_inputs(op) else siblings[-1],
            )
        )

    def anchor(self, time: int) -> tuple[int, Any]:
        """Returns the builder's frame and the expression in it during which an event happened."""
        project = self.project
        frame, node = project.survey.events[time].frame, project.nodes[time]
        while frame and project.functions[frame] not in self.units.builders:
            frame, node = project.survey.frames[frame].parent, project.call_of(frame)
        return frame, node

    def parts_of(self, number: int, suffix: str = "", depth: int = 0) -> Iterator[tuple[str, int]]:
        """Yields what a container or a computed object holds, with the text that leads to it."""
        value = self.project.value(number)
        steps = [(f"[{key!r}]", part) for key, part in value.parts if key is not None]
        if value.fields and not any(map(self.flow.is_given, self.project.leaves(number))):
            steps = [(f".{value.fields[place]}", part) for place, part in value.parts]
        if value.kind is Kind.OBJECT and number in self.flow.tainted:
            steps = [
                (f".{n}", part)
                for n, part in self.project.survey.attributes.get(number, {}).items()
            ]
        for step, part in steps if depth < 4 else ():
            if part:
                yield suffix + step, part
                yield from self.parts_of(part, suffix + step, depth + 1)

    def has_effect(self, unit: Unit, reading: bool = True) -> bool:
        """With `reading`, taking a batch from a pipeline counts too."""
        ops = [op for (_, own), made in self.ops.items() if own is unit for op in made]
        updates = (
            self.project.value(leaf).op
            for use in unit.writes
            for n in self.project.values_at(use.node)
            for leaf in self.project.leaves(n)
        )
        if any(self.flow.ops[op].is_update for op in updates if op in self.flow.ops):
            return True
        effects = [op for op in ops if self._is_own_effect(op)]
        return any(
            reading or self.flow.ops[op].type not in op_kinds.READERS | op_kinds.PYTHON_CALLS
            for op in effects
        )

    def has_gradients(self, unit: Unit) -> bool:
        ops = (op for (_, own), made in self.ops.items() if own is unit for op in made)
        return any("_grad/" in self.flow.ops[op].name for op in ops)

    def has_summaries(self, instance: Instance) -> bool:
        ops = (
            op for unit in instance.block.units for op in self.ops.get((instance.frame, unit), ())
        )
        return any("Summary" in self.flow.ops[op].type for op in ops)

    def _is_own_effect(self, op: int) -> bool:
        return self.flow.has_effect(op) and op not in self.flow.deferred_updates

    def wire(self, site: Site, run: Run) -> Wiring:
        self._run, self._fed = run, set(self.flow.fed_in(run))
        self._listings: dict[Any, Any] = {}
        if id(run) not in self._needed:
            self._needed[id(run)] = self.flow.needed_ops(run)
        needed = self._needed[id(run)]
        makers = {
            self._makers[op]
            for op in needed
            if op in self._makers and self.flow.belongs_to_a_step(op)
        }
        if site.wanted:
            offers = site.offers[id(run)].items()
            fetches = {node: self._fetch(node, path_of(node), *own) for node, own in offers}
        else:
            paths = self.fetched_paths(site.fetches)
            fetches = {n: self._fetch(n, symbol, run.frame, self._held(n)) for n, symbol in paths}
        pending = [
            Instance(frame, self.blocks[unit])
            for frame, unit in sorted(makers, key=self.first_time.__getitem__)
        ]
        pending += instances_in(fetches.values())
        askers: dict[Instance, Use] = {}
        calls: dict[Instance, dict[str, Link]] = {}
        for instance in pending:
            if instance not in calls:
                calls[instance] = {
                    s: self._parameter(instance, s) for s in instance.block.parameters
                }
                for symbol, link in calls[instance].items():
                    for source in instances_in([link]):
                        askers.setdefault(source, instance.block.parameters[symbol][0])
                        pending.append(source)
        for instance in () if site.is_selective else calls:
            self._check(instance, needed, makers, askers.get(instance))
        links = [*fetches.values(), *(link for given in calls.values() for link in given.values())]
        roots = [
            *map(self.root_of, self.flow.fed_in(run)),
            *(link.root for link in flattened(links) if isinstance(link, Input)),
        ]
        inputs = {root: not self._fed.isdisjoint(self.project.leaves(root)) for root in roots}
        return Wiring(
            site,
            run,
            {i: calls[i] for i in sorted(calls, key=self.time_of)},
            fetches,
            self._listings,
            inputs,
        )

    def time_of(self, instance: Instance) -> tuple[int, int]:
        """One that never ran comes after the latest event above it in its builder."""
        line = instance.block.units[0].statement.lineno
        own = [
            self.first_time[key]
            for unit in instance.block.units
            if (key := (instance.frame, unit)) in self.first_time
        ]
        earlier = [
            t
            for t in self.project.times_of[instance.frame]
            if getattr(self.project.nodes[t], "lineno", line) < line
        ]
        return min(own) if own else max(earlier, default=0), line

    def _check(
        self, instance: Instance, needed: set[int], makers: set[Any], asker: Use | None
    ) -> None:
        fed_ops = {op for leaf in self._fed for op in self.flow.ops_of(leaf)}
        given = (leaf for key in self._run.fed for leaf in self.project.leaves(key))
        given_ops = {op for leaf in given for op in self.flow.ops_of(leaf)}
        start = self._turn_start(instance)
        is_wanted = any((instance.frame, unit) in makers for unit in instance.block.units)
        for unit in instance.block.units:
            for op in self.ops.get((instance.frame, unit), ()):
                if not start <= self._op_times[op] < self._run.time:
                    continue
                noted, what = self.flow.ops[op], ""
                if self._is_own_effect(op) and op not in needed:
                    what = f"also makes `{noted.name}`, which the old call did not run"
                elif op in fed_ops and any(
                    op in self.flow.ops[other].inputs
                    for other in self.ops[instance.frame, unit]
                    if other in needed
                ):
                    what = f"both makes and uses `{noted.name}`, which the old call fed"
                elif lacking := [
                    self.flow.ops[s].name
                    for s in noted.inputs
                    if self.flow.ops[s].type == "Placeholder"
                    and s not in given_ops
                    and s not in self.ops[instance.frame, unit]
                ]:
                    what = f"needs `{lacking[0]}`, which the old call did not feed"
                if what:
                    blamed = (
                        unit if is_wanted or asker is None else self.unit_at.get(asker.node, unit)
                    )
                    raise Conflict(blamed, blamed.statement, what, unit)

    def _turn_start(self, instance: Instance) -> int:
        """Returns when the latest turn of a loop that builds began. Outside a loop, that is 0."""
        if not self.is_in_a_loop(instance.block):
            return 0
        events, first = self.project.survey.events, self.time_of(instance)[0]
        frame, node = self.anchor(first)
        again = self.project.events.get(
            node if frame == events[first].frame else self.project.nodes[first], ()
        )
        return max((time for time in again if time < self._run.time), default=0)

    def fetched_paths(self, node: Any) -> Iterator[tuple[Any, str]]:
        """Yields the paths in fetches, and in the expression of a name that only lists them."""
        source = self.project.source(node)
        hidden = {
            n.id
            for c in ast.walk(node)
            if isinstance(c, ast.comprehension)
            for n in ast.walk(c.target)
            if isinstance(n, ast.Name)
        }
        for inner in ast.walk(node):
            if (
                not isinstance(inner, ast.Name)
                or inner.id in hidden
                or self._chooses_an_object(inner)
                or (self.units.imports.meaning(inner) and not self.project.values_at(inner))
            ):
                continue
            chain = [inner]
            while chain[-1] is not node and self._leads_further(chain[-1]):
                chain.append(source.parent(chain[-1]))
            graphs = [
                link
                for link in chain
                if self.project.value(self._held(link)).kind
                not in (Kind.OBJECT, Kind.MODULE, Kind.INNER)
                or self.flow.is_dynamic(self._held(link))
            ]
            if any(isinstance(link, ast.Subscript) for link in chain):
                graphs = chain[-1:]
            if listed := self.listing_behind(chain[-1]):
                self._listings[chain[-1]] = listed
                yield from self.fetched_paths(listed)
            elif graphs or not hasattr(builtins, inner.id):
                is_a_part = self.flow.is_dynamic(self._held(graphs[0])) if graphs else True
                chosen = chain[-1] if is_a_part else graphs[0]
                yield chosen, path_of(chosen)

    def _chooses_an_object(self, node: ast.AST) -> bool:
        """Returns whether it is as `i` in `nets[i].loss`."""
        outer = (
            n for n in self.project.source(node).ancestors(node) if isinstance(n, ast.Subscript)
        )
        return any(
            node in ast.walk(item.slice)
            and self.project.holds(item, Kind.OBJECT)
            and not self.flow.is_dynamic_at(item.value)
            for item in outer
        )

    def _leads_further(self, node: Any) -> bool:
        """Returns whether a fetch needs only an attribute, or one item, of what a path holds."""
        parent, held = self.project.source(node).parent(node), self._held(node)
        if not self.flow.is_dynamic(held):
            is_one_of_many = getattr(parent, "value", None) is node and self.project.holds(
                parent, Kind.OBJECT
            )
            return isinstance(parent, ast.Attribute) or is_one_of_many
        if self._producers(held, self._run.time, None):  # The step has the whole of it.
            return False
        is_item = isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Constant)
        parts = [part for _, part in self.project.value(held).parts if part]
        is_container = self.project.value(held).kind is Kind.CONTAINER
        return (
            (is_item or isinstance(parent, ast.Attribute))
            and is_container
            and self._held(parent) in parts
        )

    def listing_behind(self, node: Any) -> Any:
        only = self.units.sites.only_value(node)
        is_listing = (
            isinstance(only, ast.List | ast.Tuple | ast.Dict | ast.BinOp | ast.ListComp)
            and only not in self.unit_at
        )
        return only if is_listing and self._held(node) else None

    def _held(self, node: Any) -> int:
        """Returns what a path of the fetches held at this call."""
        events, run = self.project.survey.events, self._run
        if node is self.units.sites.all[self.project.node_at(run.frame, run.span)].fetches:
            return run.fetched
        times = [t for t in self.project.events.get(node, ()) if t < run.time]
        wanted = set(self.project.leaves(run.fetched))
        fitting = [
            t
            for t in times
            if events[t].value and set(self.project.leaves(events[t].value)) <= wanted
        ]
        own = fitting or [t for t in times if events[t].frame == run.frame] or times
        if own:
            return events[own[-1]].value
        if not path_of(node):
            return self.units.sites.value_of(node, run.frame)
        return self.flow.lookup(run.frame, path_of(node), run.time)

    def _fetch(self, node: Any, symbol: str, frame: int, value: int) -> Link:
        owner = (
            self.flow.lookup(frame, symbol.rpartition(".")[0], self._run.time)
            if "." in symbol
            else PLAIN
        )
        if not self.flow.is_dynamic(value) or self.project.has_class(owner, "Supervisor"):
            return self._fixed(value, frame, symbol)
        return self._link(value, symbol, self._run.time, node)

    def _fixed(self, value: int, frame: int, symbol: str) -> Link:
        is_local = "." not in symbol
        found = [
            b
            for b in self.bindings.get(value, ())
            if self.project.survey.events[b[0]].is_write and self.is_lasting(*b)
        ]
        if is_local and found:
            return Fixed(*max(found, key=lambda b: "." in b[2])[1:])
        return Fixed(frame if symbol else PLAIN, symbol)

    def is_lasting(self, time: int, frame: int, symbol: str) -> bool:
        """Returns whether a symbol keeps this value to the end of the call's time."""
        events = self.project.survey.events
        latest = self.flow.last_time(frame, symbol, self._run.time)
        return (
            latest is not None
            and time < self._run.time
            and events[latest].value == events[time].value
        )

    def _parameter(self, instance: Instance, symbol: str) -> Link:
        frame, block = instance
        uses, start = block.parameters[symbol], self.time_of(instance)[0]
        use = next((own for own in uses if self.project.has_run(own.node)), uses[0])
        times = [
            t
            for t in self.project.events.get(use.node, ())
            if self.project.survey.events[t].frame == frame
            and not self.project.survey.events[t].is_write
            and t < self._run.time
        ]
        is_direct = bool(times) and path_of(use.node) == symbol
        times = [time for time in times if time >= self._turn_start(instance)] or times
        value = (
            self.project.survey.events[times[0]].value
            if is_direct
            else self.flow.lookup(frame, symbol, start + 1)
        )
        leaves = self.project.leaves(value)
        events, bound = self.project.survey.events, self.bindings.get(value, ())
        binders = {own for time, own, name in bound if name == symbol and events[time].is_write}
        is_from_a_callee = "." in symbol and bool(binders) and frame not in binders
        is_fed = bool(leaves) and self._fed.issuperset(leaves)
        if not (is_fed or is_from_a_callee) and (writer := self._last_writer(block, symbol)):
            return Output(Instance(frame, writer), symbol)
        if not self.flow.is_dynamic(value):
            return self._first_value(frame, symbol, block, value)
        is_filled = symbol in block.writes and self.project.value(value).kind is Kind.CONTAINER
        find = self.flow.lookup if "." in symbol else self.flow.last_time
        if is_filled and not find(frame, symbol, start):  # It held no tensor before.
            changes = self.project.walk(ast.Assign, ast.Expr)
            earlier = (s for s in changes if s not in self.unit_at)
            if sum(symbol in map(path_of, changed_paths(s)) for s in earlier) > 1:
                return Fixed(frame, symbol)
            return self._first_value(frame, symbol, block, value)
        return self._link(
            value, symbol, times[0] + 1 if is_direct else start + 1, use.node, instance
        )

    def is_in_a_loop(self, block: Block) -> bool:
        statement = block.units[0].statement
        outer = self.project.source(statement).ancestors(statement)
        return any(isinstance(node, ast.For | ast.While) for node in outer)

    def _last_writer(self, block: Block, symbol: str) -> Block | None:
        """Returns the builder's block that last bound a symbol, unless a plain statement did."""
        source, first = self.project.source(block.function), block.units[0]

        def order(unit: Unit) -> Any:
            return (
                unit.statement.lineno,
                unit.statement.col_offset,
                unit.replaces is None,
            )

        writers = [
            u
            for u, own in self.blocks.items()
            if own.function is block.function
            and own is not block
            and (order(u) < order(first) or (u.statement is first.statement and u.spell))
            and symbol in (w.symbol for w in u.writes)
        ]
        writers = [
            u for u in writers if not _are_alternatives(source, u.statement, first.statement)
        ]
        ran = [u for u in writers if self.project.has_run(u.statement)]
        last = max(ran or writers, key=order, default=None)
        plain = [
            s
            for s in assignments_to(block.function, symbol)
            if last
            and last.statement.lineno < s.lineno < first.statement.lineno
            and not any(n in self.unit_at or n in self._absorbed for n in (s, *source.ancestors(s)))
            and self.project.has_run(s)
        ]
        return self.blocks[last] if last and not plain else None

    @property
    def _absorbed(self) -> set[Any]:
        return {unit.statement for unit in self.blocks}

    def _first_value(self, frame: int, symbol: str, block: Block, value: int) -> Link:
        """Links a parameter that is still plain, such as the 0 to which losses are added."""
        if symbol not in block.writes:
            return Fixed(frame, symbol)
        statements = (
            s
            for s in self.project.walk(ast.Assign)
            if symbol in map(path_of, changed_paths(s)) and self.project.has_run(s)
        )
        literals = {
            ast.unparse(s.value)
            for s in statements
            if not any(isinstance(n, ast.Name) for n in ast.walk(s.value))
        }
        if len(literals) != 1:
            raise Conflict(
                block.units[0],
                block.units[0].statement,
                f"changes `{symbol}`, whose first value comes from elsewhere",
            )
        return literals.pop()

    def _link(
        self, value: int, symbol: str, time: int, node: Any, reader: Instance | None = None
    ) -> Link:
        leaves, described = self.project.leaves(value), self.project.value(value)
        is_given = bool(leaves) and all(
            self.flow.is_input(leaf) or leaf in self._fed for leaf in leaves
        )
        if is_given:
            roots = {self.root_of(leaf) for leaf in leaves}
            if len(roots) == 1 and (suffix := self._suffix(root := roots.pop(), value)) is not None:
                return Input(root, suffix)
        for whole, suffix in [] if is_given else [(value, ""), *self._holders[value]]:
            if found := self._producers(whole, time, reader):
                name = symbol.rpartition(".")[2]
                named = [output for output in found if output.symbol.rpartition(".")[2] == name]
                making = [
                    o
                    for o in found
                    if not all(
                        u.is_static
                        for u in o.instance.block.units
                        if o.symbol in (w.symbol for w in u.writes)
                    )
                ]
                return self._followed(
                    (named or making or found)[-1 if named else 0], time, reader
                )._replace(suffix=suffix)
        if described.kind is Kind.CONTAINER and all(part for _, part in described.parts):
            parts = tuple(
                (
                    key,
                    self._link(part, "", time, node, reader)
                    if self.flow.is_dynamic(part)
                    else self._fixed(part, PLAIN, ""),
                )
                for key, part in described.parts
            )
            return Gathered(described.name, parts)
        raise Unreachable(
            next((leaf for leaf in leaves if self.flow.is_computed(leaf)), value), node
        )

    def _producers(self, value: int, time: int, reader: Instance | None) -> list[Output]:
        found = []
        for written, frame, symbol in self.bindings.get(value, ()):
            unit = self._writer_at(written)
            if (
                unit in self.blocks
                and written < time
                and Instance(frame, self.blocks[unit]) != reader
            ):
                found.append(Output(Instance(frame, self.blocks[unit]), symbol))
        for unit, block in self.blocks.items():
            if unit.replaces is not None:
                events = (
                    self.project.survey.events[t]
                    for t in self.project.events.get(unit.replaces, ())
                    if t < time
                )
                found += [
                    Output(Instance(e.frame, block), unit.writes[0].symbol)
                    for e in events
                    if e.value == value
                ]
        return found

    def _writer_at(self, time: int) -> Unit | None:
        node = self.project.nodes[time]
        if not self.project.survey.events[time].is_write:
            return None
        statement = self.project.source(node).statement_of(node)
        outer = (statement, *self.project.source(node).ancestors(statement))
        return self.unit_at.get(node) or next(
            (u for u in self.blocks if u.is_static and u.statement in outer), None
        )

    def _followed(self, output: Output, time: int, reader: Instance | None) -> Output:
        """A later branch that was not taken would bind the same symbol again."""
        frame, block = output.instance
        later = [
            Instance(frame, b)
            for b in dict.fromkeys(self.blocks.values())
            if b.function is block.function
            and output.symbol in b.parameters
            and output.symbol in b.uncertain
        ]
        start = self.time_of(output.instance)
        later = [
            i
            for i in later
            if start < self.time_of(i) and self.time_of(i)[0] < time and i != reader
        ]
        return Output(max(later, key=self.time_of), output.symbol) if later else output

    def root_of(self, leaf: int) -> int:
        """Returns the value, this or a container of it, that a builder declared under a name."""
        for whole in (leaf, *(number for number, _ in reversed(self._holders[leaf]))):
            written = [
                b for b in self.bindings.get(whole, ()) if self.project.survey.events[b[0]].is_write
            ]
            is_whole = all(
                self.flow.is_input(own) or own in self.flow.fed
                for own in self.project.leaves(whole)
            )
            is_first = whole == leaf and not any(
                self._is_declared_in(n, leaf, written) for n, _ in self._holders[leaf]
            )
            if (
                is_whole
                and any(self.is_lasting(*b) for b in written)
                and (is_first or whole != leaf)
            ):
                return whole
        return leaf

    def _is_declared_in(self, container: int, leaf: int, own: list[tuple[int, int, str]]) -> bool:
        """Returns whether a container had the input before any name of its own did."""
        events = self.project.survey.events
        times = [time for time, *_ in self.bindings[container] if events[time].is_write]
        is_whole = all(
            self.flow.is_input(n) or n in self.flow.fed for n in self.project.leaves(container)
        )
        return is_whole and bool(times) and bool(own) and times[0] < own[0][0]

    def _suffix(self, root: int, value: int) -> str | None:
        return (
            ""
            if root == value
            else next((s for s, part in self.parts_of(root) if part == value), None)
        )


def _are_alternatives(source: Any, first: ast.stmt, second: ast.stmt) -> bool:
    """Returns whether two statements lie in different branches of one `if`."""
    firsts, seconds = ([node, *source.ancestors(node)] for node in (first, second))
    common = next(node for node in firsts if node in seconds)
    if not isinstance(common, ast.If) or common in (first, second):
        return False
    return (firsts[firsts.index(common) - 1] in common.body) != (
        seconds[seconds.index(common) - 1] in common.body
    )
