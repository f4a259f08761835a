"""`tf.contrib`: from `tf_slim` and `compat.v1` where they have the thing, and else our own."""

from legacy_tf1.runtime.names.spelling import taken_from
from legacy_tf1.runtime.names.tensorflow import V1

_FAMILIES = {
    "layers": "tf_slim.layers tf_slim.layers.layers tf_slim.layers.optimizers",
    "layers.utils": "tf_slim.layers.utils",
    "slim": "tf_slim",
    "framework": "tf_slim.ops.arg_scope tf_slim.ops.variables",
    "framework.audio_ops": ".contrib.audio",
    "losses": "tf_slim.losses tf_slim.losses.loss_ops",
    "metrics": "tf_slim.metrics",
    "training": "tf_slim.training.training tf_slim.training.evaluation",
    "rnn": f"{V1}:nn.rnn_cell",
    "data": f"{V1}:data.experimental",
    "distributions": f"{V1}:distributions",
    "estimator": "tensorflow_estimator._api.v1.estimator.experimental",
    "signal": f"{V1}:signal",
    "image": ".contrib.image",
    "summary": "tensorflow.python.ops.summary_ops_v2",
    "learn.datasets.mnist": ".contrib.mnist",
}
_LONG_PATHS = {
    "layers": "python.layers layers initializers regularizers normalization optimizers",
    "slim": "python.slim",
    "framework": "python.ops python.framework variables ops checkpoint_utils",
    "losses": "python.losses loss_ops",
    "metrics": "python.ops metric_ops",
    "training": "python.training hparam training evaluation",
    "rnn": "python.ops rnn rnn_cell core_rnn core_rnn_cell core_rnn_cell_impl lstm_ops",
    "learn": "python.learn",
    "legacy_seq2seq": "python.ops seq2seq",
    "seq2seq": "python.ops loss helper decoder basic_decoder attention_wrapper beam_search_decoder",
    "data": "python.ops batching interleave_ops grouping",
    "crf": "python.ops crf",
    "image": "python.ops image_ops",
    "cudnn_rnn": "python.ops python.layers cudnn_rnn cudnn_rnn_ops",
    "eager": "python tfe",
    "lookup": "lookup_ops",
    "opt": "python.training",
    "tpu": "python.tpu tpu_config tpu_estimator",
}
"""The packages and files through which code also reaches a family's names."""


def _own(family: str, source: str, names: str) -> dict[str, str]:
    return taken_from(source, f"tensorflow.contrib.{family}", names)


