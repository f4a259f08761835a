"""Where each of TF1's names has gone. A name that is in no table here keeps its meaning in TF2."""


def _table(old: str, new: str, names: str) -> dict[str, str]:
    """Maps names below `old` to names below `new`. `a=b` renames one."""
    pairs = (name.partition("=") for name in names.split())
    return {f"{old}.{first}".lstrip("."): f"{new}.{second or first}" for first, _, second in pairs}


def _initializers(old: str, suffix: str, names: str) -> dict[str, str]:
    return {
        f"{old}.{name}{suffix}".lstrip("."): f"faithful.initializers.{name}"
        for name in names.split()
    }


_COMMON_INITIALIZERS = """zeros ones constant random_uniform random_normal truncated_normal
    orthogonal
    variance_scaling glorot_uniform glorot_normal uniform_unit_scaling"""
_CELLS = """RNNCell BasicRNNCell GRUCell LSTMCell BasicLSTMCell MultiRNNCell DropoutWrapper
    ResidualWrapper LSTMStateTuple"""
_LOOPS = "dynamic_rnn bidirectional_dynamic_rnn static_rnn static_bidirectional_rnn"
_SLIM_LAYERS = """fully_connected linear relu conv1d conv2d conv3d convolution convolution2d=conv2d
    conv2d_transpose convolution2d_transpose=conv2d_transpose separable_conv2d
    separable_convolution2d=separable_conv2d max_pool2d avg_pool2d batch_norm layer_norm
    instance_norm dropout flatten softmax one_hot_encoding unit_norm embed_sequence repeat stack
    l1_regularizer l2_regularizer l1_l2_regularizer sum_regularizer apply_regularization
    optimize_loss bias_add conv3d_transpose max_pool3d avg_pool3d"""
_SLIM_INITIALIZERS = """xavier_initializer=xavier xavier_initializer_conv2d=xavier
    variance_scaling_initializer=slim_variance_scaling"""
_SLIM_FRAMEWORK = """arg_scope add_arg_scope variable model_variable get_variables
    get_model_variables
    get_trainable_variables get_variables_to_restore
    get_variables_by_name get_variables_by_suffix"""
_STEP = """get_or_create_global_step=global_step create_global_step=global_step
    get_global_step=existing_global_step"""
_DISTRIBUTIONS = "Normal Uniform Categorical Bernoulli kl_divergence RegisterKL=divergence_of"
_ITERATORS = """Iterator make_one_shot_iterator=one_shot_iterator get_output_types=output_types
    make_initializable_iterator=initializable_iterator get_output_shapes=output_shapes"""
_TABLES = """index_table_from_file index_to_string_table_from_file index_table_from_tensor
    index_to_string_table_from_tensor"""
_READING = "NewCheckpointReader=Reader load_checkpoint=Reader list_variables load_variable"
_LOSS_LISTS = "add_loss get_losses get_regularization_losses get_total_loss"

_PRODUCERS = """string_input_producer slice_input_producer range_input_producer input_producer batch
    batch_join shuffle_batch shuffle_batch_join QueueRunner add_queue_runner start_queue_runners"""
_QUEUES = "FIFOQueue PaddingFIFOQueue RandomShuffleQueue"
_HOOKS = """SessionRunHook=Hook SessionRunArgs=Request CheckpointSaverListener=Listener
    SecondOrStepTimer=Timer StopAtStepHook NanTensorHook NanLossDuringTrainingError FinalOpsHook
    LoggingTensorHook CheckpointSaverHook SummarySaverHook StepCounterHook"""
_CANNED = """DNNClassifier DNNRegressor LinearClassifier LinearRegressor
    DNNLinearCombinedClassifier DNNLinearCombinedRegressor"""
_EARLY_STOPPING = """make_early_stopping_hook stop_if_higher_hook stop_if_lower_hook
    stop_if_no_increase_hook stop_if_no_decrease_hook"""
_STREAMING = """streaming_accuracy streaming_precision streaming_recall streaming_auc
    streaming_mean=mean streaming_mean_squared_error streaming_recall_at_k aggregate_metric_map"""
_OF_HOROVOD = """init size rank local_rank local_size shutdown allreduce Compression callbacks
    DistributedOptimizer broadcast_global_variables BroadcastGlobalVariablesHook"""

