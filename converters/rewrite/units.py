"""Sorts a program's statements into those that run once, and the units that steps are made of.

A *builder* is a function that declares inputs, runs the graph, or makes things that steps need
apart. Its computed statements are units. Any other function that a unit calls stays whole.
"""

import ast
import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import Flow, assignments_to
from converters.rewrite.imports import Imports
from converters.rewrite.outer_tensors import ABOUT_SHAPE, OuterTensors
from converters.rewrite.project import CannotRewrite, bound_names, local_names, own_nodes
from converters.rewrite.sites import Sites
from converters.rewrite.source import BODIES, FUNCTIONS
from lockstep_common.surveys import Kind, changed_paths, path_of

DECLARING = ("placeholder", "sparse_placeholder", "sparse.placeholder")
_STEP_COLLECTIONS = ("UPDATE_OPS", "REGULARIZATION_LOSSES", "GraphKeys.LOSSES", "SUMMARIES")
_GATHERING = (
    "merge_all",
    "merge_all_summaries",
    "get_losses",
    "get_regularization_losses",
    "get_regularization_loss",
    "get_total_loss",
)
LIFTED = "the lifted expression"
"""The key under which `Unit.spell` gets the text of what the unit `replaces`."""
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.YieldFrom)


class Use(NamedTuple):
    symbol: str
    """A name, or a path of attributes."""
    node: Any
    is_dynamic: bool


@dataclasses.dataclass(eq=False)
class Unit:
    """A statement, or a part of one, that computes something or has an effect."""

    statement: Any
    nodes: list[Any]
    """The expressions that it evaluates, and its targets. For a whole statement, that."""
    reads: list[Use]
    writes: list[Use]
    spell: Callable[[dict[str, str]], str] | None = None
    """For a part of a statement: its lines, given what each symbol is called there."""
    is_static: bool = False
    """Whether it is a plain statement that lies among computed ones."""
    gradients: list[ast.Call] = dataclasses.field(default_factory=list)
    """Its calls that can take their gradients from a step's tape."""
    replaces: Any = None
    """The expression that it was lifted out of its statement for."""


