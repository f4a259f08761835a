"""The public TF2 call for each op that has one with the same numbers and the same gradient.

In a form, `{0}` is an input, `{all}` the list of them, and `{axis}` an attribute. After a form come
the attributes that are added as keywords where they are not the default. An op with any other
setting is written with `tf.raw_ops`.
"""

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Digamma Equal Erf Erfc
    Exp Expm1 Floor Identity IsFinite IsInf IsNan L2Loss Lgamma Log Log1p LogSoftmax Maximum Minimum
    NotEqual OnesLike Rank Reciprocal Relu Relu6 Reshape Rint Round Rsqrt Sigmoid Sign Sin Sinh
    Softmax Softplus Softsign Sqrt Square SquaredDifference StopGradient Tan Tanh Tile Transpose
    ZerosLike ExpandDims Fill Range Slice Pad BroadcastTo ClipByValue GatherNd ScatterNd ReverseV2
    InvertPermutation SegmentSum SegmentMean SegmentMax SegmentMin UnsortedSegmentSum Xdivy
    UnsortedSegmentMax UnsortedSegmentMin Cholesky Cross Roll"""
SAME_NAME = frozenset(_SAME_NAME.split())

_TABLE = """
Sum | tf.reduce_sum({0}, {1}) | keep_dims=keepdims
Mean | tf.reduce_mean({0}, {1}) | keep_dims=keepdims
Max | tf.reduce_max({0}, {1}) | keep_dims=keepdims
Min | tf.reduce_min({0}, {1}) | keep_dims=keepdims
Prod | tf.reduce_prod({0}, {1}) | keep_dims=keepdims
All | tf.reduce_all({0}, {1}) | keep_dims=keepdims
Any | tf.reduce_any({0}, {1}) | keep_dims=keepdims
ArgMax | tf.argmax({0}, {1}) | output_type
ArgMin | tf.argmin({0}, {1}) | output_type
Cumsum | tf.cumsum({0}, {1}) | exclusive reverse
Cumprod | tf.math.cumprod({0}, {1}) | exclusive reverse
AddN AccumulateNV2 | tf.add_n({all})
Inv | tf.math.reciprocal({0})
DivNoNan | tf.math.divide_no_nan({0}, {1})
MulNoNan | tf.math.multiply_no_nan({0}, {1})
Cast | tf.cast({0}, {DstT})
SelectV2 | tf.where({0}, {1}, {2})
Where | tf.where({0})
CheckNumerics | tf.debugging.check_numerics({0}, {message})
EnsureShape | tf.ensure_shape({0}, {shape})
Shape VariableShape | tf.shape({0}) | out_type
ShapeN | tf.shape_n({all}) | out_type
Size | tf.size({0}) | out_type
Squeeze | tf.squeeze({0}) | squeeze_dims=axis
Pack | tf.stack({all}) | axis
Unpack | tf.unstack({0}, {num}) | axis
ConcatV2 | tf.concat({but_last}, {last})
Concat | tf.concat({but_first}, {0})
Split | tf.split({1}, {num_split}, {0})
SplitV | tf.split({0}, {1:tensor}, {2}, {num_split})
StridedSlice | tf.strided_slice({0}, {1}, {2}, {3}) | begin_mask end_mask ellipsis_mask \
new_axis_mask shrink_axis_mask
Gather | tf.gather({0}, {1})
GatherV2 | tf.gather({0}, {1}, axis={2}) | batch_dims
PadV2 | tf.pad({0}, {1}, constant_values={2})
MirrorPad | tf.pad({0}, {1}, {mode})
OneHot | tf.one_hot({0}, {1}, {2}, {3}) | axis
LinSpace | tf.linspace({0}, {1}, {2})
Unique | tf.unique({0}) | out_idx
TopKV2 | tf.math.top_k({0}, {1}) | sorted
InTopKV2 | tf.math.in_top_k({1}, {0}, {2})
InTopK | tf.math.in_top_k({1}, {0}, {k})
DynamicPartition | tf.dynamic_partition({0}, {1}, {num_partitions})
ReverseSequence | tf.reverse_sequence({0}, {1}, {seq_dim}) | batch_dim=batch_axis
MatMul | tf.matmul({0}, {1}) | transpose_a transpose_b
BatchMatMul BatchMatMulV2 | tf.matmul({0}, {1}) | adj_x=adjoint_a adj_y=adjoint_b
MatrixBandPart | tf.linalg.band_part({0}, {1}, {2})
MatrixDiag | tf.linalg.diag({0})
MatrixDiagPart | tf.linalg.diag_part({0})
MatrixInverse | faithful.inverse({0:tensor}) | adjoint
MatrixDeterminant | faithful.determinant({0:tensor})
Elu | faithful.elu({0:tensor})
Selu | faithful.selu({0:tensor})
Xlogy | faithful.xlogy({0}, {1})
Diag | tf.linalg.tensor_diag({0})
DiagPart | tf.linalg.tensor_diag_part({0})
LeakyRelu | tf.nn.leaky_relu({0}, {alpha})
Conv2D | tf.nn.conv2d({0}, {1}, {strides}, {padding}) | dilations
Conv2DBackpropInput | tf.nn.conv2d_transpose({2}, {1}, {0}, {strides}, {padding})
MaxPool | tf.nn.max_pool2d({0}, {ksize}, {strides}, {padding})
AvgPool | tf.nn.avg_pool2d({0}, {ksize}, {strides}, {padding})
MaxPool3D | tf.nn.max_pool3d({0}, {ksize}, {strides}, {padding})
AvgPool3D | tf.nn.avg_pool3d({0}, {ksize}, {strides}, {padding})
LRN | tf.nn.local_response_normalization({0}) | depth_radius bias alpha beta
SpaceToBatchND | tf.space_to_batch({0}, {1}, {2})
BatchToSpaceND | tf.batch_to_space({0}, {1}, {2})
DepthToSpace | tf.nn.depth_to_space({0}, {block_size})
SpaceToDepth | tf.nn.space_to_depth({0}, {block_size})
SoftmaxCrossEntropyWithLogits | tf.nn.softmax_cross_entropy_with_logits({1}, {0})
SparseSoftmaxCrossEntropyWithLogits | tf.nn.sparse_softmax_cross_entropy_with_logits({1}, {0})
RandomUniform | faithful.noise.uniform({0}) | dtype
RandomStandardNormal | faithful.noise.normal({0}) | dtype
TruncatedNormal | faithful.noise.truncated_normal({0}) | dtype
RandomUniformInt | faithful.noise.integers({0}, {1}, {2}, {Tout})
Multinomial | faithful.noise.categorical({0}, {1}) | output_dtype=dtype
RandomShuffle | faithful.noise.shuffle({0})
TensorArrayV3 | tf.TensorArray({dtype}, {0}) | dynamic_size element_shape
TensorArrayWriteV3 | {0}.write({1}, {2})
TensorArraySizeV3 | {0}.size()
TensorArrayScatterV3 | {0}.scatter({1}, {2})
"""


def _row(line: str) -> dict[str, tuple[str, dict[str, str]]]:
    op_types, form, *rest = line.split(" | ")
    pairs = (word.partition("=") for word in "".join(rest).split())
    return dict.fromkeys(op_types.split(), (form, {attr: key or attr for attr, _, key in pairs}))


CALLS = {name: call for line in _TABLE.strip().split("\n") for name, call in _row(line).items()}
FIRST_OUTPUT_ONLY = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
