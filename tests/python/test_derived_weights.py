"""Inference keeps what it derives from unchanged weights, and follows every change of them."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

import anygpu

RANDOM = np.random.default_rng(0)
BATCH = RANDOM.normal(size=(8, 40)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(40, 24)).astype(np.float32)


def layer(x, w):
    """A dense layer with weight normalization, whose kernel takes launches of its own."""
    return tf.nn.relu(tf.matmul(x, w * tf.math.rsqrt(tf.reduce_sum(w * w, 0))))


def check(step, weights):
    """Returns the launches of one call."""
    before = anygpu.stats()[0]["launches"]
    result = np.asarray(step())
    expected = np.maximum(BATCH @ (weights / np.linalg.norm(weights, axis=0)), 0)
    np.testing.assert_allclose(result, expected, atol=1e-5)
    return anygpu.stats()[0]["launches"] - before


def settled(step, weights):
    return [check(step, weights) for _ in range(3)][-1]


WRITES = {
    "assign": lambda v: v.assign(WEIGHTS[::-1]),
    "assign_add": lambda v: v.assign_add(tf.ones_like(v)),
    "slice": lambda v: v[3].assign(tf.ones(24)),
    "in a function": lambda v: tf.function(lambda: v.assign_sub(tf.abs(v) * 0.5 + 1))(),
    "optimizer": lambda v: tf.raw_ops.ResourceApplyGradientDescent(
        var=v.handle, alpha=0.5, delta=tf.ones_like(v)
    ),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_function_follows_its_variable(write):
    variable, x = tf.Variable(WEIGHTS), tf.constant(BATCH)
    function = tf.function(lambda x: layer(x, variable))
    assert check(lambda: function(x), WEIGHTS) > 1
    assert settled(lambda: function(x), WEIGHTS) == 1
    WRITES[write](variable)
    assert settled(lambda: function(x), variable.numpy()) == 1


def test_a_function_follows_a_scatter():
    variable, x = tf.Variable(WEIGHTS), tf.constant(BATCH)
    function = tf.function(lambda x: layer(x, variable))
    for row in range(3):
        settled(lambda: function(x), variable.numpy())
        variable.scatter_update(tf.IndexedSlices(tf.ones((1, 24)), tf.constant([row])))


def test_an_argument_that_repeats_is_no_weight():
    function, x, w = tf.function(layer), tf.constant(BATCH), tf.constant(WEIGHTS)
    assert settled(lambda: function(x, w), WEIGHTS) > 1


def test_a_deleted_model_leaves_nothing_behind():
    def bytes_in_use():
        gc.collect()
        tf.test.experimental.sync_devices()
        return anygpu.stats()[0]["bytes_in_use"]

    def infer():
        variable, x = tf.Variable(WEIGHTS), tf.constant(BATCH)
        function = tf.function(lambda x: layer(x, variable), autograph=False)
        assert settled(lambda: function(x), WEIGHTS) == 1
        assert bytes_in_use() >= before + 2 * WEIGHTS.nbytes

    before = bytes_in_use()
    infer()
    assert bytes_in_use() == before


@pytest.mark.parametrize("kind", ["constant", "variable"])
def test_a_session_keeps_them_too(kind):
    v1 = tf.compat.v1
    config = v1.ConfigProto()
    # Otherwise TensorFlow would normalize a constant itself.
    config.graph_options.rewrite_options.constant_folding = RewriterConfig.OFF
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        x = v1.placeholder(tf.float32, BATCH.shape)
        w = tf.constant(WEIGHTS) if kind == "constant" else v1.Variable(WEIGHTS)
        y = tf.identity(layer(x, w))
        session.run(v1.global_variables_initializer())
        assert settled(lambda: session.run(y, {x: BATCH}), WEIGHTS) == 1
        if kind == "variable":
            session.run(w.assign(WEIGHTS + 1))
            assert settled(lambda: session.run(y, {x: BATCH}), WEIGHTS + 1) == 1
