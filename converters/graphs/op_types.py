"""Families of graph ops."""

import re

from converters.internals import definition_of
from lockstep_common import op_kinds


def _family(names: str) -> frozenset[str]:
    return frozenset(names.split())


FLOAT_TYPES = (1, 2, 14, 19)
"""float32, float64, bfloat16 and float16, as `DataType` numbers them."""
STRING_TYPE, BOOL_TYPE, RESOURCE_TYPE = 7, 10, 20
HANDLE_TYPES = ("resource", "variant")
"""The dtypes of tensors that hold no array."""

VARIABLES = op_kinds.VARIABLES
PLACEHOLDERS = _family("Placeholder PlaceholderV2")
READERS = op_kinds.READERS
"""These wait for an input pipeline that nobody starts."""
DRAWS = op_kinds.DRAWS
RANDOM = DRAWS - {"RandomShuffle"}
SHAPE_ONLY = _family("Shape ShapeN Size Rank ZerosLike OnesLike VariableShape")

TRANSPARENT = _family(
    """Identity ReadVariableOp Switch Merge Enter Exit Cast StopGradient PlaceholderWithDefault
    CheckNumerics EnsureShape Snapshot Print PreventGradient"""
)
"""These hand on their input's values."""
COPIES = _family("Identity ReadVariableOp")
ALIASES = _family("Identity Switch Enter StopGradient Reshape ExpandDims Squeeze")
"""These share their input's memory, so a later write to a reference variable shows through."""
LAYOUT = _family("Reshape Squeeze ExpandDims Transpose SpaceToBatchND BatchToSpaceND")
PASS_THROUGH = TRANSPARENT | LAYOUT
"""These hand on their input's values, possibly rearranged."""
REDUCTIONS = _family("Sum Mean Max Min Prod L2Loss All Any")

ADDITIONS = _family("Add AddV2 BiasAdd BiasAddV1")
ARITHMETIC = ADDITIONS | _family("Sub Mul RealDiv Div")
SELECTS = _family("Select SelectV2")
ROOTS = _family("Rsqrt Sqrt")
FUSED_NORMS = _family("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
PRODUCTS = _family("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum")
CONVOLUTIONS = _family("Conv2D Conv3D")
TRANSPOSED_CONVOLUTIONS = _family("Conv2DBackpropInput Conv3DBackpropInputV2")
DEPTHWISE_CONVOLUTIONS = _family("DepthwiseConv2dNative")
LOOKUPS = _family("Gather GatherV2 ResourceGather")
LSTM_BLOCKS = _family("LSTMBlockCell BlockLSTM")

POOLS = _family("MaxPool MaxPoolV2 AvgPool MaxPool3D AvgPool3D")
RESIZES = _family("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
PADS = _family("Pad PadV2 MirrorPad")
JOINS = _family("Concat ConcatV2")
SCORES = _family("Softmax LogSoftmax Sigmoid")
ACTIVATIONS = SCORES | _family("Relu Relu6 LeakyRelu Elu Selu Tanh Softplus Softsign Maximum")

WINDOWED = CONVOLUTIONS | TRANSPOSED_CONVOLUTIONS | DEPTHWISE_CONVOLUTIONS | POOLS
DECISIONS = SCORES | _family("ArgMax TopK TopKV2")
"""What a port may leave out at the very end."""
PYTHON_CALLS = op_kinds.PYTHON_CALLS
TABLE_LOOKUPS = op_kinds.TABLE_LOOKUPS
KNOWN_TABLE = "_lockstep_known_table"
"""The attribute that marks a lookup in one of a graph's `vocabularies`."""

_STORING = _family("Save SaveV2 SaveSlices IsVariableInitialized VarIsInitializedOp")
_REPORTING = re.compile(r"\w*Summary(V2)?|Assert|PrintV2|StringFormat")
_KEEPING_ONLY_VARIABLES = VARIABLES | _family(
    "ReadVariableOp ResourceGather VariableShape Assert If While StatefulPartitionedCall"
)
_LASTING_ONE_RUN = ("TensorArray", "Stack")


def stores(op_type: str) -> bool:
    return op_type in _STORING or op_kinds.writes_a_variable(op_type)


def is_bookkeeping(op_type: str) -> bool:
    """Returns whether an op stores or reports values, and does not compute the network's."""
    return stores(op_type) or is_report(op_type)


def is_report(op_type: str) -> bool:
    return bool(_REPORTING.fullmatch(op_type))


def keeps_other_state(op_type: str) -> bool:
    """Returns whether an op may carry more than variables from run to run, as a random one does."""
    if op_type in _KEEPING_ONLY_VARIABLES or op_type.startswith(_LASTING_ONE_RUN):
        return False
    definition = definition_of(op_type)
    return not op_kinds.writes_a_variable(op_type) and (not definition or definition.is_stateful)


def is_known(op_type: str) -> bool:
    """Returns whether this TensorFlow has the op."""
    return definition_of(op_type) is not None
