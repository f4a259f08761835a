"""CTC as in TF1, whose blank is the last class.

Logits are `[batch, frames, classes]`; labels and readings are `[batch, length]`, padded with -1.
"""

import tensorflow as tf


def ctc_loss(labels: tf.Tensor, logits: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Returns each row's loss, as with `ignore_longer_outputs_than_inputs=True`.

    A label longer than its input gives 0. One that `ctc_infeasible` marks gives infinity, with a
    finite gradient.
    """
    indices = tf.where(labels >= 0)
    return tf.raw_ops.CTCLoss(
        inputs=tf.transpose(logits, [1, 0, 2]),
        labels_indices=indices,
        labels_values=tf.cast(tf.gather_nd(labels, indices), tf.int32),
        sequence_length=lengths,
        ignore_longer_outputs_than_inputs=True,
    ).loss


def ctc_infeasible(labels: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Marks the labels that fit their input until a blank goes between doubled letters."""
    letters = tf.math.count_nonzero(labels >= 0, axis=1, dtype=tf.int32)
    is_double = (labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] >= 0)
    doubles = tf.math.count_nonzero(is_double, axis=1, dtype=tf.int32)
    return (letters <= lengths) & (letters + doubles > lengths)


def ctc_beam_search(
    logits: tf.Tensor, lengths: tf.Tensor, beam_width: int = 100, merge_repeated: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the best reading and its log-probability.

    TF1's default, `merge_repeated`, loses doubles.
    """
    found = tf.raw_ops.CTCBeamSearchDecoder(
        inputs=tf.transpose(logits, [1, 0, 2]),
        sequence_length=lengths,
        beam_width=beam_width,
        top_paths=1,
        merge_repeated=merge_repeated,
    )
    best = tf.SparseTensor(
        found.decoded_indices[0], found.decoded_values[0], found.decoded_shape[0]
    )
    return tf.sparse.to_dense(best, default_value=-1), found.log_probability[:, 0]


def ctc_greedy_search(
    logits: tf.Tensor, lengths: tf.Tensor, merge_repeated: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the likeliest path's reading and log-probability.

    As in TF1, `merge_repeated` joins the frames of one letter, and keeps the doubles that a blank
    separates. Without it, each frame that is no blank gives a letter.
    """
    log_probabilities = tf.transpose(tf.nn.log_softmax(logits), [1, 0, 2])
    (best,), cost = tf.nn.ctc_greedy_decoder(log_probabilities, lengths, merge_repeated)
    return tf.sparse.to_dense(best, default_value=-1), -cost[:, 0]
