"""Replaces each call of a Session by a step's call, or by a plain read or assignment."""

import ast
from typing import Any

from converters.rewrite.calls import argument, operand
from converters.rewrite.feeds import Feeds
from converters.rewrite.fetch_lists import check_fetch_lists
from converters.rewrite.flow import assignments_to
from converters.rewrite.functions import Functions
from converters.rewrite.homes import Home, OutOfReach, owner_in_fetches
from converters.rewrite.links import Fixed
from converters.rewrite.planning import Plan
from converters.rewrite.project import CannotRewrite, parameters
from converters.rewrite.reach import is_for_other_settings
from converters.rewrite.results import Results
from converters.rewrite.sites import Site
from converters.rewrite.steps import Step, Steps
from converters.rewrite.units import is_a_branch
from converters.rewrite.wanted import replace_by_names
from converters.rewrite.wiring import Wiring
from lockstep_common.surveys import Kind, Run, changed_paths, path_of

NOT_REACHED = "This call was not reached, and so is not ported."
NOT_BUILT = "These settings do not lead to this call, so it is not ported."


class Running:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._wirer, self._project = plan, plan.wirer, plan.wirer.project
        self._feeds = Feeds(plan)
        self.results = {
            site: Results(plan.wirer, site, own) for site, own in plan.wirings.items() if own
        }
        ends = [end for site in plan.wirings for end in (site.fetches, *site.wanted)]
        ends += [
            listing for results in self.results.values() for listing in results.listings.values()
        ]
        replaced = {n for end in filter(None, ends) for n in ast.walk(end)}
        replaced |= {
            n for key in self._feeds.keys if self._feeds.keyword_of(key) for n in ast.walk(key)
        }
        returned = [link for results in self.results.values() for link in results.returned]
        inputs = {root for own in plan.wirings.values() for wiring in own for root in wiring.inputs}
        replaced -= {n for n in replaced if inputs.intersection(self._project.values_at(n))}
        fetches = (p for own in plan.wirings.values() for w in own for p in w.fetches.items())
        replaced -= {n for node, link in fetches if isinstance(link, Fixed) for n in ast.walk(node)}
        self._functions = Functions(plan, returned, replaced)
        self._steps = Steps(plan.wirer, self._functions, self._feeds)
        self.step_names: dict[Site, set[str]] = {}

    def rewrite(self) -> None:
        self._functions.write()
        spelled: set[ast.AST] = set()
        for site in sorted(
            self._wirer.units.sites.all.values(),
            key=lambda s: (not s.is_reached, s.runs[0].time if s.runs else 0),
        ):
            source = self._project.source(site.call)
            try:
                if site.is_eager:
                    self._rewrite_eager(site)
                elif site in self.results:
                    spelled.update(self._rewrite_step(site))
                else:
                    raise CannotRewrite(source.place(site.call), "", "")
            except CannotRewrite as error:
                if site.is_reached:
                    error.call_key = self._project.key_of(site.call)
                    raise
                what = NOT_BUILT if self._names_what_was_not_built(site) else NOT_REACHED
                source.replace(site.call, self._project.refusal(site.call, what, is_reached=False))
        self._feeds.rewrite_keys(self._functions, spelled)

    def _names_what_was_not_built(self, site: Site) -> bool:
        """Returns whether it needs a tensor of a branch not taken, or nothing leads to it."""
        project = self._project
        around = project.source(site.call).ancestors(site.call)
        guards = (own for own in around if isinstance(own, ast.If) and not is_a_branch(own))
        is_of_another_script = any(guards) and not project.is_script(project.source(site.call))
        if is_of_another_script or project.is_in_an_unused_class(site.call):
            return True
        if is_for_other_settings(self._wirer.flow, site.call):
            return True
        keys = (self._wirer.units.sites.keys_of(site.feed) if site.feed else None) or []
        parts = (node for own in (site.fetches, *keys) if own for node in ast.walk(own))
        for name in {path_of(node).rpartition(".")[2] for node in parts} - {""}:
            stores = [
                n
                for n in project.walk(ast.Name, ast.Attribute)
                if isinstance(n.ctx, ast.Store) and path_of(n).rpartition(".")[2] == name
            ]

            def is_passed(n: Any) -> bool:
                return (
                    not project.has_run(n)
                    and any(
                        project.survey.frames[f].name
                        for f in project.frames_of[project.source(n).function_of(n)]
                    )
                    and project.source(n).function_of(n)
                    is not project.source(site.call).function_of(site.call)
                )

            if stores and all(map(is_passed, stores)):
                return True
        return False

    def keywords(self, site: Site) -> dict[str, str]:
        """A sparse input's three tensors have `#0`, `#1` and `#2` after its keyword."""
        found: dict[str, str] = {}
        for root in (root for wiring in self._plan.wirings[site] for root in wiring.inputs):
            for suffix, part in (("", root), *self._wirer.parts_of(root)):
                keyword = self._feeds.key_for(root, suffix)
                value = self._project.value(part)
                own = [
                    (f"{keyword}#{n}", self._project.value(p))
                    for n, (_, p) in zip((1, 0, 2), value.parts, strict=False)
                ]
                found |= {
                    v.name: key
                    for key, v in (own if value.kind is Kind.TENSOR and own else [(keyword, value)])
                }
        return found

    def _rewrite_eager(self, site: Site) -> None:
        project, flow = self._project, self._wirer.flow
        source = project.source(site.call)
        fetches = site.call.args[0] if site.loop else site.fetches
        parent, faithful = source.parent(site.call), project.faithful(site.call)
        items = fetches.elts if isinstance(fetches, ast.List | ast.Tuple) else [fetches]

        def is_initializer(node: Any) -> bool:
            frame = site.runs[0].frame if site.runs else None
            leaves = project.leaves(self._wirer.units.sites.value_of(node, frame)) if frame else []
            return (
                all(map(flow.is_initializer, leaves)) if leaves else "initiali" in ast.unparse(node)
            )

        starting = [item for item in items if is_initializer(item)]
        if isinstance(parent, ast.Expr) or (
            starting and isinstance(parent, ast.Assign) and path_of(parent.targets[0]) == "_"
        ):
            acting = [
                item
                for item in items
                if item in starting or any(isinstance(n, ast.Call) for n in ast.walk(item))
            ]

            def lines() -> list[str]:
                return [
                    self._initializing(item, bool(site.loop))
                    if item in starting
                    else source.alone(item)
                    for item in acting
                ]

            beside = source.comment_beside(parent)
            source.instead_of(
                parent,
                lambda: (
                    "\n".join(own := [line for line in lines() if "no_initializer" not in line])
                    + beside * bool(own)
                ),
            )
        elif starting:
            for item in starting:
                source.wrap(item, lambda text: f"{text}()")
            source.replace(site.call, lambda: f"{faithful}.to_numpy({source.of(fetches)})")
        elif project.holds(fetches, Kind.VARIABLE, Kind.TENSOR) and not project.holds(
            fetches, Kind.CONTAINER
        ):
            source.replace(site.call, lambda: f"{operand(source, fetches)()}.numpy()")
        else:
            source.replace(site.call, lambda: f"{faithful}.to_numpy({source.of(fetches)})")

    def _initializing(self, node: Any, is_one_of_a_loop: bool) -> str:
        """Spells the statement that runs an initializer, or a list of them."""
        text, faithful = self._project.source(node).alone(node), self._project.faithful(node)
        if text.startswith(f"{faithful}.initializer("):
            return text.replace("initializer(", "initialize(", 1)
        is_many = self._project.holds(node, Kind.CONTAINER) and not is_one_of_a_loop
        return f"{faithful}.in_turn({text})()" if is_many else f"{text}()"

    def _rewrite_step(self, site: Site) -> list[ast.AST]:
        """Returns the keys of the feed that have become keywords."""
        source, results, wirings = (
            self._project.source(site.call),
            self.results[site],
            self._plan.wirings[site],
        )
        for wiring in wirings:
            check_fetch_lists(self._project, wiring)
        steps = [self._steps.step_for(wiring, results) for wiring in wirings]
        self.step_names[site] = {step.name for step in steps}
        callee = self._callee(site, wirings, steps)
        for name, listing in results.listings.items():
            uses = [
                n
                for n in ast.walk(source.function_of(name))
                if isinstance(n, ast.Name) and n.id == name.id and isinstance(n.ctx, ast.Load)
            ]
            if all(any(use in ast.walk(s.fetches) for s in self.results) for use in uses):
                source.instead_of(source.parent(listing), "")
            else:
                raise CannotRewrite(
                    source.place(name),
                    f"`{name.id}` lists fetches, and is used for more.",
                    "Write the list into the call.",
                )
        for item in results.initializers:
            statement = source.statement_of(site.call)
            source.before(statement, lambda item=item: self._initializing(item, False) + "\n")
        if site.is_handed_over:
            source.replace(site.fetches, callee)
            return []
        replace_by_names(self._project, site.wanted)
        feed = site.feed
        keys: list[Any] = feed.keys if isinstance(feed, ast.Dict) else [None]
        names = [key and self._feeds.keyword_of(key) for key in keys]

        def arguments() -> str:
            if feed is None:
                return ""
            if not all(names):
                return f"**{source.of(feed)}"
            return source.listed(
                feed,
                [
                    f"{name}={source.of(value)}"
                    for name, value in zip(names, feed.values, strict=True)
                ],
                len(callee),
            )

        plain = dict.fromkeys(f"{name}={path_of(n)}" for n, name in results.python_values().items())

        def call() -> str:
            wanted = [f"wanted={source.of(site.fetches)}"] if site.wanted else plain
            return f"{callee}({', '.join(filter(None, [*wanted, arguments()]))})"

        results.replace_call(call)
        return list(keys) if all(names) else []

    def _callee(self, site: Site, wirings: list[Wiring], steps: list[Step]) -> str:
        pairs = list(zip(steps, (wiring.run for wiring in wirings), strict=True))
        try:
            if len(self.step_names[site]) == 1:
                owner = owner_in_fetches(self._project, site, [step.frame for step in steps])
                if owner and all(step.is_method for step in steps):
                    return f"{owner}.{steps[0].name}"
                references = {self._reference(s, run.frame, run.time, site) for s, run in pairs}
                if len(references) == 1:
                    return references.pop()
        except CannotRewrite as error:
            try:
                return self._in_a_dict(site, pairs) or self._selected(site, wirings, steps)
            except CannotRewrite:
                raise error from None
        try:
            return self._selected(site, wirings, steps)
        except CannotRewrite:
            if reference := self._in_a_dict(site, pairs):
                return reference
            raise

    def _in_a_dict(self, site: Site, pairs: list[tuple[Step, Run]]) -> str:
        """Has a call that is given its ops in a dict find its step there, if it can."""
        homes = [Home(self._wirer, self._functions, run.frame, False, run.time) for _, run in pairs]
        key, references = min(self.step_names[site]), set()
        for home, (step, _) in zip(homes, pairs, strict=True):
            try:
                if step.is_method:
                    raise OutOfReach
                references.add(home.through_a_dict(step.frame, step.name, step.statement, key))
            except OutOfReach:
                return ""
        holders = {(step.frame, run.frame): step.name for step, run in pairs}
        if len(references) > 1 or any(holders[s.frame, run.frame] != s.name for s, run in pairs):
            return ""
        for home in homes:
            self._functions.apply(home.edits)
        return references.pop()

    def _reference(self, step: Step, frame: int, time: int, site: Site) -> str:
        home = Home(self._wirer, self._functions, frame, False, time)
        try:
            text = (
                home.member(step.frame, step.name)
                if step.is_method
                else home.local(step.frame, step.name, step.statement)
            )
        except OutOfReach:
            raise CannotRewrite(
                self._project.place(site.call),
                "This call cannot reach the network that it runs.",
                "Pass it the model's object.",
            ) from None
        self._functions.apply(home.edits)
        return text

    def _selected(self, site: Site, wirings: list[Wiring], steps: list[Step]) -> str:
        """Has a program that chooses its fetches choose a step. Returns what holds that."""
        source = self._project.source(site.call)
        function = source.function_of(site.call)
        nodes = [] if site.wanted else ast.walk(site.fetches)
        for node in (n for n in nodes if isinstance(n, ast.Name | ast.IfExp)):
            choosers = self._choosers(function, node)
            chosen: dict[Any, set[str]] = {}
            for wiring, step in zip(wirings, steps, strict=True):
                if (found := self._chooser_for(choosers, wiring)) is None:
                    break
                chosen.setdefault(found[0], set()).add(
                    self._reference(step, found[1], wiring.run.time, site)
                )
            else:
                if all(len(texts) == 1 for texts in chosen.values()) and self._is_one_choice(
                    choosers
                ):
                    for chooser in choosers:
                        self._replace_chooser(
                            chooser, node, next(iter(chosen.get(chooser, [None])))
                        )
                    return node.id if isinstance(node, ast.Name) else f"({source.of(node)})"
        what = "This call runs different things at different times, in a way that is not ported."
        raise CannotRewrite(source.place(site.call), what, "Give each its own call of the Session.")

    def _choosers(self, function: Any, node: Any) -> list[Any]:
        """Returns the expressions and statements that decide what a fetched name holds."""
        if isinstance(node, ast.IfExp):
            return [node.body, node.orelse]
        statements = assignments_to(function, node.id)
        names = [parameter.arg for parameter in parameters(function)]
        if node.id in names and not statements:
            calls = dict.fromkeys(
                self._project.call_of(frame) for frame in self._project.frames_of[function]
            )
            place = names.index(node.id) - (names[0] == "self")
            return [
                argument(call, place, node.id)
                for call in calls
                if isinstance(call, ast.Call) and argument(call, place, node.id)
            ]
        found = []
        for statement in statements:
            if not isinstance(statement.value, ast.IfExp):
                found.append(statement)
                continue
            targets = [path_of(own) for own in getattr(statement.targets[0], "elts", ())]
            for way in (statement.value.body, statement.value.orelse):
                is_paired = targets and isinstance(way, ast.Tuple | ast.List)
                found.append(vars(way)["elts"][targets.index(node.id)] if is_paired else way)
        return found

    def _chooser_for(self, choosers: list[Any], wiring: Wiring) -> tuple[Any, int] | None:
        """Returns the last of them whose value is among this call's fetches, and its frame."""
        project, fetched = self._project, wiring.run.fetched
        held = {fetched, *(part for _, part in self._wirer.parts_of(fetched))}
        for chooser in reversed(choosers):
            nodes = changed_paths(chooser) if isinstance(chooser, ast.stmt) else [chooser]
            events = (
                project.survey.events[t]
                for n in nodes
                for t in reversed(project.events.get(n, ()))
                if t < wiring.run.time
                and (project.survey.events[t].is_write or not isinstance(chooser, ast.stmt))
            )
            if (event := next((e for e in events if e.value in held), None)) is not None:
                return chooser, event.frame
        return None

    def _is_one_choice(self, choosers: list[Any]) -> bool:
        """Two conditions apart would have combinations that the run may not have met."""
        roots = set()
        for chooser in (c for c in choosers if isinstance(c, ast.stmt)):
            source = self._project.source(chooser)
            common = set(source.ancestors(choosers[0])).intersection(
                *(set(source.ancestors(c)) for c in choosers)
            )
            branches = [
                n for n in source.ancestors(chooser) if isinstance(n, ast.If) and n not in common
            ]
            roots.update(branches[-1:])
        return len(roots) <= 1 or all(
            isinstance(c, ast.Assign) and path_of(c.targets[0]) for c in choosers
        )

    def _replace_chooser(self, chooser: Any, node: Any, reference: str | None) -> None:
        source = self._project.source(chooser)
        is_first_part = (
            reference is None and isinstance(chooser, ast.stmt) and self._project.has_run(chooser)
        )
        text = reference or (
            None
            if is_first_part
            else self._project.refusal(
                chooser, "This choice was not reached, and so is not ported.", is_reached=False
            )
        )
        if is_first_part:  # A later statement always added to it.
            what = "These fetches were never run alone, and so are not ported."
            text = f"lambda **_: {self._project.refusal(chooser, what, is_reached=False)}"
        if not isinstance(chooser, ast.stmt):
            source.replace(chooser, str(text))
        elif isinstance(chooser, ast.Assign) and isinstance(chooser.targets[0], ast.Tuple):
            source.after(chooser, f"{node.id} = {text}\n")
        else:
            source.instead_of(chooser, f"{node.id} = {text}\n")
