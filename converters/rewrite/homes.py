"""Finds the expressions by which one place in a program reaches what another place made."""

import ast
import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from converters.rewrite.flow import same_command
from converters.rewrite.functions import Functions
from converters.rewrite.links import Fixed, Instance
from converters.rewrite.project import Project, is_method, local_names
from converters.rewrite.sites import Site
from converters.rewrite.units import is_a_branch
from converters.rewrite.wiring import Wirer
from lockstep_common.surveys import PLAIN, Kind


class OutOfReach(Exception):
    pass


def owner_in_fetches(project: Project, site: Site, frames: list[int]) -> str | None:
    """Returns the author's expression for the object of these frames, such as a loop's `net`."""
    owners = {project.survey.frames[frame].first_argument for frame in frames}
    nodes = list(ast.walk(site.fetches))
    if any(isinstance(node, ast.comprehension | ast.Call) for node in nodes):
        return None
    paths = [node.value for node in nodes if isinstance(node, ast.Attribute)]
    found = {ast.unparse(path) for path in paths if owners <= set(project.values_at(path))}
    return found.pop() if len(found) == 1 else None


@dataclasses.dataclass
class Home:
    """A place for new code: in a frame's function, or in a further method of its class."""

    wirer: Wirer
    functions: Functions
    frame: int
    is_method: bool
    time: int
    edits: dict[Any, Callable[[], Any]] = dataclasses.field(default_factory=dict)
    """What must change elsewhere for its expressions to work, each under a key of its own."""
    cost: int = 0

    def __post_init__(self) -> None:
        self._project, self._flow = self.wirer.project, self.wirer.flow
        self.function = self._project.functions[self.frame]
        self.source = self._project.source(self.function)

    def block(self, instance: Instance) -> str:
        block = instance.block
        name = self.functions.names[block]
        if block in self.functions.methods:
            return self.member(instance.frame, name) + self._which_build(instance)
        try:
            return self.local(instance.frame, name, block.units[-1].statement)
        except OutOfReach:
            self.cost += 100
            return self.through_a_dict(instance.frame, name, block.units[-1].statement, name)

    def _which_build(self, instance: Instance) -> str:
        """Returns the subscript that tells apart the networks which one object's method builds."""
        project, frames = self._project, self._project.survey.frames
        builds = [
            frame
            for frame in project.frames_of[instance.block.function]
            if frames[frame].first_argument == frames[instance.frame].first_argument
            and (frame, instance.block.units[0]) in self.wirer.first_time
            and self.wirer.time_of(Instance(frame, instance.block))[0] < self.time
        ]
        if len(builds) < 2 or instance.frame not in builds:
            return ""
        stacks = [set(self._flow.stack(frame)) for frame in builds]
        calls = [project.call_of(f) for f in set.union(*stacks) - set.intersection(*stacks)]
        around = [set(project.source(call).ancestors(call)) for call in calls if call]
        choices = set.union(*around) - set.intersection(*around)
        if len(set(calls)) >= len(builds) and not any(map(is_a_branch, choices)):
            return f"[{builds.index(instance.frame)}]"
        if instance.frame != builds[-1]:  # Its number would depend on the settings.
            raise OutOfReach
        return ""

    def member(self, frame: int, name: str) -> str:
        return f"{self.object(self._project.survey.frames[frame].first_argument)}.{name}"

    def fixed(self, link: Fixed) -> str:
        """Spells a symbol of any frame."""
        root, dot, rest = link.symbol.partition(".")
        owner, _, attribute = link.symbol.rpartition(".")
        held = self._flow.lookup(link.frame, owner, self.time) if owner and link.frame else PLAIN
        if self._project.value(held).kind in (Kind.OBJECT, Kind.MODULE):
            return f"{self.object(held)}.{attribute}"
        frame: int | None = link.frame
        while frame and root not in local_names(self._project.functions[frame]):
            frame = self._flow.enclosing_frame(frame)
        if not link.frame:
            raise OutOfReach
        if frame is None:  # It came with a star import.
            frame = self._outermost(link.frame)
        return self.local(frame, root, None) + dot + rest

    def value(self, number: int) -> str:
        """Spells a declared input, by the first of its names that can be reached."""
        events, found = self._project.survey.events, []
        for time, frame, symbol in self.wirer.bindings.get(number, ()):
            latest = self._flow.last_time(frame, symbol, self.time)
            if (
                time < self.time
                and latest is not None
                and events[latest].value == number
                and events[time].is_write
            ):
                trial = dataclasses.replace(self, edits={}, cost=0)
                try:
                    found.append((trial.fixed(Fixed(frame, symbol)), trial))
                except OutOfReach:
                    continue
        if not found:
            raise OutOfReach
        text, chosen = min(found, key=lambda pair: pair[1].cost)
        self.edits |= chosen.edits
        self.cost += chosen.cost
        return text

    def local(self, frame: int, name: str, statement: Any) -> str:
        """Spells a name that a frame's function binds, at `statement` if that is new."""
        project = self._project
        function = project.functions[frame]
        source = project.source(function)
        if isinstance(function, ast.Module):
            return self._global(source, frame, name)
        if not self.is_method and frame in self._lexical_frames():
            return name
        statement = statement or self._last_binding(function, name)
        place = (
            (lambda text: source.after(statement, text))
            if statement
            else (lambda text: source.first_in(function, text))
        )
        self.cost += 1
        if is_method(source, function):

            def keep() -> None:
                attribute, is_new = self.functions.attribute_for(function, name)
                if is_new:
                    place(f"self.{attribute} = {name}\n")

            self.edits[function, name] = keep
            return self.member(frame, self.functions.attribute_for(function, name, claims=False)[0])
        is_single = sum(same_command(other, frame) for other in project.frames_of[function]) == 1
        if (
            not is_single
            and len({self.wirer.project.survey.frames[f].call for f in project.frames_of[function]})
            > 1
        ):
            raise OutOfReach
        self.cost += 10
        shared = (
            name if name in self.functions.made_up else self.functions.global_for(function, name)
        )

        def share() -> None:
            source.first_in(function, f"global {shared}\n")
            if shared != name:
                place(f"{shared} = {name}\n")

        self.edits[function, name] = share
        return self._global(source, frame, shared)

    def through_a_dict(self, frame: int, name: str, statement: Any, key: str) -> str:
        """Spells a step that its frame hands on in a dict of ops, as this place gets those."""
        project = self._project
        function = project.functions[frame]
        source = project.source(function)
        for holder in self._flow.names_seen_in(frame):
            number = self._flow.lookup(frame, holder, self.time)
            bound = self._last_binding(function, holder)
            if bound and project.value(number).name == "dict":
                with contextlib.suppress(OutOfReach):
                    path = self.object(number)
                    break
        else:
            raise OutOfReach
        last = max(statement, bound, key=lambda own: own.lineno)
        if source.body_of(statement) is not source.body_of(last):  # The step may be in a branch.
            if isinstance(function, ast.Module):
                raise OutOfReach
            self.edits[function, name, None] = lambda: source.first_in(function, f"{name} = None\n")
        line = f'{holder}["{key}"] = {name}\n'
        self.edits[function, line] = lambda: source.after(last, line)
        return f'{path}["{key}"]'

    def object(self, number: int) -> str:
        """Spells one of the author's objects or modules."""
        project, flow = self._project, self._flow
        own = project.survey.frames[self.frame].first_argument
        pending = [("self", own)] * bool(own)
        for frame in [self._outermost(self.frame)] if self.is_method else self._lexical_frames():
            names = [*flow.names_seen_in(frame), *(n for f, n in flow.guesses if f == frame)]
            if isinstance(project.functions[frame], ast.Module):
                names += project.survey.attributes.get(flow.module_of(frame), {})
            start = frame if self.is_method else self.frame
            pending += [
                (name, flow.lookup(start, name, self.time))
                for name in names
                if not name.startswith("_lockstep")
            ]
        seen = set()
        for path, held in pending:
            if held == number:
                self.cost += path.count(".") + (path != "self" and self.is_method) * 3
                return path
            if held not in seen and path.count(".") < 3:
                seen.add(held)
                pending += [
                    (f"{path}.{name}", part)
                    for name, part in project.survey.attributes.get(held, {}).items()
                    if not name.startswith("__")
                ]
                pending += [
                    (f"{path}[{key!r}]", part)
                    for key, part in project.value(held).parts
                    # How many a list holds may be a setting, unless the author counts on it too.
                    if isinstance(key, str) or f"{path}[{key}]" in self.source.original
                ]
        raise OutOfReach

    def _global(self, source: Any, frame: int, name: str) -> str:
        if source is self.source:
            return name
        try:
            return f"{self.object(self._flow.module_of(frame))}.{name}"
        except OutOfReach:
            if self._project.is_script(source):
                raise
        module = source.name.removesuffix(".py").removesuffix("/__init__")
        folder = next(
            s.name.rpartition("/")[0]
            for s in self._project.sources.values()
            if self._project.is_script(s)
        )
        module = module.removeprefix(f"{folder}/").replace("/", ".")
        self.cost += 2
        self.edits[self.source, module] = lambda: self._project.imported(
            self.function, f"import {module}"
        )
        return f"{module}.{name}"

    def _lexical_frames(self) -> list[int]:
        frames = [self.frame]
        while (outer := self._flow.enclosing_frame(frames[-1])) is not None:
            frames.append(outer)
        return frames

    def _outermost(self, frame: int) -> int:
        while (outer := self._flow.enclosing_frame(frame)) is not None:
            frame = outer
        return frame

    def _last_binding(self, function: Any, name: str) -> Any:
        source = self._project.source(function)
        stores = [
            n
            for n in ast.walk(function)
            if isinstance(n, ast.Name)
            and n.id == name
            and isinstance(n.ctx, ast.Store)
            and source.function_of(n) is function
        ]
        if not stores:
            return None
        statement = source.statement_of(max(stores, key=lambda n: n.lineno))
        blocks = (
            b
            for b in self.wirer.blocks.values()
            if any(statement in ast.walk(s) for s in (*b.hoisted, *(u.statement for u in b.units)))
        )
        return next((block.units[-1].statement for block in blocks), statement)
