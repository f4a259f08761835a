"""TensorFlow's own names, where TF1's differ from those of `tf.compat.v1`."""

from legacy_tf1.runtime.names.spelling import taken_from

V1 = "tensorflow.compat.v1"
_OLDER = ".tensorflow_0"

ON_FIRST_USE = {
    "tensorflow": ".start:start_tf1",
    "tensorflow.estimator": ".internals:estimator_api",
    "tensorflow_hub": ".start:start_tf1",
    "horovod": ".start:start_tf1",
}
MODULES = {
    "tensorflow": V1,
    "tensorflow.compat": "tensorflow:compat",
    "tensorflow.core": "tensorflow.core",
    "tensorflow.python": "tensorflow.python",
    "tensorflow.tools": "tensorflow.tools",
    "tensorflow.estimator": "tensorflow_estimator._api.v1.estimator",
    "tensorflow.flags": f"{V1}:flags",
    "tensorflow.nn.rnn_cell": f"{V1}:nn.rnn_cell",
    "tensorflow.python.layers.core": f"{V1}:layers",
    "tensorflow.python.layers.convolutional": f"{V1}:layers",
    "tensorflow.python.layers.normalization": f"{V1}:layers",
    "tensorflow.python.layers.pooling": f"{V1}:layers",
    "tensorflow.python.layers.base": f"{V1}:layers",
    "tensorflow.python.ops.rnn_cell": f"{V1}:nn.rnn_cell",
    "tensorflow.python.ops.rnn_cell_impl": f"{V1}:nn.rnn_cell",
    "tensorflow.examples.tutorials.mnist.input_data": ".contrib.mnist",
    "tensorflow_hub": ".hub",
    "horovod": "",
    "horovod.tensorflow": ".horovod",
}
ALIASES = {
    "tensorflow.compat.v1": "tensorflow",
    "tensorflow.app.flags": "tensorflow.flags",
    "tensorflow.python.platform.flags": "tensorflow.flags",
    "tensorflow.nn.seq2seq": "tensorflow.contrib.legacy_seq2seq",
    "tensorflow.estimator.tpu": "tensorflow.contrib.tpu",
    "horovod.keras": "horovod.tensorflow",
    "horovod.tensorflow.keras": "horovod.tensorflow",
}
NAMES = {
    **taken_from(".start", "tensorflow", "__version__=VERSION VERSION"),
    **taken_from(".start", "tensorflow.version", "VERSION"),
    **taken_from(
        ".flags",
        "tensorflow.flags",
        "FLAGS DEFINE_string DEFINE_integer DEFINE_float DEFINE_boolean DEFINE_bool=DEFINE_boolean",
    ),
    **taken_from(".numerics", "tensorflow", "linspace lin_space=linspace maximum minimum"),
    **taken_from(".numerics", "tensorflow.math", "maximum minimum"),
    **taken_from(".numerics", "tensorflow.linalg", "logdet"),
    **taken_from(".numerics", "tensorflow.image", "per_image_standardization"),
    # Before TensorFlow 1.0.
    **taken_from(
        V1,
        "tensorflow",
        """sub=subtract mul=multiply neg=negative pack=stack unpack=unstack concat_v2=concat
        select=where inv=reciprocal complex_abs=abs merge_summary=summary.merge
        merge_all_summaries=summary.merge_all histogram_summary=summary.histogram
        scalar_summary=summary.scalar""",
    ),
    **taken_from(_OLDER, "tensorflow", "concat split batch_matmul image_summary"),
    **taken_from(V1, "tensorflow.train", "SummaryWriter=summary.FileWriter"),
    **taken_from(
        f"{V1}:nn", "tensorflow.nn", "rnn=static_rnn bidirectional_rnn=static_bidirectional_rnn"
    ),
    **taken_from(
        _OLDER,
        "tensorflow.nn",
        """softmax_cross_entropy_with_logits sparse_softmax_cross_entropy_with_logits
        sigmoid_cross_entropy_with_logits""",
    ),
    **taken_from(".contrib.cells", "tensorflow.python.ops.rnn_cell_impl", "_linear=linear"),
    **taken_from(".contrib.cells", "tensorflow.python.ops.rnn_cell", "_linear=linear"),
}
PRIVATE = {
    **taken_from(V1, "tensorflow.python.ops.control_flow_ops", "cond while_loop Assert case"),
    "tensorflow.python.util.nest.is_sequence": "tensorflow.python.util.nest:is_nested",
    **taken_from(V1, "tensorflow.python.ops.array_ops", "stack unstack"),
    **taken_from(V1, "tensorflow.python.framework.ops", "Tensor IndexedSlices"),
    **taken_from(V1, "tensorflow.python.ops.variables", "VariableV1=Variable"),
    **taken_from(
        f"{V1}:graph_util",
        "tensorflow.python.framework.graph_util",
        "convert_variables_to_constants",
    ),
    **taken_from(
        "tensorflow.python.ops.gen_nn_ops",
        "tensorflow.python.ops.gen_nn_ops",
        """_max_pool_grad=max_pool_grad _max_pool=max_pool _relu_grad=relu_grad
        _avg_pool_grad=avg_pool_grad""",
    ),
    "tensorflow.python.layers.normalization.BatchNormalization": f"{V1}:layers.BatchNormalization",
}
"""Put back into the real modules, because `tf_slim` needs them too."""
ADVICE = {
    "horovod": "Only what one process needs is supplied.",
    "tensorflow_hub": "Only hub.Module is supplied, for a module in a local folder.",
    "tensorflow.examples": "Only the MNIST reader is supplied. Copy the file that you need.",
    "tensorflow.models": "Copy the module from the tensorflow/models repository.",
    "tensorflow.python": "It was private. Use its public name in `tf`.",
}
