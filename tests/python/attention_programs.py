"""Attentions as libraries write them, for test_attention.py to run in other processes."""

import os
import re
import tempfile

import keras
import numpy as np
import tensorflow as tf

BATCH, QUERIES, KEYS, HEADS, SIZE = 2, 33, 37, 2, 8


def numbers(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype("float32")


def visible():
    """[batch, queries, keys], where one query sees no key."""
    mask = numbers(BATCH, QUERIES, KEYS, seed=5) > -0.5
    mask[1, 3] = False
    return mask


def heads_first(*tensors):
    return [tf.transpose(x, [0, 2, 1, 3]) for x in tensors]


def through_layer(make, **arguments):
    def program(dtype):
        layer = make(dtype="float32" if dtype == "float32" else f"mixed_{dtype}")
        layer.build((None, QUERIES, HEADS * SIZE), (None, KEYS, HEADS * SIZE))
        layer.set_weights([numbers(*w.shape, seed=i) / 4 for i, w in enumerate(layer.weights)])

        def attend(q, k, v):
            q, k, v = (tf.reshape(x, [-1, x.shape[1], HEADS * SIZE]) for x in (q, k, v))
            return layer(q, v, key=k, training=True, **arguments)

        return attend

    return program


def multi_head(dropout=0.0, **arguments):
    return through_layer(
        lambda dtype: keras.layers.MultiHeadAttention(
            HEADS, SIZE, value_dim=12, dropout=dropout, seed=1, dtype=dtype
        ),
        **arguments,
    )


def grouped(dropout):
    return through_layer(
        lambda dtype: keras.layers.GroupQueryAttention(
            SIZE, 4, 2, dropout=dropout, seed=1, dtype=dtype
        ),
        use_causal_mask=True,
    )


def dot_product(q, k, v):
    bias = numbers(1, HEADS, QUERIES, KEYS, seed=6)
    return keras.ops.dot_product_attention(q, k, v, bias, visible()[:, None], is_causal=True)


def bert(q, k, v):
    """As in transformers, with an additive mask that hides every key of one sequence."""
    q, k, v = heads_first(q, k, v)
    padding = np.arange(KEYS) >= np.array([30, 0])[:, None, None, None]
    scores = tf.matmul(q, k, transpose_b=True) / 3 + tf.cast(padding, q.dtype) * -1e9
    weights = tf.nn.dropout(tf.nn.softmax(scores + 1e-9), 0.2, seed=3)
    return tf.transpose(weights @ v, [0, 2, 1, 3])


def gpt2(q, k, v):
    q, k, v = heads_first(q, k, v)
    causal = tf.cast(np.tri(QUERIES, KEYS, KEYS - QUERIES), q.dtype)
    scores = tf.matmul(q, k, transpose_b=True) / tf.sqrt(tf.cast(tf.shape(k)[-1], q.dtype))
    return tf.nn.softmax(scores * causal - 1e4 * (1 - causal)) @ v


def bart(q, k, v):
    """The heads are part of the batch, except where the mask is added."""
    q, k, v = (tf.reshape(x, [-1, x.shape[2], SIZE]) for x in heads_first(q, k, v))
    scores = tf.reshape(tf.matmul(q, k, transpose_b=True), [-1, HEADS, QUERIES, KEYS])
    scores += np.where(visible(), 0, -1e8)[:, None]
    return tf.nn.softmax(tf.reshape(scores, [-1, QUERIES, KEYS])) @ v


def gemma(q, k, v, einsum=keras.ops.einsum):
    """As in KerasHub: the heads of a group share their keys, and the logits have a soft cap."""
    q = tf.reshape(q, [-1, QUERIES, 1, HEADS, SIZE])
    logits = tf.tanh(einsum("btkgh,bskh->bkgts", q, k[:, :, :1]) / 5) * 5
    weights = keras.layers.Softmax()(tf.cast(logits, "float32"), visible()[:, None, None])
    return einsum("bkgts,bskh->btkgh", tf.cast(weights, v.dtype), v[:, :, :1])


def one_head(q, k, v):
    """A row of -infinity has no softmax, and the second mask makes zeros of it."""
    hidden = ~visible()[1]
    scores = tf.where(hidden, -np.inf, q[0, :, 0] @ tf.transpose(k[0, :, 0]))
    return tf.where(visible()[1], tf.nn.softmax(scores), 0.0) @ v[0, :, 0]


def around(before=lambda scores: scores, after=lambda weights: weights):
    def attend(q, k, v):
        q, k, v = heads_first(q, k, v)
        return after(tf.nn.softmax(before(tf.matmul(q, k, transpose_b=True)))) @ v

    return attend


def returns_probabilities(q, k, v):
    seen = []
    return around(after=lambda p: seen.append(p) or p)(q, k, v), seen[0]


def learns_a_bias(q, k, v):
    bias = tf.reduce_mean(k, [0, 2, 3])
    return around(before=lambda scores: scores + bias)(q, k, v)


@tf.custom_gradient
def reversed_gradient(x):
    return x, lambda gradient: gradient * -0.5


def plainly(attend):
    return lambda _: attend


FLASH = {
    "multi_head": multi_head(),
    "multi_head_masked": multi_head(attention_mask=visible(), use_causal_mask=True),
    "multi_head_dropout": multi_head(0.3, attention_mask=visible()),
    "gemma_by_einsum_ops": plainly(lambda q, k, v: gemma(q, k, v, tf.einsum)),
    "grouped": grouped(0.0),
    "grouped_dropout": grouped(0.1),
    **{f.__name__: plainly(f) for f in (dot_product, bert, gpt2, bart, gemma, one_head)},
}
PLAIN = {
    "returns_probabilities": plainly(returns_probabilities),
    "learns_a_bias": plainly(learns_a_bias),
    "custom_gradient_before": plainly(around(before=reversed_gradient)),
    "custom_gradient_after": plainly(around(after=reversed_gradient)),
    "shifted_probabilities": plainly(around(after=lambda p: p + 0.25)),
    "squared_scores": plainly(around(before=lambda s: s * s / 9)),
    "one_query": plainly(lambda q, k, v: around()(q[:, :1], k, v)),
}


def with_kernels(work):
    """The work's result, and the generators in the plans that ANYGPU_DEBUG=plans prints."""
    saved = os.dup(2)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        try:
            result = work()
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        return result, re.findall(r"(?m)^ +\d+: .*?\((\w+)", log.read())


def run(name, dtype="float32", any_batch=False, linear_loss=False):
    """The outputs and gradients of two steps, and the kernels that were planned for the first."""
    tf.random.set_seed(2)
    attend = (FLASH | PLAIN)[name](dtype)
    lengths = QUERIES, KEYS, KEYS
    inputs = [tf.cast(numbers(BATCH, n, HEADS, SIZE, seed=i), dtype) for i, n in enumerate(lengths)]
    batch = None if any_batch else BATCH

    @tf.function(input_signature=[tf.TensorSpec([batch, n, HEADS, SIZE], dtype) for n in lengths])
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = tf.nest.flatten(attend(*inputs))
            loss = tf.reduce_sum(outputs[0] if linear_loss else tf.sin(outputs[0]))
        return [*outputs, *tape.gradient(loss, inputs)]

    def results():
        return [x.numpy().astype("float32") for x in step(*inputs)]

    # The second step may be planned again, without what it derives from constants.
    first, kernels = with_kernels(results)
    return first + results(), kernels


def updates_its_mask():
    """The gradients need the bias as it was, though the plain ones never read it again."""
    bias = tf.Variable(numbers(QUERIES, KEYS, seed=4))
    inputs = [tf.constant(numbers(BATCH, n, HEADS, SIZE, seed=n)) for n in (QUERIES, KEYS, KEYS)]

    @tf.function
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = around(before=lambda scores: scores + bias)(*inputs)
            bias.assign_sub(output[0, 0, :, :1] * bias)
            loss = tf.reduce_sum(tf.sin(output) * bias[:, :1])
        return [output, *tape.gradient(loss, inputs)]

    return with_kernels(lambda: [x.numpy() for _ in "12" for x in step(*inputs)])


def peak_bytes(length):
    """Of a step with dropout, over 8 matrices of scores."""
    layer = keras.layers.MultiHeadAttention(4, 2, dropout=0.1)
    x = tf.constant(numbers(2, length, 2))
    layer.build(x.shape, x.shape)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            y = layer(x, x, training=True)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tape.gradient(loss, layer.trainable_weights)

    tf.config.experimental.reset_memory_stats("GPU:0")
    step(x)[0].numpy()
    return tf.config.experimental.get_memory_info("GPU:0")["peak"]
