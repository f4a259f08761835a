"""Finds where a program runs its graph, and what it asks for at the places it never reached."""

import ast
import dataclasses
from collections.abc import Collection
from typing import Any

from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import Flow, assignments_to, fetches_and_feed, is_running, same_command
from converters.rewrite.imports import Imports
from converters.rewrite.project import CannotRewrite, own_nodes, parameters
from converters.rewrite.renames import LOOPS
from converters.rewrite.sessions import Sessions
from converters.rewrite.wanted import is_added_to_unseen, split, wanted_in
from lockstep_common.surveys import (
    BY_NAME,
    NUMBERS_PER_COMMAND,
    PLAIN,
    Frame,
    Kind,
    Run,
    Value,
    call_run_in_turn,
    path_of,
    span_of,
)


@dataclasses.dataclass(eq=False)
class Site:
    """A call such as `sess.run(fetches, feed)` or `tensor.eval(feed)`."""

    call: Any
    fetches: Any
    feed: Any
    runs: list[Run]
    is_reached: bool
    is_eager: bool = False
    """Whether it needs no step, since it only reads or assigns weights."""
    loop: Any = None
    """The loop that only runs each of the fetches, and goes with the call."""
    is_monitored: bool = False
    is_handed_over: bool = False
    """Whether the call is slim's loop, which is given the step."""
    is_selective: bool = False
    """Whether its step writes down more than it runs, and is cut down to what its results need."""
    wanted: list[Any] = dataclasses.field(default_factory=list)
    """The expressions that become the names by which the program asks that step for results."""
    offers: dict[int, dict[Any, tuple[int, int]]] = dataclasses.field(default_factory=dict)
    """For each run, by its identity: the frame and the value of the path in each of those."""