HOROVOD = _table("", "faithful.workers", _OF_HOROVOD)
SCIPY = "contrib.opt.ScipyOptimizerInterface"
LOOPS = (
    *("train.MonitoredTrainingSession", "train.MonitoredSession", "train.SingularMonitoredSession"),
    *("train.Supervisor", "contrib.slim.learning.train"),
    *("contrib.slim.evaluation.evaluate_once", "contrib.slim.evaluation.evaluation_loop"),
)
"""The calls that restore weights and may run steps, and so are made just once."""

MOVED = {
    **_table("train", "faithful.queues", _PRODUCERS),
    **_table(
        "train.queue_runner", "faithful.queues", "QueueRunner add_queue_runner start_queue_runners"
    ),
    **_table("queue", "faithful.queues", _QUEUES),
    **_table(
        "",
        "faithful.queues",
        f"{_QUEUES} WholeFileReader TextLineReader FixedLengthRecordReader TFRecordReader",
    ),
    "train.match_filenames_once": "tf.io.matching_files",
    "contrib.slim.prefetch_queue.prefetch_queue": "faithful.queues.prefetch_queue",
    "contrib.slim.dataset.Dataset": "faithful.datasets.Dataset",
    **_table("contrib.slim.dataset_data_provider", "faithful.datasets", "DatasetDataProvider"),
    **_table(
        "contrib.slim.tfexample_decoder",
        "faithful.datasets",
        "Tensor Image ItemHandlerCallback TFExampleDecoder",
    ),
    **_table("train", "faithful.hooks", _HOOKS),
    **_table("estimator", "faithful.hooks", _HOOKS),
    **_table(
        "train",
        "faithful",
        """Scaffold Supervisor MonitoredTrainingSession=training_monitor warm_start
        MonitoredSession=monitor_from SingularMonitoredSession=Monitor
        ChiefSessionCreator=starting_point""",
    ),
    "summary.FileWriterCache.get": "faithful.summary.writer_for",
    "contrib.slim.learning.train": "faithful.learning.train",
    **_table("contrib.slim.evaluation", "faithful.learning", "evaluate_once evaluation_loop"),
    **_table("contrib.slim", "faithful", "assign_from_checkpoint_fn"),
    **_table("contrib.framework", "faithful", "assign_from_checkpoint_fn"),
    **_table("contrib.slim.metrics", "faithful.metrics", _STREAMING),
    **_table("contrib.metrics", "faithful.metrics", _STREAMING),
    **_table(
        "estimator",
        "faithful.estimator",
        """Estimator EstimatorSpec ModeKeys RunConfig TrainSpec EvalSpec train_and_evaluate
        WarmStartSettings FinalExporter LatestExporter""",
    ),
    **_table(
        "estimator.export",
        "faithful.estimator",
        """ServingInputReceiver PredictOutput ClassificationOutput RegressionOutput
        build_parsing_serving_input_receiver_fn build_raw_serving_input_receiver_fn""",
    ),
    **_table("estimator.inputs", "faithful.estimator", "numpy_input_fn pandas_input_fn"),
    **_table("contrib.learn", "faithful.estimator", "ModeKeys RunConfig"),
    **_table("estimator.experimental", "faithful.early_stopping", _EARLY_STOPPING),
    **_table("contrib.estimator", "faithful.early_stopping", _EARLY_STOPPING),
    **_table("estimator", "faithful.canned", _CANNED),
    **_table(
        "feature_column", "faithful.columns", "input_layer linear_model shared_embedding_columns"
    ),
    **_table(
        "feature_column",
        "tf.feature_column",
        """numeric_column bucketized_column categorical_column_with_hash_bucket crossed_column
        categorical_column_with_identity categorical_column_with_vocabulary_list embedding_column
        categorical_column_with_vocabulary_file indicator_column weighted_categorical_column
        make_parse_example_spec""",
    ),
    "saved_model.signature_constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY": (
        "tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY"
    ),
    **_table("train", "faithful.workers", "Server SyncReplicasOptimizer replica_device_setter"),
    **_table("contrib.eager", "faithful", "Variable=variable"),
    "contrib.eager.Iterator": "iter",
    **_table(
        "",
        "faithful",
        """get_variable=weight Variable=variable variable_scope=scope
        get_variable_scope=current_scope
        VariableScope=Scope name_scope AUTO_REUSE make_template=template GraphKeys=Keys
        get_collection=collection add_to_collection add_to_collections global_variables
        all_variables=global_variables trainable_variables local_variables model_variables
        moving_average_variables global_variables_initializer=initializer
        initialize_all_variables=initializer variables_initializer=initializer
        initialize_variables=initializer local_variables_initializer=local_initializer
        initialize_local_variables=local_initializer tables_initializer=no_initializer
        Graph=Store get_default_graph=store reset_default_graph=start_afresh
        set_random_seed=set_seed get_seed=seeds_for placeholder_with_default=InputWithDefault
        SparseTensorValue=SparseValue where div cond maximum minimum batch_gather sparse_to_dense
        string_split py_func Print=printed scatter_update scatter_add scatter_sub assign
        scatter_nd_update scatter_nd_add
        Summary=summary.Summary""",
    ),
    **_table("math", "faithful", "maximum minimum"),
    **_table("random", "faithful", "set_random_seed=set_seed"),
    **_initializers("", "_initializer", _COMMON_INITIALIZERS),
    **_initializers(
        "initializers",
        "",
        f"{_COMMON_INITIALIZERS} identity he_normal he_uniform lecun_normal lecun_uniform",
    ),
    **_table(
        "initializers",
        "faithful",
        "global_variables=initializer local_variables=local_initializer variables=initializer",
    ),
    **_table(
        "nn",
        "faithful",
        """moments fused_batch_norm xw_plus_b dropout embedding_lookup ctc_loss
        ctc_beam_search_decoder
        conv2d_transpose relu_layer""",
    ),
    **_table("nn", "faithful.gradients", "elu selu"),
    **_table("math", "faithful.gradients", "xlogy"),
    **_table("linalg", "faithful.gradients", "det=determinant"),
    **_table("", "faithful.gradients", "matrix_determinant=determinant"),
    **_table(
        "nn", "faithful.rnn", f"{_LOOPS} rnn=static_rnn bidirectional_rnn=static_bidirectional_rnn"
    ),
    **_table("nn.rnn_cell", "faithful.rnn", _CELLS),
    **_table("contrib.rnn", "faithful.rnn", f"{_CELLS} {_LOOPS}"),
    **_table(
        "image",
        "faithful",
        """resize_images resize=resize_images resize_bilinear resize_nearest_neighbor resize_bicubic
        resize_area ResizeMethod per_image_standardization""",
    ),
    **_table(
        "layers",
        "faithful.layers",
        """dense conv1d conv2d conv3d conv2d_transpose conv3d_transpose separable_conv2d
        max_pooling1d max_pooling2d max_pooling3d average_pooling1d average_pooling2d
        average_pooling3d flatten dropout batch_normalization Layer Dense Conv1D Conv2D
        Conv2DTranspose BatchNormalization Dropout Flatten MaxPooling2D""",
    ),
    **_table("contrib.layers", "faithful.slim", _SLIM_LAYERS),
    **_table("contrib.slim", "faithful.slim", f"{_SLIM_LAYERS} {_SLIM_FRAMEWORK}"),
    **_table("contrib.framework", "faithful.slim", _SLIM_FRAMEWORK),
    **_table("contrib.layers", "faithful.initializers", _SLIM_INITIALIZERS),
    **_table("contrib.slim", "faithful.initializers", _SLIM_INITIALIZERS),
    **_table("contrib.slim.initializers", "faithful.initializers", _SLIM_INITIALIZERS),
    "contrib.slim.model_analyzer.analyze_vars": "faithful.slim.analyze_vars",
    **_table("contrib.slim.learning", "faithful.slim", "create_train_op clip_gradient_norms"),
    **_table(
        "contrib.slim.utils", "faithful.slim", "collect_named_outputs convert_collection_to_dict"
    ),
    **_table(
        "contrib.layers.utils", "faithful.slim", "collect_named_outputs convert_collection_to_dict"
    ),
    **_table("contrib.slim.losses", "faithful.slim", "softmax_cross_entropy"),
    **_table("contrib.slim.losses", "faithful.losses", _LOSS_LISTS),
    **_table("python.ops.losses.losses_impl", "faithful.losses", "Reduction compute_weighted_loss"),
    **_table("contrib.framework", "faithful", f"{_STEP} smart_cond=choose"),
    **_table("contrib.slim", "faithful", _STEP),
    **_table("contrib.opt", "faithful", "LazyAdamOptimizer=LazyAdam NadamOptimizer=Nadam"),
    SCIPY: "faithful.ScipyOptimizer",
    **_table(
        "losses",
        "faithful.losses",
        f"""{_LOSS_LISTS} get_regularization_loss Reduction compute_weighted_loss mean_squared_error
        absolute_difference huber_loss hinge_loss log_loss cosine_distance sigmoid_cross_entropy
        softmax_cross_entropy sparse_softmax_cross_entropy""",
    ),
    **_table(
        "metrics",
        "faithful.metrics",
        """mean mean_tensor accuracy mean_squared_error root_mean_squared_error
        mean_absolute_error precision
        recall auc mean_iou true_positives true_negatives false_positives false_negatives""",
    ),
    **_table(
        "summary",
        "faithful.summary",
        "scalar histogram text image audio merge merge_all FileWriter=Writer Summary",
    ),
    **_table(
        "",
        "faithful.summary",
        """scalar_summary=scalar histogram_summary=histogram image_summary=image merge_summary=merge
        merge_all_summaries=merge_all""",
    ),
    **_table(
        "train",
        "faithful",
        f"""{_STEP} Saver=Checkpoints checkpoint_exists init_from_checkpoint Optimizer
        SummaryWriter=summary.Writer GradientDescentOptimizer=GradientDescent
        MomentumOptimizer=Momentum AdamOptimizer=Adam RMSPropOptimizer=RMSProp
        AdagradOptimizer=Adagrad AdadeltaOptimizer=Adadelta FtrlOptimizer=Ftrl
        ExponentialMovingAverage exponential_decay natural_exp_decay inverse_time_decay
        polynomial_decay cosine_decay cosine_decay_restarts piecewise_constant
        piecewise_constant_decay=piecewise_constant""",
    ),
    **_table("distributions", "faithful.distributions", _DISTRIBUTIONS),
    **_table("contrib.distributions", "faithful.distributions", _DISTRIBUTIONS),
    **_table("data", "faithful.data", _ITERATORS),
    **_table("contrib.data", "faithful.data", "Iterator"),
    **_table("contrib.lookup", "faithful.lookup", _TABLES),
    **_table("python.ops.lookup_ops", "faithful.lookup", _TABLES),
    "python_io.tf_record_iterator": "faithful.data.record_iterator",
    "io.tf_record_iterator": "faithful.data.record_iterator",
    "python.training.moving_averages.assign_moving_average": "faithful.assign_moving_average",
    "python.framework.ops.GraphKeys": "faithful.Keys",
    "python.framework.ops.reset_default_graph": "faithful.start_afresh",
    "python.ops.variable_scope.variable_scope": "faithful.scope",
    "python.ops.variable_scope.get_variable": "faithful.weight",
    "python.ops.variable_scope.get_variable_scope": "faithful.current_scope",
    "python.util.nest.is_sequence": "tf.nest.is_nested",
    "contrib.framework.nest.is_sequence": "tf.nest.is_nested",
    **_table("train", "faithful", _READING),
    **_table("contrib.framework", "faithful", _READING),
    "python.pywrap_tensorflow.NewCheckpointReader": "faithful.Reader",
    "train.SaverDef.V2": "None",
    "Dimension": "int",
    "newaxis": "tf.newaxis",
    **_table(
        "gfile",
        "tf.io.gfile",
        """Exists=exists Glob=glob IsDirectory=isdir ListDirectory=listdir MakeDirs=makedirs
        MkDir=mkdir
        Remove=remove DeleteRecursively=rmtree Rename=rename Copy=copy Stat=stat Walk=walk GFile
        FastGFile=GFile Open=GFile""",
    ),
    **_table("python_io", "tf.io", "TFRecordWriter TFRecordOptions"),
    **_table(
        "",
        "tf",
        "sub=subtract mul=multiply neg=negative pack=stack unpack=unstack concat_v2=concat",
    ),
    "nn.embedding_lookup_sparse": "faithful.embedding_lookup_sparse",
    "image.resize_image_with_crop_or_pad": "tf.image.resize_with_crop_or_pad",
    **_table("", "faithful", "linspace lin_space=linspace dynamic_stitch"),
    "batch_to_space_nd": "tf.batch_to_space",
    "test.is_gpu_available": "faithful.has_gpu",
    **_table("test", "tf.test", "is_built_with_cuda gpu_device_name"),
    "contrib.metrics.accuracy": "faithful.slim.accuracy",
    "contrib.slim.utils.last_dimension": "faithful.slim.last_dimension",
    "contrib.deprecated.merge_all_summaries": "faithful.summary.merge_all",
    "with_dependencies": "faithful.with_dependencies",
    "select": "faithful.where",
}
"""Without `tensorflow.` before the old name."""