@dataclasses.dataclass
class Choices:
    """What planning has found that it must take apart."""

    builders: set[Any] = dataclasses.field(default_factory=set)
    opened: set[ast.stmt] = dataclasses.field(default_factory=set)
    untaped: set[ast.Call] = dataclasses.field(default_factory=set)
    left_in_attributes: dict[ast.stmt, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """For a statement, the attributes that the methods which it calls fill, each with its node."""
    unused: set[ast.AST] = dataclasses.field(default_factory=set)
    """Reads that use only the weights or the shapes in a dynamic value, as of gradients' pairs."""


class Units:
    def __init__(
        self, flow: Flow, sites: Sites, imports: Imports, choices: Choices, names: dict[Any, str]
    ) -> None:
        """`names` keeps the names made up for lifted expressions from one attempt to the next."""
        self.flow, self.project, self.sites = flow, flow.project, sites
        self.imports, self._choices, self._names = imports, choices, names
        self.builders = self._find_builders({*sites.all, *sites.loops})
        self.bodies: list[list[Any]] = []
        """Each run of statements that has units: these, and the plain statements between them."""
        self._owners = {
            self.project.survey.frames[f].first_argument
            for b in self._find_builders({s.call for s in sites.all.values() if not s.is_eager})
            for f in self.project.frames_of[b]
            if self.project.survey.frames[f].name
        }
        flow.tainted.clear()
        for _ in range(20):
            known = len(flow.tainted)
            self._sort()
            if len(flow.tainted) == known:
                break

    def all(self) -> Iterator[Unit]:
        return (item for body in self.bodies for item in body if isinstance(item, Unit))

    def left_by(self, statement: ast.stmt) -> dict[str, Any]:
        return self._choices.left_in_attributes.get(statement, {})

    def is_declaration(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call) or node in self.project.inner_inputs:
            return False
        name = "" if self.project.holds(node, Kind.INNER) else self.imports.in_tensorflow(node.func)
        if name == "placeholder_with_default":
            return not any(map(self.flow.is_computed, self.project.values_at(node)))
        return name in DECLARING

    def _find_builders(self, calls: set[ast.Call]) -> set[Any]:
        project = self.project
        marked = [
            node for node in project.walk(ast.Call) if node in calls or self.is_declaration(node)
        ]
        found = {project.source(node).function_of(node) for node in marked} | self._choices.builders
        frames = [frame for function in found for frame in project.frames_of[function]]
        found |= {
            project.functions[caller] for frame in frames for caller in self.flow.stack(frame)
        }
        return found | {source.tree for source in project.sources.values()}

    def _sort(self) -> None:
        project = self.project
        self.bodies.clear()
        self._dynamic_symbols: dict[Any, set[str]] = collections.defaultdict(set)
        self._held: dict[Any, list[int]] = collections.defaultdict(list)
        for time, node in enumerate(project.nodes):
            event = project.survey.events[time]
            if path_of(node) and self.flow.is_dynamic(event.value):
                self._held[project.functions[event.frame], path_of(node)].append(event.value)
                self._dynamic_symbols[project.functions[event.frame]].add(path_of(node))
                self._dynamic_symbols[None].update(
                    [path_of(node)] * path_of(node).startswith("self.")
                )
        while (outer := OuterTensors(self.flow, self.builders)).rebinding:
            self._choices.builders |= outer.rebinding
            self.builders = self._find_builders({*self.sites.all, *self.sites.loops})
        self.lifted, self.passed, self.callee_of = outer.lifted, outer.passed, outer.callee_of
        self._moved = outer.moved
        for function in dict.fromkeys(project.functions.values()):
            if function in self.builders and isinstance(getattr(function, "body", None), list):
                self._function, self._live = function, set[str]()
                self._sort_body(function.body)
        for unit in self.all():
            times = set().union(*map(project.times_within, unit.nodes))
            seen = {
                leaf for time in times for leaf in project.leaves(project.survey.events[time].value)
            }
            made = (
                leaf
                for leaf in seen
                if self.flow.first_seen[leaf] in times and leaf not in self._owners
            )
            self.flow.tainted.update(
                [
                    leaf
                    for leaf in made
                    if self.flow.can_be_tainted(leaf) and not self.flow.is_computed(leaf)
                ]
            )

    def _sort_body(self, body: list[ast.stmt]) -> None:
        items: list[Any] = []
        for statement in body:
            items += self._sorted(statement)
        if any(isinstance(item, Unit) for item in items):
            self.bodies.append(items)

    def _sorted(self, statement: Any) -> list[Any]:
        if isinstance(statement, ast.FunctionDef) and statement in self._moved:
            return [self._unit(statement, [statement], forced=[statement.name])]
        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            return [statement]
        must_stay = self.must_stay(statement)
        is_computed = self._is_computed(statement)
        bodies = [getattr(statement, n) for n in BODIES if getattr(statement, n, None)]
        bodies += [handler.body for handler in getattr(statement, "handlers", ())]
        if bodies and (must_stay or statement in self._choices.opened or self._is_elif(statement)):
            lifted = self._lifted_from_loops(statement)
            for body in bodies:
                self._sort_body(body)
            return [*lifted, statement]
        if is_computed and not must_stay:
            return self._units_of(statement)
        if self.sites.loops.intersection(ast.walk(statement)):
            return [*self._lifted_from_loops(statement), statement]
        if must_stay and not self.sites.within(statement):
            return [*self._lifted_from(statement), statement]
        if self._starts_a_computation(statement):
            return [
                self._unit(
                    statement, [statement], forced=list(map(path_of, changed_paths(statement)))
                )
            ]
        self._live.difference_update(map(path_of, changed_paths(statement)))
        return [statement]

    def _is_elif(self, statement: ast.stmt) -> bool:
        """Its text cannot stand alone, so it is opened along with its `if`."""
        outer = self.project.source(statement).parent(statement)
        is_a_pair = isinstance(statement, ast.If) and isinstance(outer, ast.If)
        return is_a_pair and outer.col_offset == statement.col_offset

    def must_stay(self, node: ast.AST) -> bool:
        """Returns whether it declares an input, runs the graph, calls a builder or jumps."""
        source = self.project.source(node)
        for inner in own_nodes(ast.Module([node], [])):  # type: ignore[list-item]
            if (
                inner in self.sites.all
                or inner in self.sites.loops
                or self.is_declaration(inner)
                or self._calls_a_builder(inner)
            ):
                return True
            if isinstance(inner, _JUMPS):
                loops = itertools.takewhile(
                    lambda outer: outer is not source.parent(node), source.ancestors(inner)
                )
                if not isinstance(inner, ast.Break | ast.Continue) or not any(
                    isinstance(o, ast.For | ast.While) for o in loops
                ):
                    return True
        return False

    def _calls_a_builder(self, node: ast.AST) -> bool:
        project = self.project
        return any(
            project.functions[frame] in self.builders for frame in project.callees.get(node, ())
        )

    def _is_computed(self, node: ast.AST) -> bool:
        """Returns whether it makes a computed value, passes one on, or chooses among some."""
        project, flow = self.project, self.flow
        times = project.times_within(node)
        for time in times:
            event, seen = project.survey.events[time], project.nodes[time]
            if isinstance(seen, ast.Attribute) and project.is_a(seen.value, "Supervisor"):
                continue
            if any(
                flow.is_computed(leaf)
                and flow.first_seen[leaf] == time
                and leaf not in flow.tainted
                for leaf in project.leaves(event.value)
            ):
                return True
            if seen is not None and flow.is_dynamic(event.value) and self._is_handed_on(seen):
                return True
        for inner in own_nodes(ast.Module([node], [])):  # type: ignore[list-item]
            if self._gathers(inner) or inner in self.passed:
                return True
            if isinstance(inner, ast.Assign | ast.AugAssign | ast.Expr) and self._chooses(inner):
                return True
            is_unseen = isinstance(inner, ast.Name | ast.Attribute) and not project.values_at(inner)
            if (
                is_unseen
                and isinstance(inner.ctx, ast.Load)
                and self._is_dynamic(inner)
                and self._is_handed_on(inner)
            ):
                return True
        return False

    def _is_handed_on(self, node: Any) -> bool:
        """Returns whether a dynamic value goes into an operator, TensorFlow, or a new object."""
        project = self.project
        source = project.source(node)
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        parent = source.parent(node)
        while (
            isinstance(parent, ast.List | ast.Tuple | ast.keyword | ast.Starred | ast.Subscript)
            and getattr(parent, "slice", None) is not node
        ):
            node, parent = parent, source.parent(parent)
        if isinstance(parent, ast.Attribute):
            is_changed = project.is_a(node, "DatasetV2") and isinstance(
                source.parent(parent), ast.Call
            )
            return (
                parent.attr == "set_shape"
                or is_changed
                or (
                    not project.has_run(parent)
                    and parent.attr not in ABOUT_SHAPE
                    and isinstance(source.parent(parent), ast.Call)
                )
            )
        if isinstance(parent, ast.BinOp | ast.UnaryOp | ast.AugAssign):
            return not project.has_run(parent)
        if (
            not isinstance(parent, ast.Call)
            or parent in self.sites.all
            or self._calls_a_builder(parent)
        ):
            return False
        made = (leaf for number in project.values_at(parent) for leaf in project.leaves(number))
        keeps_it = any(
            project.value(leaf).kind in (Kind.OBJECT, Kind.LIBRARY)
            and self.flow.first_seen[leaf] in project.times_within(parent)
            for leaf in made
        )
        is_printed = method_name(parent) in ("print", "format", "str", "len", "isinstance")
        return (
            bool(self.imports.in_tensorflow(parent.func))
            or keeps_it
            or not (
                project.has_run(parent)
                or is_printed
                or self._is_for_a_site(source.statement_of(parent))
            )
        )

    def _gathers(self, node: ast.AST) -> bool:
        """Returns whether it reads a collection that has other entries in each step."""
        name = self.imports.in_tensorflow(node.func) if isinstance(node, ast.Call) else ""
        is_of_steps = name == "get_collection" and any(
            key in ast.unparse(node) for key in _STEP_COLLECTIONS
        )
        return is_of_steps or name.rpartition(".")[2] in _GATHERING

    def _chooses(self, statement: Any) -> bool:
        """Returns whether it passes on a computed value that other settings might make another."""
        project, source = self.project, self.project.source(statement)
        targets = changed_paths(statement)
        held = (
            leaf
            for target in targets
            for number in project.values_at(target)
            for leaf in project.leaves(number)
        )
        if project.has_run(statement):
            is_computed = any(map(self.flow.is_computed, held))
        else:
            is_computed = bool(targets) and any(
                use.is_dynamic for use in self.reads_in(statement, shapes=False)
            )
        if not is_computed or self._is_for_a_site(statement) or self.must_stay(statement):
            return False
        outer = itertools.takewhile(lambda n: n is not self._function, source.ancestors(statement))
        is_conditional = any(map(is_a_branch, outer))
        return (
            is_conditional
            or not isinstance(statement, ast.Assign)
            or not _is_plain(statement.value)
        )

    def _is_for_a_site(self, statement: Any) -> bool:
        """Returns whether it only collects fetches or a feed, for a call in the same function."""
        source = self.project.source(statement)
        function = source.function_of(statement)
        sites = [
            s
            for s in self.sites.all.values()
            if self.project.source(s.call) is source and source.function_of(s.call) is function
        ]
        pending = [
            n.id
            for s in sites
            for part in (s.fetches, s.feed)
            if part
            for n in ast.walk(part)
            if isinstance(n, ast.Name)
        ]
        names = set(pending)
        for name in pending:
            for other in assignments_to(function, name):
                found = (
                    {n.id for n in ast.walk(other.value) if isinstance(n, ast.Name)} - names
                    if _is_collecting(other.value)
                    else set()
                )
                names |= found
                pending += found
        written = set(map(path_of, changed_paths(statement)))
        has_keys = any(
            isinstance(n, ast.Dict) and any(k and self._is_dynamic(k) for k in n.keys)
            for n in ast.walk(statement)
        )
        return has_keys or (bool(written) and written <= names and _is_collecting(statement.value))

    def _starts_a_computation(self, statement: ast.stmt) -> bool:
        """Returns whether it is as `total = 0`, to which computed values are then added."""
        targets = changed_paths(statement) if isinstance(statement, ast.Assign) else []
        return any(
            self._is_added_to(statement, target)
            for target in targets
            if isinstance(target.ctx, ast.Store)
        )

    def _is_added_to(self, statement: ast.stmt, target: Any) -> bool:
        symbol = path_of(target)
        if self.flow.is_dynamic_at(target) or self.project.holds(
            target, Kind.VARIABLE, Kind.OBJECT
        ):
            return False
        later = [s for s in assignments_to(self._function, symbol) if s.lineno > statement.lineno][
            :1
        ]
        if not later or self.must_stay(later[0]) or self._is_for_a_site(later[0]):
            return False
        source = self.project.source(statement)
        is_rebound = (
            isinstance(later[0], ast.Assign)
            and path_of(later[0].targets[0]) == symbol
            and source.body_of(later[0]) is source.body_of(statement)
        )
        is_read = symbol in map(path_of, ast.walk(later[0].value))
        return (
            (is_read or not is_rebound)
            and self._is_computed(later[0])
            and any(
                path_of(t) == symbol and (self.flow.is_dynamic_at(t) or not self.project.has_run(t))
                for t in changed_paths(later[0])
            )
        )

    def _units_of(self, statement: Any) -> list[Unit]:
        if statement in self._choices.opened and is_parallel(statement):
            return [
                self._assignment(statement, target, value)
                for target, value in zip(
                    statement.targets[0].elts, statement.value.elts, strict=True
                )
            ]
        if self.is_metric(statement):
            return self._metric(statement, *statement.targets[0].elts)
        units = []
        gradients = [
            call for call in own_nodes(ast.Module([statement], [])) if self._can_use_a_tape(call)
        ]
        for call in list(gradients):
            loss = loss_in(call)
            is_simple = not any(getattr(statement, name, None) for name in BODIES)
            if not path_of(loss) and is_simple:
                written = [path_of(t).rpartition(".")[2] for t in changed_paths(statement)]
                units.append(
                    self._lifted(statement, loss, f"{written[0]}_loss" if written else "objective")
                )
            elif not path_of(loss) or path_of(loss) in (
                use.symbol for use in self.writes_in(statement)
            ):
                gradients.remove(call)
        unit = self._unit(statement, [statement], without=[u.replaces for u in units])
        unit.reads += [use for lifted in units for use in lifted.writes]
        unit.gradients = gradients
        return [*units, unit]

    def is_metric(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign(targets=[ast.Tuple(elts=[_, _])], value=ast.Call(func=function)):
                return self.imports.in_tensorflow(function).startswith("metrics.")
        return False

    def _can_use_a_tape(self, call: Any) -> bool:
        project = self.project
        if not isinstance(call, ast.Call) or call in self._choices.untaped:
            return False
        source, name = project.source(call), self.imports.in_tensorflow(call.func)
        outer = itertools.takewhile(lambda node: node is not self._function, source.ancestors(call))
        loops = (n for n in outer if isinstance(n, ast.For | ast.ListComp | ast.GeneratorExp))
        if any(call not in ast.walk(getattr(n, "generators", [n])[0].iter) for n in loops):
            return False
        weights = argument(call, {"minimize": 2}.get(method_name(call), 1), "xs", "var_list")
        leaves = [leaf for number in project.values_at(weights) for leaf in project.leaves(number)]
        if not all(project.value(leaf).is_trainable for leaf in leaves) or project.callees.get(
            call
        ):
            return False
        if name == "gradients":
            is_list = project.types_at(weights or call) == {"list"}
            return len(call.args) + len(call.keywords) == 2 and is_list and bool(leaves)
        is_optimizer = (
            method_name(call) in ("minimize", "compute_gradients")
            and not name
            and not any(k.arg == "grad_loss" for k in call.keywords)
        )
        return is_optimizer or name.endswith(("create_train_op", "optimize_loss"))

    def _metric(self, statement: ast.Assign, value: Any, update: Any) -> list[Unit]:
        """A metric's value is read from its totals, without the batch that its update needs."""
        made = self._lifted(
            statement,
            statement.value,
            f"{path_of(value).rpartition('.')[2].strip('_') or 'batch'}_metric",
        )
        name, made.replaces = made.writes[0].symbol, None
        source = self.project.source(statement)
        made.spell = lambda _: f"{name} = {source.alone(statement.value)}\n"
        units = [made]
        for target, method in ((update, "update"), (value, "result")):
            if path_of(target) != "_":
                unit = self._unit(statement, [target])
                unit.reads = [Use(name, statement.value, method == "update")]
                unit.spell = lambda names, t=target, m=method: (
                    f"{self.project.source(t).of(t)} = {names.get(name, name)}.{m}()\n"
                )
                units.append(unit)
        return units

    def _assignment(self, statement: ast.stmt, target: Any, value: Any) -> Unit:
        unit, source = self._unit(statement, [value, target]), self.project.source(statement)
        unit.spell = lambda _: f"{source.of(target)} = {source.alone(value)}\n"
        return unit

    def _lifted_from(self, statement: ast.stmt) -> list[Unit]:
        """Returns a unit for each computed expression of a statement that must stay."""
        units, pending = [], [getattr(statement, "value", None)]
        for node in filter(None, pending):
            if self.must_stay(node) or self._only_arranges(node):
                pending += (
                    n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr | ast.keyword)
                )
                self._check_only_declares(node)
            elif not path_of(node) and (
                self._is_computed(node)
                or any(map(self.flow.is_computed, self.project.values_at(node)))
            ):
                keyword = getattr(self.project.source(node).parent(node), "arg", None)
                keyword = (
                    "train_op" if method_name(node) in ("minimize", "apply_gradients") else keyword
                )
                units.append(
                    self._lifted(
                        statement,
                        node,
                        keyword or f"{getattr(self._function, 'name', 'the').strip('_')}_result",
                    )
                )
        return units

    def _check_only_declares(self, node: Any) -> None:
        project = self.project
        is_of_tensorflow = isinstance(node, ast.Call) and self.imports.in_tensorflow(node.func)
        computes = isinstance(node, ast.BinOp) or (
            is_of_tensorflow and not self.is_declaration(node)
        )
        if computes and self.flow.is_dynamic_at(node):
            what = "This computes with an input in the expression that declares it."
            mend = "Give the placeholder a statement of its own."
            error = CannotRewrite(project.place(node), what, mend)
            within = (project.nodes[time] for time in project.times_within(node))
            error.declarations = {project.key_of(n) for n in within if self.is_declaration(n)}
            raise error

    def _lifted_from_loops(self, statement: Any) -> list[Unit]:
        """A framework's loop takes symbolic tensors, so only what makes new ones is lifted."""
        project, source = self.project, self.project.source(statement)
        calls = [call for call in self.sites.loops if project.source(call) is source]
        handed = {site.fetches for site in self.sites.all.values() if site.is_handed_over}
        units, pending = [], [call for call in calls if source.statement_of(call) is statement]
        for node in (node for node in pending if node not in handed):
            if any(map(self.flow.is_computed, project.leaves_at(node))) and isinstance(
                node, ast.Call | ast.BinOp
            ):
                units.append(
                    self._lifted(
                        statement, node, getattr(source.parent(node), "arg", None) or "watched"
                    )
                )
            else:
                pending += ast.iter_child_nodes(node)
        return units

    def _only_arranges(self, node: ast.AST) -> bool:
        """Returns whether it is a literal container, or a call such as a named tuple's."""
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.List | ast.Tuple | ast.Dict | ast.keyword)
        project = self.project
        makes_ops = any(project.survey.events[time].ops for time in project.events.get(node, ()))
        is_plain = not makes_ops and not project.callees.get(node)
        return is_plain and isinstance(node.func, ast.Name) and project.holds(node, Kind.CONTAINER)

    def _lifted(self, statement: ast.stmt, node: Any, wish: str) -> Unit:
        name = self._names[node] = self._names.get(node) or self.project.new_name(wish)
        unit = self._unit(statement, [node])
        unit.writes, unit.replaces = [Use(name, node, True)], node
        unit.spell = lambda names: f"{name} = {names[LIFTED]}\n"
        return unit

    def _unit(
        self, statement: ast.stmt, nodes: list[Any], forced: Any = (), without: Any = ()
    ) -> Unit:
        hidden = {inner for node in without for inner in ast.walk(node)}
        reads = [use for node in nodes for use in self.reads_in(node) if use.node not in hidden]
        gathers = any(map(self._gathers, (inner for node in nodes for inner in ast.walk(node))))
        writes = [
            use._replace(is_dynamic=use.is_dynamic or gathers or use.symbol in forced)
            for node in nodes
            for use in self.writes_in(node)
        ]
        writes += [Use(*own, True) for own in self.left_by(statement).items()]
        dynamic = {use.symbol for use in writes if use.is_dynamic}
        self._live = (self._live - {use.symbol for use in writes}) | dynamic
        return Unit(
            statement,
            nodes,
            reads,
            [use._replace(is_dynamic=use.symbol in dynamic) for use in writes],
        )

    def as_unit(self, statement: ast.stmt) -> Unit:
        """Describes a plain statement, which may go into a step's function with its neighbours."""
        self._function, self._live = self.project.source(statement).function_of(statement), set()
        return Unit(
            statement,
            [statement],
            self.reads_in(statement),
            self.writes_in(statement),
            is_static=True,
        )

    def reads_in(self, root: Any, shapes: bool = True) -> list[Use]:
        """Returns the paths that it reads, in order, each up to where it becomes dynamic."""
        source, found = self.project.source(root), []
        for node, hidden in _scoped(root, frozenset()):
            if not isinstance(node, ast.Name) or node.id in hidden:
                found += [Use(symbol, node, True) for symbol in self.passed.get(node, {}).values()]
                continue
            chain: list[Any] = [
                node,
                *itertools.takewhile(
                    lambda n: isinstance(n, ast.Attribute), source.ancestors(node)
                ),
            ]
            is_changed = (
                isinstance(source.parent(chain[-1]), ast.AugAssign)
                and source.parent(chain[-1]).target is chain[-1]
            )
            chain = [link for link in chain if isinstance(link.ctx, ast.Load) or is_changed]
            place = next((n for n, link in enumerate(chain) if self._is_dynamic(link)), None)
            if place is None:
                found += [Use(path_of(chain[-1]), chain[-1], False)] if chain else []
                continue
            link, rest = chain[place], chain[place + 1 :]
            leaves = [
                leaf
                for number in self.project.values_at(link)
                for leaf in self.project.leaves(number)
            ]
            is_about_shape = bool(rest) and rest[0].attr in ABOUT_SHAPE
            is_static = is_about_shape and (
                not shapes or (bool(leaves) and all(map(self.flow.is_input, leaves)))
            )
            is_static |= bool(rest) and rest[0].attr == "get_next" and not self._is_switched(link)
            is_static |= link in self._choices.unused
            found.append(Use(path_of(link), link, not is_static))
        return found

    def _is_switched(self, iterator: ast.AST) -> bool:
        """Returns whether an input chooses the iterator. Any other is the same in all steps."""
        makers = (
            self.project.nodes[self.flow.first_seen[n]] for n in self.project.values_at(iterator)
        )
        return any(method_name(maker) == "from_string_handle" for maker in makers)

    def writes_in(self, root: Any) -> list[Use]:
        found = []
        for node, hidden in _scoped(root, frozenset()):
            if (
                isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom)
                and not hidden
            ):
                found += [Use(name, node, False) for name in bound_names(node)]
            is_target = isinstance(node, ast.Name | ast.Attribute) and isinstance(
                node.ctx, ast.Store
            )
            for target in (
                [node]
                if is_target
                else [t for t in changed_paths(node) if isinstance(t.ctx, ast.Load)]
            ):
                if path_of(target) and path_of(target).partition(".")[0] not in hidden:
                    is_unseen = not self.project.has_run(target) and any(
                        use.is_dynamic
                        for use in self.reads_in(
                            self.project.source(target).statement_of(target), shapes=False
                        )
                    )
                    found.append(
                        Use(path_of(target), target, self.flow.is_dynamic_at(target) or is_unseen)
                    )
        return found

    def _gives_a_plain_field(self, node: ast.AST) -> bool:
        """Returns whether it is as `examples` in `examples.count`, a named tuple with tensors."""
        project = self.project
        field = getattr(project.source(node).parent(node), "attr", None)
        held = project.values_at(node) or self._held[self._function, path_of(node)]
        tuples = [own for own in map(project.value, held) if field in own.fields]
        parts = [own.parts[own.fields.index(field)][1] for own in tuples]
        return bool(parts) and not any(parts)

    def _is_dynamic(self, node: ast.AST) -> bool:
        project, symbol = self.project, path_of(node)
        if self._gives_a_plain_field(node):
            return False
        if self.flow.is_dynamic_at(node) or symbol in self._live:
            return True
        is_unseen = not project.types_at(node) and not project.values_at(node)
        known = self._dynamic_symbols
        return is_unseen and (symbol in known[self._function] or symbol in known[None])


