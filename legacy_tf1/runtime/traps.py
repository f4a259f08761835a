"""The TF1 calls whose natural TF2 spelling gives other numbers, and the spelling that does not."""

import re

_TRAPS = {
    "AdamOptimizer": "Keras's epsilon is 1e-7, not 1e-8. Use tf2.faithful.Adam.",
    "MomentumOptimizer": "In Keras an old rate lingers after a drop. Use tf2.faithful.Momentum.",
    "RMSPropOptimizer": "Keras starts the mean square at 0, not 1. Use tf2.faithful.RMSProp.",
    "(Adagrad|Adadelta|Nadam|LazyAdam)Optimizer": "Keras's differs. Use that of tf2.faithful.",
    "(AdamW|MomentumW)Optimizer": "Keras multiplies the decay by the rate. Use tf2.faithful's.",
    r"(layers|slim)\.batch_norm(alization)?|fused_batch_norm": (
        "Keras 3 leaves out Bessel's correction, a frozen layer ignores `training`, and slim has "
        "decay 0.999 and no gamma. Use tf2.faithful.BatchNorm."
    ),
    "l2_regularizer|l1_l2_regularizer": "Keras's L2(s) is twice this. Use tf2.faithful.L2.",
    r"(nn|slim|contrib\.layers)\.dropout": "This takes the share to keep, and TF2 the share to drop.",
    r"image\.resize(_images|_bilinear|_bicubic|_nearest_neighbor)?": (
        "TF2 samples at pixel centres, not corners. Use tf2.faithful.resize_bilinear."
    ),
    "decode_jpeg|decode_image": "Pillow decodes to other bytes. Keep TensorFlow's decoder.",
    "ctc_loss": "With dense labels, TF2's blank is class 0. Use tf2.faithful.ctc_loss.",
    "ctc_beam_search_decoder": "TF2 keeps doubled letters. Use tf2.faithful.ctc_beam_search.",
    "(Basic)?LSTM(Block(Fused)?)?Cell": "Keras orders the gates otherwise, and has no forget_bias.",
    "GRUCell": "Keras needs reset_after=False, and starts the gates' bias at 0, not 1.",
    "dynamic_rnn": "Keras gives zeros past a length only with zero_output_for_mask=True.",
    "(truncated|random)_normal_initializer": "Keras's default deviation is 0.05, not 1.",
    r"(contrib\.layers|slim)\.variance_scaling_initializer": "Keras's default has half the variance.",
    r"losses\.(sparse_)?softmax_cross_entropy": (
        "This divides by the count of non-zero weights, and Keras by the batch size."
    ),
    "in_top_k": "TF2 takes the targets first, and argmax does not count ties as hits.",
    "exponential_decay": "Keep a fractional decay_steps as it is; int() decays early.",
    r"nn\.leaky_relu": "Keras's LeakyReLU has the slope 0.3, not 0.2.",
    "layer_norm": "This has epsilon 1e-12 and normalises over all axes but the first.",
    "MultivariateNormalDiagWithSoftplusScale": "The softplus gives the deviation, not the variance.",
    r"misc\.(imresize|imsave|imrotate|toimage)": "This stretches floats over 0 to 255; Pillow does not.",
}


def trap_in(name: str) -> str:
    """Returns the warning for a full dotted name, if it has one."""
    if name.startswith(("tensorflow.keras.", "keras.")):
        return ""
    return next((note for end, note in _TRAPS.items() if re.search(rf"\.({end})$", name)), "")
