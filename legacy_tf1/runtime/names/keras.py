"""tf.keras of TensorFlow 1.15, and the separate Keras 2.2 with its modules' paths."""

from legacy_tf1.runtime.names.spelling import taken_from

_API, _SOURCE = "tf_keras.api._v1.keras", "tf_keras.src"
_SHARED, _SEPARATE, _WRAPPERS = ".old_keras.shared", ".old_keras.separate", ".old_keras.wrappers"
_LAYERS = ".old_keras.separate_layers"
_OPTIMIZERS = "SGD RMSprop Adagrad Adadelta Adam Adamax Nadam"
_FILES = {
    "layers": """core convolutional convolutional_recurrent normalization advanced_activations noise
        recurrent cudnn_recurrent embeddings pooling wrappers merge local""",
    "engine": "topology training base_layer network input_layer",
    "utils": "np_utils vis_utils multi_gpu_utils",
    "backend": "tensorflow_backend common",
}
"""The files of each package, whose names are all in the package itself."""

_WITH_OWN_RULES = ("layers", "models", "engine", "optimizers", "losses", "applications")
"""A script that takes only data sets or utilities from `keras` keeps the rules of tf.keras."""

ON_FIRST_USE = {"keras": ".start:start_tf1"}
ON_FIRST_USE |= {f"keras.{name}": ".start:start_separate_keras" for name in _WITH_OWN_RULES}
MODULES, ALIASES, NAMES = dict[str, str](), dict[str, str](), dict[str, str]()
for _root in ("tensorflow.keras", "keras"):
    MODULES |= {
        _root: _API,
        f"{_root}.engine": f"{_API}.layers {_API}.models {_API}.utils",
        f"{_root}.engine.saving": f"{_SOURCE}.saving.legacy.hdf5_format {_API}.models",
        f"{_root}.backend": f"{_API}.backend {_SOURCE}.backend",
        f"{_root}.wrappers": "",
        f"{_root}.wrappers.scikit_learn": _WRAPPERS,
        **{
            f"{_root}.utils.{name}_utils": f"{_API}.utils {_SOURCE}.utils.{name}_utils"
            for name in ("data", "generic", "layer", "conv", "io")
        },
    }
    ALIASES |= {
        f"{_root}.{package}.{file}": f"{_root}.{package}"
        for package, files in _FILES.items()
        for file in files.split()
    }
    ALIASES[f"{_root}.objectives"] = f"{_root}.losses"
    for _module in ("losses", "metrics"):
        _names = "cosine=cosine_similarity cosine_proximity=cosine_similarity cosine_similarity"
        NAMES |= taken_from(_SHARED, f"{_root}.{_module}", _names)
    NAMES |= {
        **taken_from(_SHARED, f"{_root}.preprocessing.image", "apply_affine_transform"),
        **taken_from(_SHARED, f"{_root}.activations", "selu"),
        **taken_from(_WRAPPERS, f"{_root}.utils", "multi_gpu_model"),
        f"{_root}.layers._Merge": f"{_SOURCE}.layers.merging.base_merge:_Merge",
        f"{_root}.engine.Network": f"{_API}:Model",
    }
MODULES |= {f"keras.{name}": f"{_API}.{name}" for name in ("models", "applications")}
NAMES |= {
    **taken_from(_SEPARATE, "keras", "__version__=VERSION"),
    **taken_from(_LAYERS, "keras.layers", "BatchNormalization"),
    **taken_from(_LAYERS, "keras.backend", "image_dim_ordering set_image_dim_ordering"),
    **taken_from(_LAYERS, "keras.backend", "resize_images"),
    **taken_from(_LAYERS, "keras.backend", "binary_crossentropy"),
    **taken_from(_SEPARATE, "keras.optimizers", _OPTIMIZERS),
    **taken_from(
        _SEPARATE, "keras.optimizers", " ".join(f"{n.lower()}={n}" for n in _OPTIMIZERS.split())
    ),
    "keras.optimizers.Optimizer": f"{_SOURCE}.optimizers.optimizer_v1:Optimizer",
}
ALIASES |= {"tensorflow.python.keras": "tensorflow.keras", "keras.backend.tf": "tensorflow"}