ON_FIRST_USE = {
    "tensorflow.contrib.data": ".contrib.data:accept_old_map",
    "tensorflow.contrib.estimator": ".internals:estimator_api",
}
MODULES = {
    "tensorflow.contrib": "",
    **{f"tensorflow.contrib.{family}": source for family, source in _FAMILIES.items()},
}
ALIASES = {
    **{
        f"tensorflow.contrib.{family}.{path}": f"tensorflow.contrib.{family}"
        for family, paths in _LONG_PATHS.items()
        for path in paths.split()
    },
    "tensorflow.contrib.keras": "tensorflow.keras",
    "tensorflow.contrib.layers.python.ops": "tensorflow.contrib.layers",
}
NAMES = {
    **_own("layers", ".contrib.layers", "embed_sequence"),
    **_own("slim", ".contrib.layers", "embed_sequence"),
    **_own(
        "framework",
        V1,
        """argsort sort is_tensor TensorSpec assert_same_float_dtype assert_scalar
        list_variables=train.list_variables load_variable=train.load_variable
        load_checkpoint=train.load_checkpoint init_from_checkpoint=train.init_from_checkpoint
        convert_to_tensor_or_sparse_tensor""",
    ),
    **_own(
        "framework", "tensorflow.python.framework.smart_cond", "smart_cond smart_constant_value"
    ),
    "tensorflow.contrib.framework.nest": "tensorflow.python.util.nest",
    "tensorflow.contrib.tensorboard.plugins.projector": "tensorboard.plugins.projector",
    **_own("rnn", f"{V1}:nn", "static_rnn static_bidirectional_rnn static_state_saving_rnn"),
    **_own(
        "rnn",
        ".contrib.cells",
        """NASCell LayerNormBasicLSTMCell OutputProjectionWrapper InputProjectionWrapper
        EmbeddingWrapper _linear=linear""",
    ),
    **_own(
        "rnn",
        ".contrib.sequences",
        """LSTMBlockCell LSTMBlockFusedCell TimeReversedFusedRNN stack_bidirectional_dynamic_rnn
        stack_bidirectional_rnn""",
    ),
    **_own("training", ".contrib.hparams", "HParams"),
    **_own("learn", ".contrib.learn", "ModeKeys RunConfig"),
    **_own(
        "learn.preprocessing",
        ".contrib.vocabulary",
        "VocabularyProcessor CategoricalVocabulary tokenizer",
    ),
    **_own(
        "legacy_seq2seq",
        ".contrib.legacy_seq2seq",
        """rnn_decoder basic_rnn_seq2seq embedding_rnn_decoder embedding_rnn_seq2seq sequence_loss
        sequence_loss_by_example attention_decoder embedding_attention_decoder
        embedding_attention_seq2seq model_with_buckets""",
    ),
    **_own(
        "seq2seq",
        ".contrib.decoding",
        """sequence_loss tile_batch dynamic_decode BasicDecoder BasicDecoderOutput TrainingHelper
        GreedyEmbeddingHelper Helper""",
    ),
    **_own(
        "seq2seq",
        ".contrib.beam_search",
        """BeamSearchDecoder BeamSearchDecoderState BeamSearchDecoderOutput gather_tree
        FinalBeamSearchDecoderOutput""",
    ),
    **_own("cudnn_rnn", ".contrib.cudnn_cells", "CudnnCompatibleLSTMCell CudnnCompatibleGRUCell"),
    **_own(
        "summary",
        "tensorflow.python.ops.summary_ops_v2",
        "all_summary_ops=all_v2_summary_ops flush=legacy_raw_flush graph=graph_v1",
    ),
    **_own(
        "eager",
        V1,
        """enable_eager_execution executing_eagerly in_eager_mode=executing_eagerly GradientTape
        custom_gradient defun=function py_func=py_function Checkpoint=train.Checkpoint""",
    ),
    **_own(
        "eager",
        "tensorflow.python.eager.backprop",
        """gradients_function value_and_gradients_function=val_and_grad_function
        implicit_gradients=implicit_grad implicit_value_and_gradients=implicit_val_and_grad""",
    ),
    **_own("eager", "tensorflow.python.eager.context", "num_gpus"),
    **_own("eager", "tensorflow.python.ops.resource_variable_ops", "Variable=ResourceVariable"),
    **_own("eager", f"{V1}:data", "Iterator=make_one_shot_iterator"),
    **_own(
        "seq2seq",
        ".contrib.attention",
        "AttentionWrapper AttentionWrapperState BahdanauAttention LuongAttention",
    ),
    **_own(
        "data",
        ".contrib.data",
        "batch_and_drop_remainder padded_batch_and_drop_remainder",
    ),
    **_own(
        "data",
        f"{V1}:data",
        "Dataset TFRecordDataset TextLineDataset Iterator FixedLengthRecordDataset",
    ),
    **_own(
        "distributions",
        ".contrib.distributions",
        "MultivariateNormalDiag MultivariateNormalDiagWithSoftplusScale",
    ),
    **_own(
        "crf",
        ".contrib.crf",
        """crf_log_likelihood crf_sequence_score crf_log_norm crf_unary_score crf_binary_score
        crf_decode viterbi_decode""",
    ),
    **_own(
        "lookup",
        "tensorflow.python.ops.lookup_ops",
        """KeyValueTensorInitializer TextFileInitializer TextFileIndex TextFileIdTableInitializer
        TextFileStringTableInitializer IdTableWithHashBuckets MutableHashTable HasherSpec
        FastHashSpec StrongHashSpec index_table_from_file index_to_string_table_from_file""",
    ),
    **_own(
        "lookup",
        ".contrib.lookup",
        "HashTable index_table_from_tensor index_to_string_table_from_tensor",
    ),
    **_own(
        "opt",
        ".contrib.optimizers",
        """AdamWOptimizer MomentumWOptimizer LazyAdamOptimizer NadamOptimizer MovingAverageOptimizer
        DecoupledWeightDecayExtension extend_with_decoupled_weight_decay""",
    ),
    **_own("opt", ".contrib.scipy_optimizer", "ScipyOptimizerInterface"),
    **_own(
        "tpu",
        ".contrib.tpu",
        "TPUEstimator TPUEstimatorSpec RunConfig TPUConfig InputPipelineConfig",
    ),
}
ADVICE = {
    f"tensorflow.contrib{name}": advice
    for name, advice in {
        "": "Copy its source from TensorFlow 1.15 into your project, and import that.",
        ".cluster_resolver": "Only CPUs and GPUs are supported. Run without a TPU.",
        ".cudnn_rnn": "Use CudnnCompatibleLSTMCell or CudnnCompatibleGRUCell in tf.nn.dynamic_rnn.",
        ".distributions": "Use tensorflow_probability.distributions.",
        ".eager": "Use tf.keras.metrics and tf.train.Checkpoint.",
        ".factorization": "Use scikit-learn's KMeans or GaussianMixture.",
        ".image": "Only the projective transforms and dense_image_warp are supplied.",
        ".learn": "Use tf.estimator.",
        ".predictor": "Use tf.saved_model.loader.load in a Session.",
        ".tensor_forest": "Use scikit-learn's RandomForestClassifier.",
        ".tensorboard": "Use tensorboard.plugins.",
    }.items()
}
