"""Finds the optimizers that are no single op: TF1's sparse Adam and descent, and BERT's."""

from collections.abc import Iterator

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import Pattern, anything, made_by, number

Found = tuple[str, dict[str, str], list[Op]]
"""The kind, its tensors under the names of `Update`, and its writes."""

_ADD, _ASSIGN = op_types.ADDITIONS, ("Assign", "AssignVariableOp")


def _variable(name: str) -> Pattern:
    return made_by(op_types.VARIABLES, name=name)


def _rest(of: Pattern) -> Pattern:
    return made_by("Sub", number(""), of)


def _average(slot: str, beta: str, new: Pattern) -> Pattern:
    kept = made_by("Mul", number(beta), _variable(slot))
    return made_by(_ADD, kept, made_by("Mul", number(""), new), name=f"next_{slot}")


_SPARSE_ADAM = made_by(
    "RealDiv",
    made_by(
        "Mul",
        made_by(
            "RealDiv",
            made_by(
                "Mul", anything("learning_rate"), made_by("Sqrt", _rest(_variable("beta2_power")))
            ),
            _rest(_variable("beta1_power")),
        ),
        anything("m"),
    ),
    made_by(_ADD, made_by("Sqrt", anything("v")), anything("epsilon")),
)
_SPARSE_SHARE = made_by("Mul", anything("grad"), _rest(anything("beta")))
_DIRECTION = made_by(
    "RealDiv",
    _average("m", "beta1", anything("grad")),
    made_by(_ADD, made_by("Sqrt", _average("v", "beta2", made_by("Square"))), number("epsilon")),
)
_DECAYED = made_by(_ADD, _DIRECTION, made_by("Mul", number("weight_decay_rate"), _variable("var")))
_BERT = [
    made_by("Sub", _variable("var"), made_by("Mul", anything("learning_rate"), direction))
    for direction in (_DIRECTION, _DECAYED)
]


def written_out_updates(flow: Dataflow) -> Iterator[Found]:
    by_scope: dict[str, list[Op]] = {}
    for op in flow.ops:
        if op.type.removeprefix("Resource") == "ScatterAdd" or op.type in _ASSIGN:
            by_scope.setdefault(op.name.rpartition("/")[0], []).append(op)
    for op in flow.ops:
        if op.type in ("AssignSub", "AssignSubVariableOp"):
            yield from _sparse_adam(flow, op, by_scope.get(op.name.rpartition("/")[0], []))
        elif op.type in _ASSIGN:
            yield from _bert(flow, op)
        elif op.type == "ScatterSub" and "/update_" in op.name:
            product = flow.producer(op.inputs[2])
            if product.type == "Mul" and op.name.rpartition("/")[0] not in by_scope:
                names = ("var", "indices", "grad", "learning_rate")
                tensors = dict(zip(names, [*op.inputs[:2], *product.inputs], strict=True))
                yield "GradientDescent", tensors, [op]


def _sparse_adam(flow: Dataflow, move: Op, neighbours: list[Op]) -> Iterator[Found]:
    found = _SPARSE_ADAM.match(flow, move.inputs[1], through=op_types.COPIES)
    scatters = [op for op in neighbours if op.type not in _ASSIGN]
    if found and len(scatters) == 2 and len(neighbours) == 4:
        first, second = (
            _SPARSE_SHARE.match(flow, op.inputs[2], through=op_types.COPIES) for op in scatters
        )
        if first and second:
            found |= {"beta1": first["beta"], "beta2": second["beta"], "grad": first["grad"]}
            found |= {"var": move.inputs[0], "indices": scatters[0].inputs[1]}
            yield "Adam", found, [*neighbours, move]


def _bert(flow: Dataflow, move: Op) -> Iterator[Found]:
    matches = (rule.match(flow, move.inputs[1], through=op_types.COPIES) for rule in _BERT)
    found = next(filter(None, matches), None)
    if found and flow.variable_behind(move.inputs[0]) == flow.variable_behind(found["var"]):
        stores = [
            op
            for slot in "mv"
            for op in flow.users(flow.producer(found.pop(f"next_{slot}")))
            if op.type in _ASSIGN and [flow.variable_behind(op.inputs[0])] == [found[slot][:-2]]
        ]
        if len(stores) == 2:
            yield "AdamWeightDecay", found, [move, *stores]