CASTS = {"to_float": "float32", "to_double": "float64", "to_int32": "int32", "to_int64": "int64"}

OTHER_SIGNATURES = {
    **_table(
        "", "tf.math", "arg_max=argmax arg_min=argmin count_nonzero confusion_matrix bincount"
    ),
    **_table("", "tf.random", "multinomial=categorical random_poisson=poisson"),
    **_table("random", "tf.random", "multinomial=categorical"),
    **_table("", "tf.io", "parse_single_example parse_example decode_csv decode_raw"),
    **_table("", "tf.strings", "string_to_number=to_number reduce_join substr"),
    **_table(
        "",
        "tf.sparse",
        "sparse_concat=concat sparse_add=add sparse_reduce_sum=reduce_sum sparse_split=split",
    ),
    **_table("", "tf.image", "extract_image_patches=extract_patches"),
    **_table("", "tf.nn", "space_to_depth depth_to_space"),
    **_table(
        "",
        "tf.debugging",
        """assert_equal assert_less assert_greater assert_rank assert_less_equal
        assert_greater_equal assert_positive assert_non_negative
        verify_tensor_all_finite=assert_all_finite""",
    ),
    **_table(
        "nn",
        "tf.nn",
        """softmax_cross_entropy_with_logits_v2=softmax_cross_entropy_with_logits
        max_pool_v2=max_pool""",
    ),
}
"""Names whose TF2 function is another, and computes the same."""

