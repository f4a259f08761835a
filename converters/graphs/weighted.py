"""The ops at which weights meet the data."""

from collections.abc import Mapping

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.saved import Storage


def weighted_ops(flow: Dataflow, storage: Mapping[str, Storage]) -> dict[Op, set[str]]:
    """Each such op, with the checkpoint's names for its weights."""
    weighted: dict[Op, set[str]] = {}

    def is_weight(op: Op) -> bool:
        # What is left of a weight after a reduction is a penalty or a norm.
        return not flow.is_data(op.outputs[0]) and op.type not in op_types.REDUCTIONS

    for node, stored in storage.items():
        variable = flow.producer(f"{node}:0")
        if variable.setting("dtype") not in op_types.FLOAT_TYPES:
            continue
        for derived in flow.downstream([variable], is_weight):
            for op in (c for tensor in derived.outputs for c in flow.consumers(tensor)):
                if flow.is_data(op.outputs[0]):
                    weighted.setdefault(op, set()).add(stored.name)
    return weighted
