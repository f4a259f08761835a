"""`tf.contrib.legacy_seq2seq`, in which a sequence is a list with one tensor for each step."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.contrib.cells import EmbeddingWrapper, OutputProjectionWrapper, linear

Steps = Sequence[Any]
Decoded = tuple[list[Any], Any]


def rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    loop_function: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "rnn_decoder"):
        return _unrolled(cell, decoder_inputs, initial_state, loop_function)


def basic_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        table = tf.get_variable("embedding", [num_symbols, embedding_size])
        choose = _greedy(table, output_projection, update_embedding_for_previous)
        inputs = [tf.nn.embedding_lookup(table, ids) for ids in decoder_inputs]
        return rnn_decoder(inputs, initial_state, cell, choose if feed_previous else None)


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        given = (
            decoder_inputs,
            state,
            cell,
            num_decoder_symbols,
            embedding_size,
            output_projection,
        )
        return _by_choice(feed_previous, lambda *how: embedding_rnn_decoder(*given, *how))


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Decodes with the attention of Vinyals et al. (2015)."""
    width = int(attention_states.shape[2])

    def attend(state: Any) -> list[Any]:
        contexts = []
        for head, (key, scorer) in enumerate(heads):
            with tf.variable_scope(f"Attention_{head}"):
                query = linear(state, width, bias=True)[:, None]
            weights = tf.nn.softmax(tf.reduce_sum(scorer * tf.tanh(key + query), 2))
            contexts.append(tf.reduce_sum(weights[:, :, None] * attention_states, 1))
        return contexts

    def step(x: Any, carried: Any) -> tuple[Any, Any]:
        state, contexts = carried
        output, state = cell(linear([x, *contexts], int(x.shape[1]), bias=True), state)
        with tf.variable_scope(tf.get_variable_scope(), reuse=initial_state_attention or None):
            contexts = attend(state)
        with tf.variable_scope("AttnOutputProjection"):
            output = linear([output, *contexts], output_size or cell.output_size, bias=True)
        return output, (state, contexts)

    with tf.variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = []
        for head in range(num_heads):
            kernel = tf.get_variable(f"AttnW_{head}", [1, 1, width, width])
            key = tf.nn.conv2d(attention_states[:, :, None], kernel, [1] * 4, "SAME")[:, :, 0]
            heads.append((key, tf.get_variable(f"AttnV_{head}", [width])))
        nothing = tf.zeros([tf.shape(decoder_inputs[0])[0], width], attention_states.dtype)
        contexts = attend(initial_state) if initial_state_attention else [nothing] * num_heads
        outputs, (state, _) = _unrolled(
            step, decoder_inputs, (initial_state, contexts), loop_function
        )
    return outputs, state


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        table = tf.get_variable("embedding", [num_symbols, embedding_size])
        choose = _greedy(table, output_projection, update_embedding_for_previous)
        inputs = [tf.nn.embedding_lookup(table, ids) for ids in decoder_inputs]
        given = (inputs, initial_state, attention_states, cell, output_size, num_heads)
        return attention_decoder(
            *given,
            choose if feed_previous else None,
            initial_state_attention=initial_state_attention,
        )


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        given = (decoder_inputs, state, tf.stack(outputs, 1), cell, num_decoder_symbols)
        sizes = (embedding_size, num_heads, None, output_projection)
        options: dict[str, Any] = {"initial_state_attention": initial_state_attention}
        return _by_choice(
            feed_previous, lambda *how: embedding_attention_decoder(*given, *sizes, *how, **options)
        )


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    def cross_entropy(labels: Any, logits: Any) -> Any:
        labels = tf.reshape(labels, [-1])
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    loss = softmax_loss_function or cross_entropy
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([loss(labels=y, logits=scores) * weight for scores, y, weight in steps])
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "sequence_loss"):
        options = (average_across_timesteps, softmax_loss_function)
        total = tf.reduce_sum(sequence_loss_by_example(logits, targets, weights, *options))
        rows = tf.cast(tf.shape(targets[0])[0], total.dtype)
        return total / rows if average_across_batch else total


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Decoded],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Any]]:
    """Builds the model once for each pair of lengths, with shared variables."""
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with tf.name_scope(name, "model_with_buckets"):
        for before, after in buckets:
            with tf.variable_scope(tf.get_variable_scope(), reuse=bool(outputs) or None):
                outputs.append(seq2seq(encoder_inputs[:before], decoder_inputs[:after])[0])
                given = (outputs[-1], targets[:after], weights[:after])
                losses.append(loss(*given, softmax_loss_function=softmax_loss_function))
    return outputs, losses


def _unrolled(step: Any, inputs: Steps, state: Any, next_input: Any) -> Decoded:
    outputs: list[Any] = []
    for index, x in enumerate(inputs):
        if outputs:
            tf.get_variable_scope().reuse_variables()
        if outputs and next_input:
            with tf.variable_scope("loop_function", reuse=True):
                x = next_input(outputs[-1], index)
        output, state = step(x, state)
        outputs.append(output)
    return outputs, state


def _encoded(inputs: Steps, cell: Any, symbols: int, width: int) -> Decoded:
    encoder = EmbeddingWrapper(copy.deepcopy(cell), symbols, width)
    return tf.nn.static_rnn(encoder, inputs, dtype=tf.get_variable_scope().dtype)


def _greedy(table: Any, projection: Any, trains_table: bool) -> Callable[[Any, int], Any]:
    def choose(output: Any, _: int) -> Any:
        scores = output if projection is None else tf.nn.xw_plus_b(output, *projection)
        vector = tf.nn.embedding_lookup(table, tf.argmax(scores, 1))
        return vector if trains_table else tf.stop_gradient(vector)

    return choose


def _by_choice(feeds_previous: Any, decode: Callable[..., Decoded]) -> Decoded:
    """Decodes from the given inputs or from its own outputs, also where a tensor says which."""
    if isinstance(feeds_previous, bool):
        return decode(feeds_previous)

    def branch(is_first: bool) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=None if is_first else True):
            return decode(is_first, False)

    outputs, state = tf.cond(
        feeds_previous, lambda: branch(True), lambda: branch(False), strict=True
    )
    return outputs, state
