"""Writes the step for one call of a Session, in the nearest place that reaches its parts."""

import ast
import dataclasses
import re
from typing import Any

from converters.rewrite.feeds import Feeds
from converters.rewrite.functions import Functions, called, last_name
from converters.rewrite.homes import Home, OutOfReach, owner_in_fetches
from converters.rewrite.links import Fixed, Gathered, Input, Instance, Link, Output, flattened
from converters.rewrite.planning import late_calls
from converters.rewrite.project import CannotRewrite, is_method
from converters.rewrite.results import Results
from converters.rewrite.wanted import names_for
from converters.rewrite.wiring import Wirer, Wiring
from lockstep_common.surveys import Kind, path_of

_TRAINING = re.compile(
    r"_*(train(ing)?|optim(i[sz]er?)?|opt|minimize|update|solver)(_op|_step|er)?", re.I
)


@dataclasses.dataclass
class Step:
    name: str
    frame: int
    is_method: bool
    statement: Any
    """The one after which it is defined, unless it is a method."""


class Steps:
    def __init__(self, wirer: Wirer, functions: Functions, feeds: Feeds) -> None:
        self._wirer, self._functions, self._feeds = wirer, functions, feeds
        self._project, self._flow = wirer.project, wirer.flow
        self._names: dict[tuple[Any, str], str] = {}
        self._wishes: dict[str, list[Any]] = {}
        self._substitutes: dict[Any, str] = {}
        self._editable: set[Any] = set()

    def step_for(self, wiring: Wiring, results: Results) -> Step:
        drafts = []
        for home, statement in self._homes(wiring):
            try:
                drafts.append((self._text(wiring, results, home), home, statement))
            except OutOfReach:
                continue
        if not drafts:
            what = "No place reaches all the parts of the network that this call runs."
            raise CannotRewrite(
                self._project.place(wiring.site.call), what, "Keep them in one object."
            )
        text, home, statement = min(drafts, key=lambda draft: draft[1].cost)
        self._functions.apply(home.edits)
        scope = self._scope = home.source.parent(home.function) if home.is_method else home.function
        if (scope, text) not in self._names:
            name = self._names[scope, text] = self._new_name(self._wish(wiring, results), scope)
            gap = "\n" * (1 + isinstance(scope, ast.Module))
            definition = text.replace("\1", name)
            if home.is_method:
                home.source.after(home.function, f"\n{definition}")
            else:
                home.source.after(statement, gap + definition + gap)
        return Step(self._names[scope, text], home.frame, home.is_method, statement)

    def _new_name(self, wish: str, scope: Any) -> str:
        """Two classes may each have a step of one name, so that a loop can take either."""
        scopes = self._wishes.setdefault(wish, [])
        is_shared = scopes and isinstance(scope, ast.ClassDef) and self._scope_is_new(wish)
        name = scopes[0][1] if is_shared else self._project.new_name(wish)
        scopes.append((scope, name))
        self._functions.made_up.add(name)
        return name

    def _wish(self, wiring: Wiring, results: Results) -> str:
        wirer, acting, plain = self._wirer, list[str](), list[str]()
        for link in flattened(wiring.fetches.values()):
            if isinstance(link, Output):
                units = [
                    u
                    for u in link.instance.block.units
                    if link.symbol in (w.symbol for w in u.writes)
                ]
                has_effect = any(
                    wirer.has_effect(unit, reading=False) for unit in units
                ) and link.instance in late_calls(wirer, wiring)
                (acting if has_effect or self._is_an_op(link) else plain).append(
                    last_name(link.symbol).strip("_")
                )
            elif isinstance(link, Fixed):
                plain.append(last_name(link.symbol).strip("_"))
        trains = [name for name in acting if _TRAINING.fullmatch(name)]
        if trains and (trains[0] != "update" or any(i.block.takes_tape for i in wiring.calls)):
            return self._first_free(
                ["train_step", "train_on_batch", *(f"train_with_{name}" for name in plain[::-1])]
            )
        if acting:
            stem = re.sub(r"_(ops?|step)(?=_|$)", "", acting[0])
            return self._first_free(
                [f"{stem}_step", *(f"{stem}_step_with_{name}" for name in plain[::-1])]
            )
        names = plain or ["values"]
        return self._first_free([f"evaluate_{'_and_'.join(names[:count])}" for count in (1, 2, 3)])

    def _is_an_op(self, link: Output) -> bool:
        return any(
            self._project.holds(use.node, Kind.OP)
            for use in link.instance.block.writes[link.symbol]
        )

    def _first_free(self, wishes: list[str]) -> str:
        def is_shareable(wish: str) -> bool:
            return wish in self._wishes and self._scope_is_new(wish)

        return next(
            (wish for wish in wishes if self._project.is_free(wish) or is_shareable(wish)),
            wishes[0],
        )

    def _scope_is_new(self, wish: str) -> bool:
        return all(
            isinstance(scope, ast.ClassDef) and scope is not self._scope
            for scope, _ in self._wishes[wish]
        )

    def _homes(self, wiring: Wiring) -> list[tuple[Home, Any]]:
        project, wirer, run = self._project, self._wirer, wiring.run
        events = project.survey.events
        moments = [
            (wirer.time_of(i)[0], i.frame, i.block.units[-1].statement) for i in wiring.calls
        ]
        for root in wiring.inputs:
            time, frame, _ = next(
                (b for b in wirer.bindings.get(root, ()) if events[b[0]].is_write), (0, 0, "")
            )
            moments += [(time, frame, self._statement_at(project.nodes[time]))] * bool(frame)
        found = []
        _, frame, statement = max(
            moments, key=lambda m: (m[0], m[2].lineno), default=(0, run.frame, None)
        )
        for distance, own in enumerate([*self._flow.stack(frame), run.frame]):
            function = project.functions[own]
            if function is None:
                continue
            is_the_site = distance == len(list(self._flow.stack(frame)))
            if is_method(project.source(function), function):
                found.append(
                    (Home(wirer, self._functions, own, True, run.time, cost=distance), None)
                )
            if (
                (
                    statement is not None
                    and not is_the_site
                    and not isinstance(statement, ast.Return | ast.With | ast.If | ast.For)
                )
                or (statement is not None and distance == 0 and not is_the_site)
            ) and not isinstance(function, ast.Lambda):
                found.append(
                    (
                        Home(
                            wirer,
                            self._functions,
                            own,
                            False,
                            run.time,
                            cost=distance + is_method(project.source(function), function),
                        ),
                        statement,
                    )
                )
            call = project.call_of(own) if own else None
            statement = call and project.source(call).statement_of(call)
        usable = []
        for home, after in found:
            site = Home(wirer, self._functions, run.frame, False, run.time)
            try:
                if not home.is_method:
                    site.local(home.frame, next(iter(self._functions.made_up), "step"), after)
                elif not owner_in_fetches(project, wiring.site, [home.frame]):
                    site.member(home.frame, "step")
            except OutOfReach:
                continue
            home.cost += site.cost
            usable.append((home, after))
        return usable or found  # Then the call may still be handed its step.

    def _statement_at(self, node: Any) -> Any:
        """Returns the statement after which a node has run, also if it was moved."""
        statement = self._project.source(node).statement_of(node)
        blocks = (
            b
            for b in self._wirer.blocks.values()
            if statement in b.hoisted or any(statement in ast.walk(u.statement) for u in b.units)
        )
        return next((block.units[-1].statement for block in blocks), statement)

    def _text(self, wiring: Wiring, results: Results, home: Home) -> str:
        source, faithful = home.source, self._project.faithful(home.function)
        site = wiring.site
        has_literal = (
            site.feed is None or isinstance(site.feed, ast.Dict)
        ) and not site.is_selective
        roots = [root for root, is_fed in wiring.inputs.items() if is_fed or not has_literal]
        roots.sort(key=lambda root: self._flow.first_seen.get(self._project.leaves(root)[0], 0))
        names = {root: self._feeds.names[root] for root in roots}
        body = _Body(wiring, home, self._functions, names)
        lines = body.calls(late_calls(self._wirer, wiring), results.returned)
        plain = results.python_values()
        self._substitutes = {
            node: plain.get(node) or body.spell(wiring.fetches[node])
            for node in results.paths
            if node in wiring.fetches
        }
        if site.wanted:
            offered = {
                names_for(site.wanted)[path_of(node)]: own
                for node, own in self._substitutes.items()
            }
            arguments = ["wanted", *(f"{name}={own}" for name, own in offered.items())]
            lines.append(called(f"return {faithful}.chosen", arguments, source.indent) + "\n")
            plain, self._substitutes = {None: "wanted"}, {}
        else:
            lines += self._results(results, home)
        if len(lines) > 1 and lines[-1].startswith("return "):
            returned = lines[-1].removeprefix("return ").strip()
            if lines[-2].startswith(f"{returned} = "):
                lines[-2:] = [lines[-2].replace(f"{returned} = ", "return ", 1)]
        specs = [home.value(root) for root in roots]
        kind = f"{faithful}.{'selective_' * site.is_selective}step"
        if not home.is_method:
            decorator = called(f"@{kind}", specs, source.indent)
        elif specs == [f"self.{name}" for name in names.values()]:
            decorator = f"@{kind}"
        else:
            decorator = f"@{kind}(lambda self: [{', '.join(specs)}])"
        taken = [*["self"] * home.is_method, *names.values()]
        taken += ["*", *dict.fromkeys(plain.values())] if plain else []
        head = called("def \1", taken, 2 * source.indent)
        return f"{decorator}\n" + source.block(head, "".join(lines) or "pass\n")

    def _results(self, results: Results, home: Home) -> list[str]:
        """Spells the author's own expressions for the fetches, with each path replaced."""
        source = self._project.source(results.site.call)
        for node in set(results.paths) - self._editable:
            self._editable.add(node)
            source.wrap(node, lambda text, node=node: self._substitutes.get(node, text))
        for name, listing in results.listings.items():
            if name not in self._editable:
                self._editable.add(name)
                source.wrap(
                    name,
                    lambda text, listing=listing: (
                        source.alone(listing) if self._substitutes else text
                    ),
                )
        self._substitutes[None] = ""
        lines = [source.alone(node) + "\n" for node in results.done]
        texts = [source.alone(node) for node in results.kept]
        self._substitutes = {}
        if re.search(r"\btf\.", " ".join([*lines, *texts])):
            self._project.imported(home.function, "import tensorflow as tf")
        return [*lines, *[f"return {', '.join(texts)}\n"] * bool(texts)]