KEYWORDS = {
    "keep_dims": "keepdims",
    "reduction_indices": "axis",
    "dim": "axis",
    "dimension": "axis",
    "squeeze_dims": "axis",
    "seq_dim": "seq_axis",
    "batch_dim": "batch_axis",
    "filter": "filters",
    "value": "input",
    "input_tensor": "input",
    "targets": "labels",
    "rate": "dilations",
    "dilation_rate": "dilations",
    "ksizes": "sizes",
    "box_ind": "box_indices",
    "output_dtype": "dtype",
    "preferred_dtype": "dtype_hint",
    "string_tensor": "input",
    "bytes": "input_bytes",
    "concat_dim": "axis",
}
"""What TF2 calls a parameter that it no longer has under its old name."""
WITHOUT_EFFECT = (
    "use_cudnn_on_gpu",
    "colocate_gradients_with_ops",
    "validate_indices",
    "verify_shape",
    "_sentinel",
)

OTHER_MEANING = (
    "summary.", "losses.", "metrics.", "initializers.", "saved_model.", "image.resize", "profiler.",
    "train.Checkpoint", "strings.split", "image.extract_glimpse", "nn.safe_embedding",
    "linalg.logdet", "image.non_max", "lite.", "distribute.", "test.", "estimator.",
    "feature_column.",
)  # fmt: skip
"""The beginnings of names that TF2 also has, but for something else."""

TODAYS_MODULES = (
    "", "math", "random", "linalg", "nn", "io", "image", "strings", "sparse", "debugging", "signal",
    "dtypes", "data", "data.experimental", "train", "sets", "bitwise", "lookup", "errors", "nest",
)  # fmt: skip
"""Where to look for a function that has moved, in the order of preference."""
