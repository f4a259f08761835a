"""The ops through which values enter a graph, and those through which its variables change."""

import re

READERS = frozenset(
    """IteratorGetNext IteratorGetNextSync MultiDeviceIteratorGetNextFromShard QueueDequeue
    QueueDequeueV2 QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2
    ReaderRead ReaderReadV2 ReaderReadUpTo ReaderReadUpToV2 Unstage""".split()  # noqa: SIM905
)
VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
PYTHON_CALLS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
TABLE_LOOKUPS = frozenset(
    {"LookupTableFind", "LookupTableFindV2", "LookupTableSize", "LookupTableSizeV2"}
)
DRAWS = frozenset(
    """RandomUniform RandomStandardNormal TruncatedNormal RandomUniformInt Multinomial
    RandomShuffle""".split()  # noqa: SIM905
)

_WRITING = re.compile(
    r"(Resource)?(Sparse)?Apply\w+|Assign\w*|CountUpTo|(Resource)?Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)"
)


def writes_a_variable(op_type: str) -> bool:
    return bool(_WRITING.fullmatch(op_type))
