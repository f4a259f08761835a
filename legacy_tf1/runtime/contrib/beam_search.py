"""The beam search of `tf.contrib.seq2seq`, from plain ops."""

import collections
import functools
import math
from typing import Any

import tensorflow.compat.v1 as tf

BeamSearchDecoderState = collections.namedtuple(
    "BeamSearchDecoderState", "cell_state log_probs finished lengths accumulated_attention_probs"
)
BeamSearchDecoderOutput = collections.namedtuple(
    "BeamSearchDecoderOutput", "scores predicted_ids parent_ids"
)
FinalBeamSearchDecoderOutput = collections.namedtuple(
    "FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output"
)
_each = tf.nest.map_structure


class BeamSearchDecoder:
    """Its states have the axes of the batch and of the beam, which the cell sees as one."""

    tracks_own_finished = True

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Any,
        end_token: Any,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: float = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        has_arrays = any(isinstance(s, tf.TensorArray) for s in tf.nest.flatten(initial_state))
        if coverage_penalty_weight or (has_arrays and reorder_tensor_arrays):
            raise NotImplementedError(
                "Beam search is supplied without a coverage penalty and an alignment history."
            )
        lookup = functools.partial(tf.nn.embedding_lookup, embedding)
        self._embed = embedding if callable(embedding) else lookup
        self._cell, self._output_layer = cell, output_layer
        self._width, self._length_penalty = beam_width, length_penalty_weight
        self._start, self._end = (tf.cast(t, tf.int32) for t in (start_tokens, end_token))
        self.batch_size, self._initial_state = tf.size(self._start), initial_state
        self.output_size = BeamSearchDecoderOutput(*[tf.TensorShape([beam_width])] * 3)
        dtype = tf.nest.flatten(initial_state)[0].dtype
        self.output_dtype = BeamSearchDecoderOutput(dtype, tf.int32, tf.int32)

    def initialize(self, name: Any = None) -> tuple[Any, Any, BeamSearchDecoderState]:
        """Only the first beam starts alive, or all would find the same words."""
        tokens = tf.tile(self._start[:, None], [1, self._width])
        is_spare = tf.zeros_like(tokens) + tf.range(self._width) > 0
        log_probs = tf.cast(tf.where_v2(is_spare, -math.inf, 0.0), self.output_dtype.scores)
        cell_state, lengths = (
            _each(self._split, self._initial_state),
            tf.zeros_like(tokens, tf.int64),
        )
        return (
            is_spare,
            self._embed(tokens),
            BeamSearchDecoderState(cell_state, log_probs, is_spare, lengths, ()),
        )

    def step(self, time: Any, inputs: Any, state: Any, name: Any = None) -> tuple[Any, ...]:
        outputs, cell_state = self._cell(*_each(self._merge, (inputs, state.cell_state)))
        outputs, cell_state = _each(self._split, (outputs, cell_state))
        logits = outputs if self._output_layer is None else self._output_layer(outputs)
        words = tf.shape(logits)[-1]
        is_end, is_finished = tf.equal(tf.range(words), self._end), state.finished[..., None]
        only_the_end = tf.where_v2(is_end, tf.zeros([], logits.dtype), logits.dtype.min)
        totals = state.log_probs[..., None]
        totals += tf.where_v2(is_finished, only_the_end, tf.nn.log_softmax(logits))
        lengths = state.lengths[..., None] + tf.cast(~is_end & ~is_finished, tf.int64)
        penalties = ((5 + tf.cast(lengths, logits.dtype)) / 6) ** self._length_penalty
        flat = [self.batch_size, -1]
        scores, best = tf.nn.top_k(tf.reshape(totals / penalties, flat), self._width)
        ids, parents = best % words, best // words

        def of_parents(part: Any) -> Any:
            return _chosen(part, parents) if _has_rows(part) else part

        was_finished = of_parents(state.finished)
        following = BeamSearchDecoderState(
            _each(of_parents, cell_state),
            _chosen(tf.reshape(totals, flat), best),
            was_finished | tf.equal(ids, self._end),
            of_parents(state.lengths) + tf.cast(~was_finished, tf.int64),
            (),
        )
        found = BeamSearchDecoderOutput(scores, ids, parents), following, self._embed(ids)
        # The loop needs each shape to stay as it was.
        for new, old in zip(
            tf.nest.flatten(found[1:]), tf.nest.flatten((state, inputs)), strict=True
        ):
            if _has_rows(new):
                new.set_shape(old.shape)
        return *found, following.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        longest = tf.cast(tf.reduce_max(final_state.lengths, 1), tf.int32)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _split(self, part: Any) -> Any:
        if not _has_rows(part):
            return part
        split = tf.reshape(part, tf.concat([[self.batch_size, self._width], tf.shape(part)[1:]], 0))
        split.set_shape([self._start.shape[0], self._width, *part.shape[1:]])
        return split

    def _merge(self, part: Any) -> Any:
        if not _has_rows(part):
            return part
        merged = tf.reshape(part, tf.concat([[-1], tf.shape(part)[2:]], 0))
        merged.set_shape([self._start.shape[0] * self._width, *part.shape[2:]])
        return merged


def gather_tree(step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any) -> Any:
    """Follows each beam back through its parents. The axes are time, the batch and the beam."""
    step_ids, lengths = tf.convert_to_tensor(step_ids), tf.convert_to_tensor(max_sequence_lengths)

    def back(later: Any, step: Any) -> Any:
        (beams, _), (time, ids, parents) = later, step
        is_within = (time < lengths)[:, None]
        earlier = tf.where_v2(is_within, _chosen(parents, beams), beams)
        return earlier, tf.where_v2(is_within, _chosen(ids, beams), end_token)

    own = tf.zeros_like(step_ids[0]) + tf.range(tf.shape(step_ids)[2])
    steps = (tf.range(tf.shape(step_ids)[0]), step_ids, parent_ids)
    _, paths = tf.scan(back, steps, (own, own), reverse=True)
    has_ended = tf.cumsum(tf.cast(tf.equal(paths, end_token), tf.int32), exclusive=True) > 0
    return tf.where_v2(has_ended, end_token, paths)


def _has_rows(part: Any) -> bool:
    return not isinstance(part, tf.TensorArray) and part.shape.rank != 0


def _chosen(values: Any, beams: Any) -> Any:
    return tf.gather(values, beams, axis=1, batch_dims=1)