def loss_in(call: ast.Call) -> Any:
    return argument(call, 0, "loss", "ys", "total_loss")


def is_parallel(statement: ast.AST) -> bool:
    """Returns whether it is as `a, b = f(x), g(y)`, and means the same in two statements."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            read = {path_of(node) for value in values[1:] for node in ast.walk(value)}
            return len(targets) == len(values) and read.isdisjoint(
                filter(None, map(path_of, targets[:-1]))
            )
    return False


def is_a_branch(node: ast.AST) -> bool:
    """Returns whether it is a statement whose body runs under some settings only, or repeatedly."""
    is_main = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
    return isinstance(node, ast.If | ast.For | ast.While) and not is_main


def _is_plain(node: ast.AST) -> bool:
    parts = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", None)
    return bool(path_of(node)) if parts is None else all(map(_is_plain, parts))


def _is_collecting(node: ast.AST) -> bool:
    """Returns whether an expression only arranges values, and computes none."""
    calls = (method_name(inner) for inner in ast.walk(node) if isinstance(inner, ast.Call))
    is_list = not isinstance(node, ast.BinOp) or any(
        isinstance(n, ast.List) for n in ast.walk(node)
    )
    return is_list and set(calls) <= {
        "append",
        "extend",
        "update",
        "list",
        "dict",
        "zip",
        "tuple",
        "no_op",
    }


def _scoped(node: Any, hidden: frozenset[str]) -> Iterator[tuple[Any, frozenset[str]]]:
    """Yields nodes in the order of evaluation, each with the names that an inner scope hides."""
    yield node, hidden
    if isinstance(node, FUNCTIONS):
        hidden |= local_names(node)
    elif generators := getattr(node, "generators", None):
        hidden |= {n.id for g in generators for n in ast.walk(g.target) if isinstance(n, ast.Name)}
        yield from _scoped(
            generators[0].iter,
            frozenset(
                hidden - {n.id for n in ast.walk(generators[0].target) if isinstance(n, ast.Name)}
            ),
        )
    children = list(ast.iter_child_nodes(node))
    for child in reversed(children) if isinstance(node, ast.Assign) else children:
        yield from _scoped(child, hidden)
