"""Takes statements apart until every step gets just what it needs, then joins them into blocks."""

import ast
import dataclasses
import re
from typing import Any

from converters.rewrite.blocks import Block
from converters.rewrite.calls import method_name
from converters.rewrite.flow import Flow
from converters.rewrite.imports import Imports
from converters.rewrite.links import Instance, instances_in
from converters.rewrite.project import CannotRewrite, is_method, own_nodes
from converters.rewrite.sites import Site, Sites
from converters.rewrite.units import Choices, Unit, Units, Use, is_parallel, loss_in
from converters.rewrite.wiring import Conflict, Unreachable, Wirer, Wiring
from lockstep_common.surveys import NUMBERS_PER_COMMAND, Kind, path_of

_HARMLESS = frozenset(
    [
        "int",
        "float",
        "len",
        "range",
        "list",
        "tuple",
        "zip",
        "enumerate",
        "str",
        "max",
        "min",
        "get_shape",
        "as_list",
        "format",
        "append",
        "sqrt",
        "prod",
    ]
)
"""Calls that may be repeated in each trace."""
_DIFFERENTIATING = (
    "minimize",
    "compute_gradients",
    "gradients",
    "create_train_op",
    "optimize_loss",
)


@dataclasses.dataclass
class Plan:
    wirer: Wirer
    blocks: list[Block]
    wirings: dict[Site, list[Wiring]]
    """A place that was not reached and cannot be foreseen has none."""