class Sites:
    def __init__(
        self, flow: Flow, sessions: Sessions, imports: Imports, selective: Collection[str]
    ) -> None:
        """`selective` has the keys of the calls for which no plain step could be written."""
        self._flow, self._project = flow, flow.project
        project, runs = flow.project, dict[Any, list[Run]]()
        for run in project.survey.runs:
            runs.setdefault(project.node_at(run.frame, run.span), []).append(run)
        self.all: dict[ast.Call, Site] = {}
        self._graph_names = {
            path_of(node).rpartition(".")[2]
            for node in project.walk(ast.Name, ast.Attribute)
            if project.holds(node, Kind.TENSOR, Kind.OP, Kind.VARIABLE, Kind.INITIALIZER)
        }
        for call in filter(is_running, project.walk(ast.Call)):
            owner = call.func.value
            is_session = sessions.is_gone(owner) or sessions.is_monitored(owner)
            is_session |= call in runs and project.holds(owner, Kind.LIBRARY)
            if (
                call in runs
                or is_session
                or (not project.types_at(owner) and self._looks_like_one(call))
            ):
                self.all[call] = Site(
                    call, *fetches_and_feed(call, is_session), runs.get(call, []), call in runs
                )
                self.all[call].is_monitored = sessions.is_monitored(owner)
        self.loops = {c for c in project.walk(ast.Call) if imports.in_tensorflow(c.func) in LOOPS}
        """The calls that start one of TensorFlow's own loops."""
        searches = (call for call in project.walk(ast.Call) if method_name(call) == "minimize")
        owners = {call: getattr(call.func, "value", call) for call in searches}
        self.loops |= {c for c in owners if project.is_a(owners[c], "ScipyOptimizerInterface")}
        for call in (call for call in self.loops if method_name(call) == "train"):
            given = argument(call, 0, "train_op"), None, runs.get(call, []), call in runs
            self.all[call] = Site(call, *given, is_handed_over=True)
        for loop in project.walk(ast.For):
            if (call := call_run_in_turn(loop)) in self.all:
                self.all[call].loop, self.all[call].fetches = loop, loop.iter
        for site in self.all.values():
            if any(run.fetched == BY_NAME for run in site.runs):
                what = "This call fetches a tensor by its name."
                raise CannotRewrite(project.place(site.call), what, "Give it the tensor itself.")
            self._exempt_what_is_made_for(site)
        for site in self.all.values():
            site.runs = site.runs or self._foreseen(site)
            site.is_eager = self._is_eager(site)
            is_open = is_added_to_unseen(project, site.fetches) and not site.is_eager
            wanted = wanted_in(project, site.fetches) if site.is_reached else []
            is_conceded = project.key_of(site.call) in selective and not site.is_eager
            if is_conceded or (is_open and wanted):
                site.is_selective, site.wanted = True, wanted
                site.runs = self._offering_all(site) if wanted else site.runs

    def _offering_all(self, site: Site) -> list[Run]:
        """Returns the runs as if each had fetched all that the program can ask for there."""
        found: dict[Any, Run] = {}
        for run in site.runs:
            paths = (split(leaf)[0] for leaf in site.wanted)
            offers = {path: own for path in paths if (own := self._held_for(run, path))[1]}
            fetched = self._listed([value for _, value in offers.values()])
            alike = (other for other in site.runs if same_command(other.frame, run.frame))
            fed = tuple(dict.fromkeys(key for other in alike for key in other.fed))
            key = tuple(value for _, value in offers.values())
            whole = found.setdefault(key, dataclasses.replace(run, fetched=fetched, fed=fed))
            site.offers.setdefault(id(whole), offers)
        return list(found.values())

    def _held_for(self, run: Run, path: Any) -> tuple[int, int]:
        """Returns the frame in which a path is read for a run, and what it holds there."""
        project, frames = self._project, self._project.survey.frames
        function = project.source(path).function_of(path)
        near = [
            frame for frame in self._flow.stack(run.frame) if project.functions[frame] is function
        ]
        others = [frame for frame in project.frames_of[function] if same_command(frame, run.frame)]
        owner = frames[run.frame].first_argument
        others.sort(key=lambda frame: frames[frame].first_argument == owner)
        frame = next(iter(near or others[::-1]), None) or self.frame_for(path)
        events = (project.survey.events[time] for time in project.events.get(path, ()))
        seen = [event.value for event in events if event.frame == frame and event.value]
        end = len(project.survey.events)
        if not frame or not same_command(frame, run.frame):
            return PLAIN, PLAIN
        return frame, seen[-1] if seen else self._flow.lookup(frame, path_of(path), end)

    def _listed(self, parts: list[int]) -> int:
        values = self._project.survey.values
        values[number := max(values) + 1] = Value(
            Kind.CONTAINER, "list", -1, tuple(enumerate(parts))
        )
        return number

    def frame_for(self, node: ast.AST) -> int | None:
        """Returns a frame of the function around a node, and makes one up if it never ran."""
        project = self._project
        source = project.source(node)
        function = source.function_of(node)
        if project.frames_of[function] or isinstance(function, ast.Module):
            return next(reversed(project.frames_of[function]), None)
        owner, outer = source.parent(function), self.frame_for(function)
        objects = [n for n, v in project.survey.values.items() if v.kind is Kind.OBJECT]
        instances = [
            n for n in objects if getattr(owner, "name", "") in project.value(n).name.split()
        ]
        is_method = isinstance(owner, ast.ClassDef)
        if outer is None or (is_method and not instances):
            return None
        near = instances[-1] if is_method else outer
        command = near // NUMBERS_PER_COMMAND
        frame = max(n for n in project.survey.frames if n // NUMBERS_PER_COMMAND == command) + 1
        first = instances[-1] if is_method else project.survey.frames[outer].first_argument
        project.survey.frames[frame] = Frame(
            source.path, function.lineno, "", PLAIN if is_method else outer, True, first
        )
        project.functions[frame] = function
        project.frames_of[function].append(frame)
        for parameter in parameters(function):
            used = {
                n.attr
                for n in ast.walk(function)
                if isinstance(n, ast.Attribute) and path_of(n.value) == parameter.arg
            } & self._graph_names
            fitting = [
                n
                for n in objects
                if used
                and used <= project.survey.attributes.get(n, {}).keys()
                and n // NUMBERS_PER_COMMAND == command
            ]
            if len({project.value(n).name for n in fitting}) == 1:
                self._flow.guesses[frame, parameter.arg] = fitting[0]
        return frame

    def value_of(self, node: Any, frame: int) -> int:
        """Returns what an expression that never ran would hold."""
        project = self._project
        if seen := project.values_at(node):
            return seen[-1]
        if path := path_of(node):
            found = self._flow.lookup(frame, path, len(project.survey.events))
            only = self.only_value(node) if not found else None
            return self.value_of(only, frame) if only else found
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            return dict(project.value(self.value_of(node.value, frame)).parts).get(
                node.slice.value, PLAIN
            )
        operands = node.values if isinstance(node, ast.Dict) else getattr(node, "elts", None)
        if operands is None:
            return PLAIN
        parts = [self.value_of(n, frame) for n in operands]
        return self._listed(parts) if all(parts) else PLAIN

    def only_value(self, node: ast.AST) -> Any:
        """Returns the expression behind a local name, if that is assigned just once."""
        if not isinstance(node, ast.Name):
            return None
        function = self._project.source(node).function_of(node)
        found = assignments_to(function, node.id)
        is_single = (
            len(found) == 1
            and isinstance(found[0], ast.Assign)
            and path_of(found[0].targets[0]) == node.id
        )
        return (
            found[0].value
            if is_single and node.id not in (p.arg for p in parameters(function))
            else None
        )

    def _looks_like_one(self, call: Any) -> bool:
        has_feed = any(keyword.arg in ("feed_dict", "session") for keyword in call.keywords)
        is_initializer = "initiali" in method_name(call.func.value)
        return (
            has_feed
            or is_initializer
            or path_of(call.func.value).rpartition(".")[2] in self._graph_names - {""}
        )

    def _exempt_what_is_made_for(self, site: Site) -> None:
        """Finds `update = weight.assign(value)` just before `sess.run(update)`, or in it."""
        project, flow = self._project, self._flow
        source = project.source(site.call)
        statement, made = source.statement_of(site.call), site.fetches
        body = source.body_of(statement)
        if (only := self.only_value(made)) and body[body.index(statement) - 1] is source.parent(
            only
        ):
            uses = [
                n
                for n in ast.walk(source.function_of(made))
                if isinstance(n, ast.Name) and n.id == made.id
            ]
            made = only if len(uses) == 2 else made
        if made is None or site.feed is not None or site.is_monitored or site.is_handed_over:
            return
        times = project.times_within(made)
        seen = {
            leaf for time in times for leaf in project.leaves(project.survey.events[time].value)
        }
        dynamic = {leaf for leaf in seen if flow.is_computed(leaf)}
        if all(flow.first_seen[leaf] in times for leaf in dynamic) and not any(
            flow.is_input(leaf) and leaf not in flow.fed for leaf in seen
        ):
            flow.exempt |= dynamic

    def _foreseen(self, site: Site) -> list[Run]:
        frame = self.frame_for(site.call)
        if (
            frame is None
            or site.fetches is None
            or not (fetched := self.value_of(site.fetches, frame))
        ):
            return []
        keys = self.keys_of(site.feed) if site.feed else []
        fed = [self.value_of(key, frame) for key in keys or ()]
        if keys is None:  # A function makes the feed, so it is taken to be like the others.
            fed = [
                n
                for n in self._flow.fed
                if n // NUMBERS_PER_COMMAND == frame // NUMBERS_PER_COMMAND
            ]
        return (
            [Run(frame, span_of(site.call), fetched, tuple(fed), len(self._project.survey.events))]
            if all(fed)
            else []
        )

    def keys_of(self, feed: Any) -> list[Any] | None:
        """Returns the expressions that are a feed's keys, if they all stand in its function."""
        if isinstance(feed, ast.Dict):
            return None if None in feed.keys else list(feed.keys)
        function, keys = self._project.source(feed).function_of(feed), list[Any]()
        statements = assignments_to(function, path_of(feed)) if path_of(feed) else []
        for statement in statements:
            target, value = getattr(statement, "targets", [None])[0], statement.value
            value = argument(value, 0) if isinstance(statement, ast.Expr) else value
            own = (
                [target.slice]
                if isinstance(target, ast.Subscript)
                else self.keys_of(value)
                if isinstance(value, ast.Dict)
                else None
            )
            if own is None:
                return None
            keys += own
        return keys if statements else None

    def _is_eager(self, site: Site) -> bool:
        flow, project = self._flow, self._project
        if site.runs:
            leaves = [leaf for run in site.runs for leaf in project.leaves(run.fetched)]
            if site.is_monitored and not all(map(flow.is_initializer, leaves)):
                return False  # Its hooks run too.
            is_fed = site.feed is not None and any(run.fed for run in site.runs)
            uses_its_feed = is_fed and not all(map(flow.is_initializer, leaves))
            return not uses_its_feed and not any(map(flow.is_computed, leaves))
        frame = self.frame_for(site.call)
        if site.feed is not None or frame is None or site.fetches is None:
            return False
        made = self.only_value(site.fetches) or site.fetches
        paths = [n for n in ast.walk(made) if path_of(n)]
        is_made_here = (
            isinstance(made, ast.Call)
            and method_name(made) in ("assign", "assign_add", "assign_sub", "zero_state")
        ) or "initiali" in method_name(made)
        return is_made_here and not any(flow.is_dynamic(self.value_of(n, frame)) for n in paths)

    def within(self, node: Any) -> bool:
        return any(inner in self.all for inner in own_nodes(ast.Module([node], [])))
