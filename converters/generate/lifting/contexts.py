"""Tells which branches and loops each op of a graph lies in."""

import dataclasses
from typing import Any

from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op, node_name

BODY = "body"
BRANCHES = ("else_branch", "then_branch")
"""In the order of a `Switch` op's outputs."""
Context = tuple[tuple[Any, str], ...]
"""From the outside in, each branch or loop and which part of it."""
_COPIES = frozenset({"Identity"})


@dataclasses.dataclass(frozen=True)
class Carried:
    """A loop variable."""

    first: str
    following: str
    key: str


class Contexts:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._of: dict[Op, Context] = {}
        self._ports: dict[str, Context] = {}
        self.conditions: dict[Any, str] = {}
        """The tensor that decides each branch or loop."""
        for op in flow.ops:
            self._of[op] = (
                self._in_function(op) if op.in_function or op.caller else self._locate(op)
            )

    def of(self, op: Op) -> Context:
        """Returns where an op's results lie."""
        return self._of.get(op, ())

    def of_tensor(self, tensor: str) -> Context:
        return self._ports.get(tensor) or self.of(self._flow.producer(tensor))

    def branches(self, merge: Op) -> tuple[Any, dict[str, str]]:
        """Returns the branching that a `Merge` ends, and what each side gives it."""
        if merge.caller:
            return merge.caller.name, dict(zip(BRANCHES, merge.inputs, strict=True))
        depth = len(self.of(merge))
        ends = {self.of_tensor(t)[depth:][:1]: t for t in merge.inputs}
        sides = {end[0][1]: tensor for end, tensor in ends.items() if end}
        return next((end[0][0] for end in ends if end), None), sides

    def carried(self, op: Op) -> Carried | None:
        """Returns the loop variable that an op stands for, inside its loop or after it."""
        flow = self._flow
        if op.caller and op.type in ("Enter", "Exit"):
            is_exit = op.type == "Exit"
            index = op.outputs[0].rpartition(":")[2] if is_exit else op.name.rpartition("_")[2]
            following = flow.producer(f"{op.caller.name}:{index}").inputs[0]
            key = f"{op.caller.name}/argument_{index}"
            is_unchanged = node_name(flow.origin(following, _COPIES)) == key
            return None if is_unchanged else Carried(op.caller.inputs[int(index)], following, key)
        if op.type == "Exit" or (op.type == "Switch" and self._is_of_a_loop(op)):
            return self.carried(flow.producer(op.inputs[0]))
        sources = {flow.producer(t).type: flow.producer(t) for t in op.inputs if op.type == "Merge"}
        if "Enter" in sources and (
            step := sources.get("NextIteration") or sources.get("RefNextIteration")
        ):
            return Carried(sources["Enter"].inputs[0], step.inputs[0], op.name)
        return None

    def loop_of(self, op: Op) -> Context:
        """Returns the body of the loop that an op enters, turns or leaves."""
        if op.caller:
            return (*op.caller.within, (op.caller.name, BODY))
        return self.of_tensor(op.inputs[0]) if op.type == "Exit" else self.of(op)

    def _is_of_a_loop(self, switch: Op) -> bool:
        return self._flow.producer(switch.inputs[1]).type == "LoopCond"

    def _in_function(self, op: Op) -> Context:
        if op.type == "LoopCond":
            self.conditions[op.within[-1][0]] = op.inputs[0]
        elif op.caller and op.type == "Merge":
            self.conditions[op.caller.name] = op.caller.inputs[0]
        return self.loop_of(op) if op.caller and op.type == "Enter" else op.within

    def _locate(self, op: Op) -> Context:
        flow = self._flow
        around = max(map(self.of_tensor, [*op.inputs, *op.controls]), key=len, default=())
        if op.type == "Enter":
            return (*around, (op.setting("frame_name"), BODY))
        if op.type == "LoopCond":
            self.conditions[around[-1][0]] = op.inputs[0]
        if op.type == "Switch" and not self._is_of_a_loop(op):
            named = op.inputs[1] if "pred_id" in op.inputs[1].rpartition("/")[2] else op.name
            condition = flow.origin(op.inputs[1], _COPIES)
            key = condition, named.rpartition("/")[0], op in flow.gradient_ops
            self.conditions[key] = condition
            self._ports |= {
                t: (*around, (key, b)) for t, b in zip(op.outputs, BRANCHES, strict=True)
            }
        is_end = op.type == "Exit" or (op.type == "Merge" and around[-1:] and not self.carried(op))
        return around[:-1] if is_end else around
