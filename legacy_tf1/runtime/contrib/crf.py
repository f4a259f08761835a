"""`tf.contrib.crf`: a linear-chain conditional random field. Scores are `[row, step, tag]`."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Any, Any]:
    if transition_params is None:
        transition_params = tf.get_variable("transitions", [int(inputs.shape[2])] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Any:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Any:
    rows, steps, tags = tf.unstack(tf.shape(inputs), 3)
    places = tf.reshape(tf.range(rows * steps), [rows, steps]) * tags + tf.cast(
        tag_indices, tf.int32
    )
    return _sum_within(tf.gather(tf.reshape(inputs, [-1]), places), sequence_lengths)


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    tags = tf.cast(tag_indices, tf.int32)
    places = tags[:, :-1] * tf.shape(transition_params)[0] + tags[:, 1:]
    scores = tf.gather(tf.reshape(transition_params, [-1]), places)
    return _sum_within(scores, tf.convert_to_tensor(sequence_lengths) - 1)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Any:
    inputs, lengths = tf.convert_to_tensor(inputs), tf.cast(sequence_lengths, tf.int32)

    def advance(step: Any, totals: Any) -> tuple[Any, Any]:
        following = tf.reduce_logsumexp(totals[:, :, None] + transition_params, 1) + inputs[:, step]
        return step + 1, tf.reshape(tf.where(step < lengths, following, totals), tf.shape(totals))

    _, totals = _over_steps(advance, inputs, inputs[:, 0])
    return tf.reduce_logsumexp(totals, 1) * tf.cast(lengths > 0, inputs.dtype)


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """Returns each row's best tags, with zeros past its length, and their score."""
    potentials, lengths = tf.convert_to_tensor(potentials), tf.cast(sequence_length, tf.int32)
    rows, steps, count = tf.unstack(tf.shape(potentials), 3)
    unchanged = tf.tile(tf.range(count)[None], [rows, 1])

    def advance(step: Any, best: Any, origins: Any) -> tuple[Any, Any, Any]:
        paths = best[:, :, None] + transition_params
        following = tf.where(step < lengths, tf.reduce_max(paths, 1) + potentials[:, step], best)
        origin = tf.where(step < lengths, tf.argmax(paths, 1, output_type=tf.int32), unchanged)
        return step + 1, tf.reshape(following, tf.shape(best)), origins.write(step - 1, origin)

    origins = tf.TensorArray(tf.int32, steps, infer_shape=False).write(steps - 1, unchanged)
    _, best, origins = _over_steps(advance, potentials, potentials[:, 0], origins)
    last = tf.argmax(best, 1, output_type=tf.int32)

    def back(tags: Any, origin: Any) -> Any:
        return tf.reshape(tf.gather(origin, tags[:, None], batch_dims=1), tf.shape(tags))

    by_step = tf.reshape(origins.stack(), [steps, rows, count])
    tags = tf.transpose(tf.scan(back, by_step, last, back_prop=False, reverse=True))
    return tags * tf.sequence_mask(tf.maximum(lengths, 1), steps, tf.int32), tf.reduce_max(best, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[int], Any]:
    """Returns one sequence's best tags and their score, with NumPy."""
    best, origins = score[0], []
    for step in score[1:]:
        paths = best[:, None] + transition_params
        best = step + paths.max(0)
        origins.append(paths.argmax(0))
    tags = [int(np.argmax(best))]
    for origin in reversed(origins):
        tags.append(int(origin[tags[-1]]))
    return tags[::-1], np.max(best)


def _over_steps(advance: Any, scores: Any, *start: Any) -> Any:
    return tf.while_loop(lambda step, *_: step < tf.shape(scores)[1], advance, (1, *start))


def _sum_within(scores: Any, lengths: Any) -> Any:
    return tf.reduce_sum(scores * tf.sequence_mask(lengths, tf.shape(scores)[1], scores.dtype), 1)
