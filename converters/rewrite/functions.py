"""Writes each block as a function or a method, and builds it where its statements stood."""

import ast
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from converters.rewrite.blocks import Block, certain_writes
from converters.rewrite.calls import argument, method_name
from converters.rewrite.links import Output, flattened
from converters.rewrite.planning import Plan
from converters.rewrite.project import is_method, local_names, own_nodes, parameters
from converters.rewrite.units import LIFTED, Unit, is_a_branch
from lockstep_common.surveys import path_of

_WIDTH = 88


def called(head: str, arguments: Sequence[str], indent: str) -> str:
    """Spells a call, on several lines if it is long."""
    listed = ", ".join(arguments)
    if not listed or len(head) + len(listed) <= _WIDTH:
        return f"{head}({listed})"
    lines: list[str] = []
    for own in arguments:
        if lines and len(lines[-1]) + len(own) < _WIDTH:
            lines[-1] += f", {own}"
        else:
            lines.append(indent + own)
    return f"{head}(\n" + ",\n".join(lines) + ")"


def last_name(symbol: str) -> str:
    return symbol.rpartition(".")[2]


class Functions:
    def __init__(self, plan: Plan, returned: Iterable[Any], replaced: set[ast.AST]) -> None:
        """`returned` is what steps return, and `replaced` the paths in fetches and feeds."""
        self._plan, self._project = plan, plan.wirer.project
        self._replaced = replaced
        links = [
            link
            for wirings in plan.wirings.values()
            for w in wirings
            for given in w.calls.values()
            for link in given.values()
        ]
        self._linked = {
            (own.instance.block, own.symbol)
            for own in flattened([*links, *returned])
            if isinstance(own, Output)
        }
        self._kept: dict[tuple[Any, str], str] = {}
        self._set: set[tuple[Any, str]] = set()
        self._given: dict[Any, list[tuple[str, str]]] = {}
        """The parameters that each method now keeps, with their attributes."""
        self._applied: set[Any] = set()
        self._shown: Any = None
        self._local_at: dict[ast.AST, dict[str, str]] = {}
        self.outputs = {block: self._outputs_of(block) for block in plan.blocks}
        self.names = {block: self._name_for(block) for block in plan.blocks}
        self.made_up = set(self.names.values())
        """The names of new functions, which nothing else in the project has."""
        self.methods = {block for block in plan.blocks if self._can_be_a_method(block)}

    def write(self) -> None:
        for block in sorted(
            self._plan.blocks,
            key=lambda b: (b.units[0].statement.lineno, b.units[0].statement.col_offset),
        ):
            self._write(block)
        for function, pairs in self._given.items():
            lines = [", ".join(side) for side in zip(*pairs, strict=True)]
            is_short = len(lines[0]) + len(lines[1]) < _WIDTH
            text = "".join(
                f"{left} = {right}\n" for left, right in ([lines] if is_short else pairs)
            )
            self._project.source(function).first_in(function, text)
        self._lift_parameters()
        self._declare_optional_inputs()

    def apply(self, edits: dict[Any, Any]) -> None:
        """Makes those of a home's edits that have not been made."""
        for key in [key for key in edits if key not in self._applied]:
            self._applied.add(key)
            edits[key]()

    def _mentions(self, block: Block, symbol: str) -> list[Any]:
        """Returns the reads of a symbol that come after a block, or that might."""
        project, name = self._project, last_name(symbol)
        inside = {n for unit in block.units for node in unit.nodes for n in ast.walk(node)}
        if "." in symbol or isinstance(block.function, ast.Module):
            nodes = [
                n
                for n in self._by_name.get(name, ())
                if isinstance(n, ast.Attribute) or "." not in symbol
            ]
            nodes = [n for n in nodes if isinstance(n, ast.Attribute) or self._is_global(n)]
        else:
            nodes = [
                n
                for n in self._by_name.get(name, ())
                if isinstance(n, ast.Name) and block.function in project.source(n).ancestors(n)
            ]
        first = block.units[0].statement

        def is_earlier(n: Any) -> bool:
            return (
                project.source(n).function_of(n) is block.function
                and n.lineno < first.lineno
                and not self._plan.wirer.is_in_a_loop(block)
            )

        return [
            n
            for n in nodes
            if n not in inside and not is_earlier(n) and not self._is_rebound(n, block)
        ]

    def _is_rebound(self, node: Any, block: Block) -> bool:
        """Returns whether the read is of a later block's own value of that name."""
        owners = (b for b in self._plan.blocks if b is not block and node in self._reads_of(b))
        return any(node not in (use.node for use in b.incoming) for b in owners)

    def _reads_of(self, block: Block) -> set[Any]:
        return {use.node for unit in block.units for use in unit.reads}

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for node in self._project.walk(ast.Name, ast.Attribute):
            if isinstance(node.ctx, ast.Load) or isinstance(
                self._project.source(node).parent(node), ast.AugAssign
            ):
                found.setdefault(getattr(node, "id", None) or node.attr, []).append(node)
        return found

    def _is_global(self, node: ast.Name) -> bool:
        source = self._project.source(node)
        scopes = (n for n in source.ancestors(node) if isinstance(n, ast.FunctionDef | ast.Lambda))
        return all(node.id not in local_names(scope) for scope in scopes)

    def _is_used_outside(self, block: Block, symbol: str) -> bool:
        is_passed = any(
            symbol in b.parameters or any(u.symbol == symbol for u in b.incoming)
            for b in self._plan.blocks
            if b is not block
            and b.function is block.function
            and b.units[0].statement.lineno >= block.units[0].statement.lineno
        )
        is_passed |= any(
            last_name(own) == last_name(symbol)
            for given in self._plan.wirer.units.passed.values()
            for own in given.values()
        )
        is_lifted = any(
            unit.replaces and unit.writes[0].symbol == symbol for unit in block.units
        ) and not any(use.symbol == symbol for unit in block.units for use in unit.reads)
        return (
            is_passed
            or is_lifted
            or any(node not in self._replaced for node in self._mentions(block, symbol))
        )

    def _outputs_of(self, block: Block) -> list[str]:
        found = []
        for symbol, uses in block.writes.items():
            is_bound = any(not isinstance(getattr(use.node, "ctx", None), ast.Load) for use in uses)
            is_own = uses[0].is_dynamic or (
                "." not in symbol and is_bound and symbol not in self._shared(block)
            )
            if is_own and ((block, symbol) in self._linked or self._is_used_outside(block, symbol)):
                found.append(symbol)
        return found

    def _shared(self, block: Block) -> list[str]:
        """Returns the plain names that a block binds, but takes from its builder first."""
        incoming = {use.symbol.partition(".")[0] for use in block.incoming if not use.is_dynamic}
        first = block.units[0].statement
        incoming |= {
            s
            for s in block.uncertain
            if self._project.is_assigned_before(s, first) and self._mentions(block, s)
        }
        bound = (
            s
            for s, uses in block.writes.items()
            if any(isinstance(getattr(u.node, "ctx", None), ast.Store) for u in uses)
        )
        return [s for s in bound if s in incoming and "." not in s and s not in block.parameters]

    def _name_for(self, block: Block) -> str:
        wirer = self._plan.wirer
        written = [s for s, uses in block.writes.items() if uses[0].is_dynamic]
        chosen = [s for s in self.outputs[block] if s in written] or written

        def is_summary(symbol: str) -> bool:
            return "sum" in symbol.lower() or "merged" in symbol

        acting = [unit for unit in block.units if wirer.has_effect(unit, reading=False)]
        has_gradients = block.takes_tape or any(map(wirer.has_gradients, block.units))
        if acting and (has_gradients or len(block.units) < 3):
            last = acting[-1]
            name = last_name(last.writes[-1].symbol).strip("_") if last.writes else "updates"
            return self._project.new_name(f"apply_{name}")
        computed = [s for s in chosen if not is_summary(s)]
        telling = [s for s in computed if re.search("loss|cost|logit", last_name(s), re.I)]
        name = last_name((telling or computed or chosen or ["summaries"])[-1]).strip("_")
        return self._project.new_name(f"compute_{name}")

    def _captured(self, block: Block) -> list[str]:
        """Returns the builder's own plain names that a block reads."""
        roots = (
            use.symbol.partition(".")[0]
            for use in block.incoming
            if use.symbol not in block.parameters
        )
        return [
            root
            for root in dict.fromkeys(roots)
            if root in local_names(block.function) - {"self"} and root not in block.parameters
        ]

    def _can_be_a_method(self, block: Block) -> bool:
        source, function = self._project.source(block.function), block.function
        if (
            not is_method(source, function)
            or self._plan.wirer.is_in_a_loop(block)
            or self._shared(block)
        ):
            return False
        if source.function_of(source.parent(function)) is not source.tree or any(
            name in block.writes for name in self._captured(block)
        ):
            return False
        stores = [
            n
            for n in own_nodes(function)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        ]
        first, given = (
            block.units[0].statement,
            {parameter.arg for parameter in parameters(function)},
        )
        for name in self._captured(block):
            own = [n for n in stores if n.id == name]
            hoisted = [n for n in own if source.statement_of(n) in block.hoisted]
            around = set(source.ancestors(first))
            is_certain = (
                name in given
                or not own
                or any(
                    all(a in around or not is_a_branch(a) for a in source.ancestors(n)) for n in own
                )
                or all(
                    source.parent(source.statement_of(n)) not in around
                    and isinstance(source.parent(source.statement_of(n)), ast.If)
                    and source.parent(source.statement_of(n)).orelse
                    for n in own
                )
            )
            if not is_certain or any(n.lineno >= first.lineno and n not in hoisted for n in own):
                return False
        return True

    def attribute_for(self, function: Any, name: str, claims: bool = True) -> tuple[str, bool]:
        """Returns the attribute for a method's local name, and whether it has yet to be set."""
        if (function, name) not in self._kept:
            self._kept[function, name] = self._free_attribute(function, name)
        is_new = (function, name) not in self._set
        self._set.update([(function, name)] * claims)
        return self._kept[function, name], is_new

    def global_for(self, function: Any, name: str) -> str:
        """Returns the module's name for a function's local one."""
        if (function, name) not in self._kept:
            self._kept[function, name] = self._project.new_name(
                f"{function.name.strip('_')}_{name}"
            )
        return self._kept[function, name]

    def _free_attribute(self, function: Any, name: str) -> str:
        source = self._project.source(function)
        owner = source.parent(function)
        bases = (path_of(base) for own in self._project.walk(ast.ClassDef) for base in own.bases)
        has_heirs = owner.name in map(last_name, bases)
        is_in_a_family = has_heirs or any(path_of(base) != "object" for base in owner.bases)
        stores = [
            n
            for n in self._project.walk(ast.Attribute)
            if n.attr == name
            and isinstance(n.ctx, ast.Store)
            and path_of(n.value) == "self"
            and (self._project.source(n) is source or is_in_a_family)
        ]
        statement = (
            self._project.source(stores[0]).statement_of(stores[0]) if len(stores) == 1 else None
        )
        is_there = (
            statement in function.body
            and isinstance(statement, ast.Assign)
            and _gives(statement, name)
        )
        is_taken = (
            stores
            or any(
                name in [n.name]
                for n in self._project.walk(ast.FunctionDef)
                if is_method(self._project.source(n), n)
            )
            or any(own == name and other is not function for (other, _), own in self._kept.items())
        )
        self._set.update([(function, name)] * is_there)
        return (
            name
            if is_there or name in self.made_up or not is_taken
            else self._project.new_name(f"_{name}")
        )

    def _write(self, block: Block) -> None:
        project, source = self._project, self._project.source(block.function)
        name, outputs, faithful = (
            self.names[block],
            self.outputs[block],
            project.faithful(block.function),
        )
        taken, first = self._local_names(block), block.units[0].statement
        left = {s for unit in block.units for s in self._plan.wirer.units.left_by(unit.statement)}
        local = {symbol: own for symbol, own in taken.items() if symbol not in left}
        keeping = self._keep_captured(block) if block in self.methods else ""
        for unit in block.units:
            self._rename(unit, local)
            self._use_the_tape(unit)
        if block.hoisted or keeping:
            source.before(first, lambda: "".join(map(source.lines_of, block.hoisted)) + keeping)

        def definition() -> str:
            given = [
                *["self"] * (block in self.methods),
                *(taken[s] for s in block.parameters),
                *["tape"] * block.takes_tape,
            ]
            word = "global" if isinstance(block.function, ast.Module) else "nonlocal"
            lines = [f"{word} {', '.join(shared)}\n"] if (shared := self._shared(block)) else []
            lines += [f"{s} = {taken[s]}\n" for s in block.parameters if s in left]
            unset = [
                s
                for s in outputs
                if s in block.uncertain
                and s not in block.parameters
                and self._is_conditional(block, s)
            ]
            lines += [f"{local.get(symbol, symbol)} = None\n" for symbol in unset]
            lines += [self._lines_of(unit, local) for unit in block.units]
            returned = ", ".join(local.get(symbol, symbol) for symbol in outputs)
            is_last = len(outputs) == 1 and re.match(
                rf"(#.*\n|\n)*{returned} = [^=]*?[^\w =].*\n\Z", lines[-1]
            )
            if is_last:
                lines[-1] = re.sub(rf"(?m)^{returned} = ", "return ", lines[-1], count=1)
            lines += [f"return {returned}\n"] * bool(outputs and not is_last)
            return f"@{faithful}.compact\n" + source.block(
                called(f"def {name}", given, 2 * source.indent), "".join(lines)
            )

        is_kept = [self._is_used_outside(block, symbol) for symbol in outputs]
        targets = ", ".join(s if keeps else "_" for s, keeps in zip(outputs, is_kept, strict=True))
        function = f"self.{name}" if block in self.methods else name
        head = f"{targets} = " * any(is_kept) + f"{faithful}.build"
        building = called(head, [function, *block.parameters], source.indent) + "\n"
        if block in self.methods:
            source.after(block.function, lambda: "\n" + definition())
            source.before(first, building)
        else:
            gap = "\n" * (1 + isinstance(block.function, ast.Module))
            source.before(first, lambda: gap + definition() + gap + building)
        for statement in (
            *block.hoisted,
            *(u.statement for u in block.units if u.replaces is None),
        ):
            source.instead_of(statement, "", keeps_comments=False)

    def _is_conditional(self, block: Block, symbol: str) -> bool:
        return any(
            isinstance(outer, ast.If)
            and any(outer in ast.walk(n) for u in block.units for n in u.nodes)
            for use in block.writes[symbol]
            for outer in self._project.source(use.node).ancestors(use.node)
        )

    def _keep_captured(self, block: Block) -> str:
        """Has a method read its builder's names as attributes. Returns the lines that set those."""
        source, function, lines = self._project.source(block.function), block.function, []
        for name in self._captured(block):
            attribute, is_new = self.attribute_for(function, name)
            nodes = [n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == name]
            stores = [n for n in nodes if isinstance(n.ctx, ast.Store)]
            is_plain = all(isinstance(source.parent(n), ast.Assign) for n in stores) and not any(
                name in b.writes for b in self._plan.blocks if b.function is function
            )
            if is_new and not stores and name in (p.arg for p in parameters(function)):
                self._given.setdefault(function, []).append((f"self.{attribute}", name))
            elif (
                is_new
                and stores
                and is_plain
                and name not in (p.arg for p in ast.walk(function) if isinstance(p, ast.arg))
            ):
                for node in nodes:
                    source.replace(node, f"self.{attribute}")
            elif is_new:
                lines.append(f"self.{attribute} = {name}\n")
            reads = (
                use.node
                for unit in block.units
                for use in unit.reads
                if use.symbol not in block.parameters
            )
            for inner in {
                n for read in reads if path_of(read) for n in ast.walk(read)
            }.intersection(nodes):
                source.replace(inner, f"self.{attribute}")
        return "".join(lines)

    def _local_names(self, block: Block) -> dict[str, str]:
        """Returns what the function calls each dynamic symbol. Attributes become plain names."""
        symbols = [
            *block.parameters,
            *(s for s, uses in block.writes.items() if uses[0].is_dynamic),
        ]
        taken = {
            n.id
            for unit in block.units
            for node in unit.nodes
            for n in ast.walk(node)
            if isinstance(n, ast.Name)
        }
        taken |= {s for s in symbols if "." not in s} | {"tape", "self"}
        found = {}
        for symbol in dict.fromkeys(symbols):
            name = last_name(symbol)
            while "." in symbol and name in taken:
                name += "_"
            found[symbol] = name
            taken.add(name)
        return found

    def _rename(self, unit: Unit, local: dict[str, str]) -> None:
        source = self._project.source(unit.statement)
        for node in (inner for own in unit.nodes for inner in ast.walk(own)):
            self._local_at[node] = local
            if isinstance(node, ast.Attribute) and path_of(node) in local:
                source.replace(node, local[path_of(node)])
        if unit.replaces is not None:
            name = unit.writes[0].symbol
            source.wrap(unit.replaces, lambda text: text if self._shown is unit else name)

    def _use_the_tape(self, unit: Unit) -> None:
        source = self._project.source(unit.statement)
        for call in unit.gradients:
            if method_name(call) == "gradients":
                parts = argument(call, 0, "ys"), argument(call, 1, "xs")
                source.replace(
                    call, lambda parts=parts: f"tape.gradient({', '.join(map(source.of, parts))})"
                )
            else:
                source.add(call, "tape=tape")

    def _lines_of(self, unit: Unit, local: dict[str, str]) -> str:
        source = self._project.source(unit.statement)
        is_first = (
            next(u for b in self._plan.blocks for u in b.units if u.statement is unit.statement)
            is unit
        )
        stays = all(
            u.replaces is not None
            for b in self._plan.blocks
            for u in b.units
            if u.statement is unit.statement
        )
        comments = source.comments_above(unit.statement) * (is_first and not stays)
        if unit.spell is None:
            return comments + source.lines_of(unit.statement, with_comments=False)
        self._shown = unit
        lifted = {LIFTED: source.alone(unit.replaces)} if unit.replaces is not None else {}
        self._shown = None
        own = {
            use.symbol: f"self.{self._kept[key]}"
            for use in unit.reads
            if not use.is_dynamic
            and (key := (source.function_of(unit.statement), use.symbol)) in self._kept
        }
        text = unit.spell(local | lifted | own)
        beside = (
            re.search(r"\s+#.*", source.comment_beside(unit.statement))
            if is_first and not stays
            else None
        )
        return comments + (text[:-1] + beside[0] + "\n" if beside else text)

    def _lift_parameters(self) -> None:
        """Gives a function that stays whole the dynamic values that it took from around it."""
        units, names = self._plan.wirer.units, dict[Any, dict[str, str]]()
        for function, symbols in units.lifted.items():
            source = self._project.source(function)
            taken = {n.id for n in ast.walk(function) if isinstance(n, ast.Name)} | local_names(
                function
            )
            own = names[function] = {
                s: last_name(s) + "_" * ("." in s and last_name(s) in taken) for s in symbols
            }
            for name in own.values():
                source.add(function, f"{name}=None")
            for node in ast.walk(function):
                self._local_at[node] = own
                if isinstance(node, ast.Attribute) and path_of(node) in own:
                    source.replace(node, own[path_of(node)])
        for call, given in units.passed.items():
            function, local = units.callee_of[call], self._local_at.get(call, {})
            for symbol, own_symbol in given.items():
                self._project.source(call).add(
                    call, f"{names[function][symbol]}={local.get(own_symbol, own_symbol)}"
                )

    def _declare_optional_inputs(self) -> None:
        """Sets an input to None before the branch that may declare it, as a block names it."""
        units, done = self._plan.wirer.units, set[Any]()
        wanted = {symbol for block in self._plan.blocks for symbol in block.parameters}
        for call in filter(units.is_declaration, self._project.walk(ast.Call)):
            source = self._project.source(call)
            statement, function = source.statement_of(call), source.function_of(call)
            branches = [
                n
                for n in source.ancestors(call)
                if isinstance(n, ast.If) and is_a_branch(n) and source.function_of(n) is function
            ]
            symbol = path_of(statement.targets[0]) if isinstance(statement, ast.Assign) else ""
            if (
                branches
                and symbol in wanted
                and (function, symbol) not in done
                and not self._project.is_assigned_before(symbol, branches[-1])
            ):
                if symbol not in certain_writes(branches[-1]):
                    source.before(branches[-1], f"{symbol} = None\n")
                done.add((function, symbol))


def _gives(statement: ast.Assign, name: str) -> bool:
    """Returns whether it is as `self.name = name`, alone, in a chain or among others."""
    target, value = statement.targets[0], statement.value
    pairs = (
        zip(target.elts, value.elts, strict=False)
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        else [(target, value)]
    )
    is_chained = {f"self.{name}", name} <= set(map(path_of, statement.targets))
    return is_chained or any(
        (path_of(left), path_of(right)) == (f"self.{name}", name) for left, right in pairs
    )