class Planner:
    def __init__(self, flow: Flow, sites: Sites, imports: Imports) -> None:
        self._flow, self._sites, self._imports, self._project = flow, sites, imports, flow.project
        self._choices, self._names = Choices(), dict[Any, str]()
        self._unforeseen: set[Site] = set()
        self._moved_up: set[Unit] = set()

    def plan(self) -> Plan:
        while True:
            self._units = Units(self._flow, self._sites, self._imports, self._choices, self._names)
            self._wirer = Wirer(self._units)
            self._wirer.blocks = {unit: Block(self._project, [unit]) for unit in self._units.all()}
            if (wirings := self._wire_or_loosen()) is not None and not self._untape(wirings):
                break
        self._users = {
            unit: {id(w.run) for w in wirings for i in w.calls if unit in i.block.units}
            for unit in self._units.all()
        }
        self._calls = [(wiring.site, wiring.run) for wiring in wirings]
        self._gradient_counts = {id(w.run): self._count_late(w) for w in wirings}
        for body in self._units.bodies:
            self._join(body)
        found: dict[Site, list[Wiring]] = {
            site: [] for site in self._sites.all.values() if not site.is_eager
        }
        for site, run in self._calls:
            found[site].append(self._wirer.wire(site, run))
        return Plan(self._wirer, list(dict.fromkeys(self._wirer.blocks.values())), found)

    def _wire_or_loosen(self) -> list[Wiring] | None:
        """Returns None once it has changed a choice, after which all is sorted again."""
        wirings = []
        for site in self._sites.all.values():
            for run in () if site.is_eager or site in self._unforeseen else site.runs:
                try:
                    wirings.append(self._wirer.wire(site, run))
                except (Conflict, Unreachable) as error:
                    if self._loosen(error):
                        return None
                    if site.is_reached or (isinstance(error, Conflict) and not site.is_selective):
                        refusal = self._refusal(site, error)
                        refusal.call_key = self._project.key_of(site.call)
                        raise refusal from None
                    self._unforeseen.add(site)
        return wirings

    def _loosen(self, error: Conflict | Unreachable) -> bool:
        project, choices = self._project, self._choices
        if isinstance(error, Unreachable):
            time = self._flow.first_seen.get(error.value)
            node: Any = None if time is None else self._wirer.anchor(time)[1]
            units = [
                unit
                for unit in self._units.all()
                if any(node in ast.walk(own) for own in unit.nodes)
            ]
        else:
            if error.unit and (unused := self._unused_reads(error.unit) - choices.unused):
                choices.unused |= unused
                return True
            if error.source and self._open(error.source.statement):
                return True
            units = [error.unit] if error.unit else []
        for unit in units:
            statement = unit.statement
            if self._open(statement):
                return True
            frames = [
                f
                for node in unit.nodes
                for inner in ast.walk(node)
                for f in project.callees.get(inner, ())
            ]
            called = {project.functions[f] for f in frames if project.survey.frames[f].is_direct}
            called = {
                f
                for f in called
                if isinstance(f, ast.FunctionDef) and f not in self._units.builders
                if self._is_called_once(f) or is_method(project.source(f), f)
            }
            if called and not isinstance(statement, ast.For | ast.While):
                # One that is called once is the likelier to be a model's own constructor.
                choices.builders.add(
                    min(called, key=lambda f: (len(project.frames_of[f]), f.lineno))
                )
                return True
        return isinstance(error, Unreachable) and self._take_from_attribute(path_of(error.node))

    def _take_from_attribute(self, symbol: str) -> bool:
        """Has the units whose callees fill an attribute return it. Returns whether that is new."""
        project, is_new = self._project, False
        for time, node in enumerate(project.nodes if symbol.startswith("self.") else ()):
            event = project.survey.events[time]
            if event.is_write and path_of(node) == symbol:
                frame, call = self._wirer.anchor(time)
                if frame != event.frame and (unit := self._wirer.unit_at.get(call)):
                    left = self._choices.left_in_attributes.setdefault(unit.statement, {})
                    is_new |= symbol not in left
                    left.setdefault(symbol, node)
        return is_new

    def _is_called_once(self, function: Any) -> bool:
        """The parts of a plain function that is called from two places would have one name."""
        calls = {
            (frame // NUMBERS_PER_COMMAND, self._project.call_of(frame))
            for frame in self._project.frames_of[function]
        }
        return len(calls) == len({command for command, _ in calls})

    def _unused_reads(self, unit: Unit) -> set[Any]:
        """Returns the dynamic reads whose tensors the unit neither computes with nor keeps."""
        project, flow = self._project, self._flow
        ops = (op for (_, own), made in self._wirer.ops.items() if own is unit for op in made)
        consumed = {source for op in ops for source in flow.ops[op].inputs}
        kept = {leaf for use in unit.writes for leaf in project.leaves_at(use.node)}
        is_whole = all(
            project.has_run(n) for n in ast.walk(unit.statement) if isinstance(n, ast.stmt)
        )

        def is_used(leaf: int) -> bool:
            is_tensor = project.value(leaf).kind is Kind.TENSOR
            return not is_tensor or leaf in kept or not consumed.isdisjoint(flow.ops_of(leaf))

        calls = (n for n in ast.walk(unit.statement) if method_name(n) in _DIFFERENTIATING)
        # The gradient of a sum of two scalars does not read that sum.
        losses = {loss_in(call) for call in calls if isinstance(call, ast.Call)}
        held = {
            use.node: list(filter(flow.is_computed, project.leaves_at(use.node)))
            for use in unit.reads
            if use.is_dynamic and use.node not in losses
        }
        return {
            node
            for node, leaves in held.items()
            if is_whole and leaves and not any(map(is_used, leaves))
        }

    def _open(self, statement: ast.stmt) -> bool:
        """Has a statement's parts sorted one by one. Returns whether that is new and possible."""
        can_open = isinstance(statement, ast.With | ast.If) or is_parallel(statement)
        is_ordering = any(
            "control_dependencies" in ast.unparse(item) for item in getattr(statement, "items", ())
        )
        is_new = can_open and not is_ordering and statement not in self._choices.opened
        self._choices.opened.update([statement] * is_new)
        return is_new

    def _refusal(self, site: Site, error: Conflict | Unreachable) -> CannotRewrite:
        where = self._project.place(site.call)
        if isinstance(error, Unreachable):
            what = f"`{ast.unparse(error.node)}` is needed at {where}, but has no name."
            return CannotRewrite(
                self._project.place(error.node), what, "Assign it to one where it is made."
            )
        what = f"The call at {where} needs this statement, which {error.what}."
        return CannotRewrite(self._project.place(error.node), what, "Split the statement in two.")

    def _untape(self, wirings: list[Wiring]) -> bool:
        """A tape serves only where the whole loss is computed before any gradient or effect."""
        known = len(self._choices.untaped)
        for wiring in wirings:
            has_inner_gradients = any(
                self._wirer.has_gradients(u) and not u.gradients
                for i in wiring.calls
                for u in i.block.units
            )
            late = late_calls(self._wirer, wiring)
            for instance, given in wiring.calls.items():
                sources = instances_in(
                    given[loss] for loss in _losses_of(instance) if loss in given
                )
                if has_inner_gradients or any(source in late for source in sources):
                    self._choices.untaped.update(instance.block.units[0].gradients)
        return len(self._choices.untaped) > known

    def _count_late(self, wiring: Wiring) -> int:
        units = (unit for instance in wiring.calls for unit in instance.block.units)
        return sum(
            self._wirer.has_gradients(unit) or self._wirer.has_effect(unit) for unit in units
        )

    def _join(self, body: list[Any]) -> None:
        last, between = None, list[ast.stmt]()
        for place, item in enumerate(body):
            if not isinstance(item, Unit):
                between.append(item)
            elif (
                last and self._joined(self._wirer.blocks[last], between, item)
            ) or not self._joins_an_earlier_block(body[:place], item):
                last, between = item, []

    def _joins_an_earlier_block(self, earlier: list[Any], unit: Unit) -> bool:
        """Moves mere arithmetic up, past what has nothing to do with it."""
        project, wirer = self._project, self._wirer
        ops = (op for (_, own), made in wirer.ops.items() if own is unit for op in made)
        uses_state = any(re.search("Summary|^Var", self._flow.ops[op].type) for op in ops)
        if (
            uses_state
            or self._makes_weights(unit)
            or wirer.has_effect(unit)
            or wirer.has_gradients(unit)
            or "collection" in ast.unparse(unit.statement)
            or "losses." in ast.unparse(unit.statement)
        ):
            return False
        passed: list[Unit] = []
        for item in reversed(earlier):
            own = item if isinstance(item, Unit) else self._units.as_unit(item)
            block = wirer.blocks.get(item) if isinstance(item, Unit) else None
            is_its_end = block and item is block.units[-1] and item not in self._moved_up
            if block and passed and is_its_end and self._joined(block, [], unit):
                self._moved_up.add(unit)
                return True
            passed.append(own)
            is_plain = isinstance(item, Unit | ast.Assign) and not self._units.must_stay(
                own.statement
            )
            if (
                not is_plain
                or (
                    self._makes_weights(own)
                    and project.callees.keys() & set(ast.walk(unit.statement))
                )
                or not self._are_apart(unit, [own])
            ):
                return False
        return False

    def _are_apart(self, unit: Unit, others: list[Unit]) -> bool:
        """Returns whether neither side reads or writes what the other writes."""

        def touch(first: list[Use], second: list[Use]) -> bool:
            pairs = ((f"{a.symbol}.", f"{b.symbol}.") for a in first for b in second)
            return any(a.startswith(b) or b.startswith(a) for a, b in pairs)

        written = [use for other in others for use in other.writes]
        read = [use for other in others for use in other.reads]
        return not touch(unit.reads, written) and not touch(unit.writes, written + read)

    def _joined(self, block: Block, between: list[ast.stmt], unit: Unit) -> Block | None:
        wirer = self._wirer
        if not self._go_together(block, unit):
            return None
        units, hoisted = list(block.units), list(block.hoisted)
        for statement in between:
            plain = self._units.as_unit(statement)
            if any(own.statement is statement for own in (*units, unit)):
                return None
            if self._can_go_first(plain, units):
                hoisted.append(statement)
            elif self._can_be_repeated(plain):
                units.append(plain)
            else:
                return None
        joined, before = Block(self._project, [*units, unit], hoisted), dict(wirer.blocks)
        wirer.blocks.update(dict.fromkeys(joined.units, joined))
        users = set().union(*(self._users.get(own, ()) for own in joined.units))
        try:
            wirings = [wirer.wire(site, run) for site, run in self._calls if id(run) in users]
            if all(self._count_late(w) == self._gradient_counts[id(w.run)] for w in wirings):
                for wiring in wirings:
                    for own in (own for instance in wiring.calls for own in instance.block.units):
                        self._users.setdefault(own, set()).add(id(wiring.run))
                return joined
        except (Conflict, Unreachable):
            pass
        wirer.blocks = before
        return None

    def _go_together(self, block: Block, unit: Unit) -> bool:
        wirer, flow, project = self._wirer, self._flow, self._project

        def is_late(own: Unit) -> bool:
            return bool(own.gradients) or wirer.has_effect(own, reading=False)

        written = (
            number
            for uses in block.writes.values()
            for use in uses
            for number in project.values_at(use.node)
        )
        if any(
            leaf in flow.fed and not flow.is_input(leaf)
            for number in written
            for leaf in project.leaves(number)
        ):
            return False  # A step may be given that instead.
        if self._units.is_metric(unit.statement) and not unit.reads[0].is_dynamic and unit.spell:
            return False
        if not block.writes.keys().isdisjoint(_losses_in(unit)):
            return False  # The tape must have recorded that.
        if not any(map(is_late, block.units)):
            is_setting_up = bool(block.writes) and all(
                project.holds(use.node, Kind.LIBRARY)
                for uses in block.writes.values()
                for use in uses
            )
            return not is_late(unit) or is_setting_up
        has_same_users = self._users[unit] == self._users[block.units[0]]
        uses_it = any(use.symbol in block.writes for use in unit.reads)
        return has_same_users and (is_late(unit) or uses_it)

    def _can_go_first(self, plain: Unit, units: list[Unit]) -> bool:
        if not self._are_apart(plain, units):
            return False
        nodes = list(own_nodes(ast.Module([plain.statement], [])))
        is_definition = isinstance(plain.statement, ast.FunctionDef)
        is_declaration = any(map(self._units.is_declaration, nodes))
        if not is_definition and (
            not isinstance(plain.statement, ast.Assign)
            or (self._units.must_stay(plain.statement) and not is_declaration)
        ):
            return False
        calls = [
            node
            for node in nodes
            if isinstance(node, ast.Call) and method_name(node) not in _HARMLESS
        ]
        return (
            is_declaration
            or not calls
            or (
                not any(self._makes_weights(own) for own in units)
                and all(self._is_of_the_graph(c) for c in calls)
            )
        )

    def _makes_weights(self, unit: Unit) -> bool:
        times = set().union(*map(self._project.times_within, unit.nodes))
        made = (
            self._flow.ops[op] for time in times for op in self._project.survey.events[time].ops
        )
        has_unseen_calls = any(
            isinstance(n, ast.Call) and not self._project.has_run(n)
            for n in ast.walk(unit.statement)
        )
        return has_unseen_calls or any(op.type.startswith("Var") for op in made)

    def _is_of_the_graph(self, call: ast.Call) -> bool:
        project = self._project
        has_grown = any(project.survey.events[time].ops for time in project.times_within(call))
        return has_grown or self._imports.meaning(call.func).startswith(("tensorflow", "math"))

    def _can_be_repeated(self, plain: Unit) -> bool:
        """Returns whether a plain statement may run again in each trace."""
        statement, project = plain.statement, self._project
        nodes = list(own_nodes(ast.Module([statement], [])))
        if self._units.must_stay(statement) or any(
            unit.statement in nodes for unit in self._units.all()
        ):
            return False
        if isinstance(
            statement,
            ast.Global
            | ast.Nonlocal
            | ast.Import
            | ast.ImportFrom
            | ast.ClassDef
            | ast.FunctionDef
            | ast.Delete,
        ):
            return False
        lasting = (
            "BaseSession",
            "Saver",
            "FileWriter",
            "ConfigProto",
            "Graph",
            "Iterator",
            "DatasetV2",
        )
        held = [
            leaf
            for node in nodes
            for number in project.values_at(node)
            for leaf in project.leaves(number)
        ]
        if any(
            project.has_class(leaf, *lasting)
            or project.value(leaf).kind is Kind.INITIALIZER
            or (
                self._flow.is_input(leaf)
                and self._flow.first_seen[leaf] in project.times_within(statement)
            )
            for leaf in held
        ):
            return False
        calls = (node for node in nodes if isinstance(node, ast.Call))
        return all(
            method_name(call) in _HARMLESS | {"print"} or self._is_of_the_graph(call)
            for call in calls
        )


def late_calls(wirer: Wirer, wiring: Wiring) -> list[Instance]:
    """Returns the calls after the forward pass: gradients, effects, and what needs those."""

    def acts(instance: Instance) -> bool:
        return any(wirer.has_effect(unit, reading=False) for unit in instance.block.units)

    # A network that moves its statistics as it runs is still part of the forward pass.
    forward = [
        instance
        for instance in wiring.calls
        if not acts(instance) and not instance.block.takes_tape
    ]
    for instance, given in wiring.calls.items():
        forward += instances_in(given[loss] for loss in _losses_of(instance) if loss in given)
    for instance in forward:
        forward += (
            own for own in instances_in(wiring.calls[instance].values()) if own not in forward
        )
    late: list[Instance] = []
    for instance, given in wiring.calls.items():
        is_forward = instance in forward and not any(map(wirer.has_gradients, instance.block.units))
        needs_late = any(source in late for source in instances_in(given.values()))
        needs_late |= _merges_summaries(instance) and any(map(wirer.has_summaries, late))
        if instance.block.takes_tape or needs_late or (acts(instance) and not is_forward):
            late.append(instance)
    return late


def _merges_summaries(instance: Instance) -> bool:
    return any("merge_all" in ast.unparse(unit.statement) for unit in instance.block.units)


def _losses_of(instance: Instance) -> list[str]:
    """Returns the symbols whose gradients a block takes from the tape."""
    return [loss for unit in instance.block.units for loss in _losses_in(unit)]


def _losses_in(unit: Unit) -> list[str]:
    return [path_of(loss_in(call)) or unit.reads[-1].symbol for call in unit.gradients]