class _Body:
    def __init__(
        self, wiring: Wiring, home: Home, functions: Functions, inputs: dict[int, str]
    ) -> None:
        self._wiring, self._home, self._functions, self._inputs = wiring, home, functions, inputs
        self._locals: dict[tuple[Instance, str], str] = {}
        self._project = home.wirer.project

    def calls(self, late: list[Instance], returned: list[Link]) -> list[str]:
        wiring, source = self._wiring, self._home.source
        links = [*returned, *(link for given in wiring.calls.values() for link in given.values())]
        self._used = {
            (link.instance, link.symbol) for link in flattened(links) if isinstance(link, Output)
        }
        self._functions_called = {instance: self._home.block(instance) for instance in wiring.calls}
        early = [self._call(instance) for instance in wiring.calls if instance not in late]
        count = sum(len(unit.gradients) for instance in late for unit in instance.block.units)
        if count:
            self._project.imported(self._home.function, "import tensorflow as tf")
            head = f"with tf.GradientTape({'persistent=True' * (count > 1)}) as tape"
            early = [source.block(head, "".join(early) or "pass\n")]
        return early + [self._call(instance) for instance in late]

    def _call(self, instance: Instance) -> str:
        arguments = [
            *map(self.spell, self._wiring.calls[instance].values()),
            *["tape"] * instance.block.takes_tape,
        ]
        outputs = self._functions.outputs[instance.block]
        targets = [
            self._new_local(instance, s) if (instance, s) in self._used else "_" for s in outputs
        ]
        head = (
            f"{', '.join(targets)} = " * bool(set(targets) - {"_"})
            + self._functions_called[instance]
        )
        return called(head, arguments, self._home.source.indent) + "\n"

    def _new_local(self, instance: Instance, symbol: str) -> str:
        taken = {*self._inputs.values(), *self._locals.values(), "self", "tape", "tf", "faithful"}
        taken |= {text.partition(".")[0] for text in self._functions_called.values()}
        fixed = [
            link
            for given in (self._wiring.fetches, *self._wiring.calls.values())
            for link in flattened(given.values())
        ]
        taken |= {link.symbol.partition(".")[0] for link in fixed if isinstance(link, Fixed)}
        taken |= {
            self._home.value(root).partition(".")[0]
            for root in self._wiring.inputs
            if root not in self._inputs and self._has_default(root)
        }
        name = wish = last_name(symbol)
        number = 1
        while name in taken:
            number += 1
            name = f"{wish}_{number}"
        self._locals[instance, symbol] = name
        return name

    def _has_default(self, root: int) -> bool:
        ops = (self._project.value(leaf).op for leaf in self._project.leaves(root))
        return any(self._home.wirer.flow.ops[op].type != "Placeholder" for op in ops)

    def spell(self, link: Link) -> str:
        if isinstance(link, Output):
            return self._locals[link.instance, link.symbol] + link.suffix
        if isinstance(link, Fixed):
            return self._home.fixed(link)
        if isinstance(link, Gathered):
            if link.kind == "dict":
                return (
                    "{"
                    + ", ".join(f"{key!r}: {self.spell(part)}" for key, part in link.parts)
                    + "}"
                )
            listed = ", ".join(self.spell(part) for _, part in link.parts)
            return (
                f"[{listed}]"
                if link.kind == "list"
                else f"({listed}{',' * (len(link.parts) == 1)})"
            )
        if isinstance(link, Input) and link.root not in self._inputs:
            if not self._has_default(link.root):
                return "None"
            faithful = self._project.faithful(self._home.function)
            return f"{faithful}.defaults({self._home.value(link.root)}){link.suffix}"
        return self._inputs[link.root] + link.suffix if isinstance(link, Input) else link
