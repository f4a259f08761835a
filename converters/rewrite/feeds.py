"""Names a step's inputs, and turns the keys of the author's feeds into those names."""

import ast
import functools
import re
from typing import Any

from converters.rewrite.calls import method_name
from converters.rewrite.functions import Functions, last_name
from converters.rewrite.homes import Home, OutOfReach
from converters.rewrite.planning import Plan
from converters.rewrite.project import CannotRewrite, parameters
from lockstep_common.surveys import path_of


class Feeds:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._wirer = plan, plan.wirer
        self._project, self._flow = plan.wirer.project, plan.wirer.flow
        self.names: dict[int, str] = {}
        """The keyword for each declared value."""
        wirings = [wiring for own in plan.wirings.values() for wiring in own]
        for wiring in wirings:
            for root in (root for root in wiring.inputs if root not in self.names):
                others = {self.names.get(o) for w in wirings if root in w.inputs for o in w.inputs}
                name = wish = self._declared_name(root)
                number = 1
                while name in others or name in ("self", "tape"):
                    number += 1
                    name = f"{wish}_{number}"
                self.names[root] = name
        self._parts = {
            part: (root, suffix)
            for root in self.names
            for suffix, part in (*self._wirer.parts_of(root), ("", root))
        }
        self._parts |= {root: (root, "") for root in self.names}
        units = self._wirer.units.all()
        in_units = {n for unit in units for node in unit.nodes for n in ast.walk(node)}
        nodes = (node for node in self._key_nodes() if node not in in_units)
        self.keys = {node: held for node in nodes if (held := self._inputs_at(node))}
        """Each expression that stands as a feed's key, with the values that it held."""

    def _declared_name(self, root: int) -> str:
        events = self._project.survey.events
        symbols = [
            symbol
            for time, _, symbol in self._wirer.bindings.get(root, ())
            if events[time].is_write
        ]
        return last_name(
            next((s for s in symbols if "." in s), next(iter(symbols), "value"))
        ).lstrip("_")

    def _key_nodes(self) -> list[Any]:
        nodes = [key for node in self._project.walk(ast.Dict) for key in node.keys if key]
        nodes += [node.key for node in self._project.walk(ast.DictComp)]
        nodes += [node.slice for node in self._project.walk(ast.Subscript)]
        pairings = (
            c.args[0]
            for c in self._project.walk(ast.Call)
            if method_name(c) in ("dict", "update") and c.args
        )
        nodes += [call.args[0] for call in pairings if method_name(call) == "zip"]
        return [_without_name(n) for n in nodes if not isinstance(n, ast.Slice)]

    def _inputs_at(self, node: Any) -> list[int]:
        if isinstance(node, ast.Constant):
            tensors = (part for part in self._parts if part in self._flow.fed)
            return [n for n in tensors if self._project.value(n).name == node.value]
        held = self._held_at(node)
        leaves = [leaf for number in held for leaf in self._project.leaves(number)]
        are_inputs = all(leaf in self._parts or self._flow.is_input(leaf) for leaf in leaves)
        return held if leaves and are_inputs and self._flow.is_dynamic(held[0]) else []

    def _held_at(self, node: Any) -> list[int]:
        held = self._project.values_at(node)
        if (
            not held
            and not self._project.types_at(node)
            and (path_of(node) or isinstance(node, ast.Subscript))
        ):
            frame = self._wirer.units.sites.frame_for(node)
            held = [self._wirer.units.sites.value_of(node, frame)] if frame else []
        return held

    def keyword_of(self, node: Any) -> str | None:
        """Returns the name of the input that a key always stands for as a whole."""
        found = {
            self._parts.get(number, (0, "?")) for number in self.keys.get(_without_name(node), ())
        }
        names = {self.names[root] if not suffix else "" for root, suffix in found}
        return names.pop() or None if len(names) == 1 else None

    def key_for(self, root: int, suffix: str) -> str:
        """Returns the keyword that gives a step the part of an input at these subscripts."""
        return self.names[root] + re.sub(r"\['?(.*?)'?\]", r"/\1", suffix)

    def rewrite_keys(self, functions: Functions, spelled: set[ast.AST]) -> None:
        """Rewrites each key but those that are `spelled` as a call's keywords."""
        for node in (node for node in self.keys if node not in map(_without_name, spelled)):
            source = self._project.source(node)
            if _without_name(source.parent(node)) is node:
                source.replace(source.parent(node), functools.partial(source.of, node))
            if method_name(source.parent(node)) == "zip":
                finding = self._finding(node, functions)
                source.wrap(
                    node, lambda text, finding=finding: f"[{finding('each')} for each in {text}]"
                )
            elif keyword := self.keyword_of(node):
                source.replace(node, f'"{keyword}"')
            elif isinstance(node, ast.Constant):
                root, suffix = self._parts[self.keys[node][0]]
                source.replace(node, f'"{self.key_for(root, suffix)}"')
            elif template := self._template(node):
                source.replace(node, template)
            elif all(
                number not in self._parts for number in self.keys[node]
            ) and not self._project.has_run(node):
                source.replace(node, f'"{self._declared_name(self.keys[node][0])}"')
            else:
                source.wrap(node, self._finding(node, functions))
        self._rewrite_inner_keys()
        self._rename_dicts()

    def _rewrite_inner_keys(self) -> None:
        project = self._project
        for node in self._key_nodes() if self._flow.inner_inputs else ():
            leaves = [leaf for number in self._held_at(node) for leaf in project.leaves(number)]
            if leaves and self._flow.inner_inputs.issuperset(leaves):
                source, form = project.source(node), f"{project.faithful(node)}.key_of({{}})"
                if method_name(source.parent(node)) == "zip":
                    form = f"map({project.faithful(node)}.key_of, {{}})"
                if _without_name(source.parent(node)) is node:
                    source.replace(source.parent(node), functools.partial(source.of, node))
                source.wrap(node, form.format)

    def _template(self, node: Any) -> str | None:
        """Spells `inputs["a"][i]` as the key `f"inputs/a/{i}"`."""
        steps: list[str] = []
        while isinstance(node, ast.Subscript) and (
            isinstance(node.slice, ast.Constant) or path_of(node.slice)
        ):
            steps.insert(
                0,
                str(node.slice.value)
                if isinstance(node.slice, ast.Constant)
                else f"{{{path_of(node.slice)}}}",
            )
            node = node.value
        names = {self.names.get(number) for number in self._project.values_at(node)}
        if (
            len(names) != 1
            or None in names
            or not steps
            or not all(re.fullmatch(r"[\w{}. -]+", s) for s in steps)
        ):
            return None
        key = "/".join([str(names.pop()), *steps])
        return "f" * ("{" in key) + f'"{key}"'

    def _finding(self, node: Any, functions: Functions) -> Any:
        """Returns a function that spells the search for an expression among the inputs."""
        project, named = self._project, dict[str, str]()
        for time in project.events.get(node, ()):
            event = project.survey.events[time]
            home = Home(self._wirer, functions, event.frame, False, time + 1)
            try:
                roots = (
                    self._parts[leaf][0]
                    for leaf in project.leaves(event.value)
                    if leaf in self._parts
                )
                named |= {
                    self.names[root]: home.value(root)
                    for root in roots
                    if self.names[root] not in named
                }
                if len(set(named.values())) < len(named):
                    raise OutOfReach
            except OutOfReach:
                what = "This key stands for several inputs, whose names are out of its reach."
                error = CannotRewrite(project.place(node), what, "Feed each by its own name.")
                makers = (project.nodes[self._flow.first_seen[n]] for n in project.leaves_at(node))
                error.declarations = set(map(project.key_of, makers))
                raise error from None
            functions.apply(home.edits)
        inputs = ", ".join(f"{name}={path}" for name, path in named.items())
        faithful = project.faithful(node)
        return lambda text: f"{faithful}.key_of({text}, {inputs})"

    def _rename_dicts(self) -> None:
        """What was called a feed holds a step's inputs now."""
        project = self._project
        for source in project.sources.values():
            words = set(re.findall(r"\w+", source.original))
            new = next(
                name
                for name in ("inputs", "step_inputs", "fed_inputs")
                if name not in words or name == "fed_inputs"
            )

            def renamed(name: str, new: str = new) -> str:
                return name.removesuffix("feed_dict") + new

            functions = {f.name for f in project.walk(ast.FunctionDef)}
            for node in ast.walk(source.tree):
                name = (
                    getattr(node, "id", None)
                    or getattr(node, "attr", None)
                    or getattr(node, "arg", None)
                    or ""
                )
                if name.endswith("feed_dict") and name not in functions:
                    shared = (
                        not isinstance(node, ast.Name)
                        or name in (p.arg for p in parameters(source.function_of(node)))
                        or name in self._imported(source)
                    )
                    own = name.removesuffix("feed_dict") + "fed_inputs" if shared else renamed(name)
                    source.wrap(node, functools.partial(_renamed, node, name, own))

    def _imported(self, source: Any) -> set[str]:
        return {
            alias.name
            for node in ast.walk(source.tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }


def _without_name(key: Any) -> Any:
    """Returns `x` for `x.name`, which feeds the same."""
    return key.value if isinstance(key, ast.Attribute) and key.attr == "name" else key


def _renamed(node: ast.AST, old: str, new: str, text: str) -> str:
    if isinstance(node, ast.Attribute):
        return text.removesuffix(old) + new
    return text.replace(old, new, 1)
