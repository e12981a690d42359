"""What fusion, small values and the kernel cache make of real programs, by the counters."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import reference
from counters import spent

pytestmark = pytest.mark.usefixtures("device")


def normal(*shape):
    return tf.identity(np.random.RandomState(0).standard_normal(shape).astype("float32"))


def warm_step(stack, x, y):
    """A training step of these layers that has run three times."""
    model = keras.Sequential([keras.Input(x.shape[1:]), *stack])
    model.compile("adam", "mse")
    for _ in range(3):
        model.train_on_batch(x, y)
    return lambda: model.train_on_batch(x, y)


def test_a_dense_training_step_takes_few_launches():
    step = warm_step([layers.Dense(128, "relu"), layers.Dense(1)], normal(1024, 1), normal(1024, 1))
    assert spent(step)["launches"] <= 9


def test_a_written_out_gelu_is_one_launch():
    x = normal(64, 64)
    cost = spent(lambda: 0.5 * x * (1 + tf.tanh(0.7978846 * (x + 0.044715 * x**3))))
    assert cost["launches"] == 1


@pytest.mark.parametrize("function", [tf.nn.softmax, layers.LayerNormalization()])
def test_normalising_rows_is_one_launch(function):
    x = normal(48, 200)
    function(x)
    assert spent(lambda: function(x))["launches"] == 1


def test_dropout_waits_only_for_the_loss():
    step = warm_step(
        [layers.Dense(32), layers.Dropout(0.5), layers.Dense(1)], normal(64, 8), normal(64, 1)
    )
    assert spent(step)["waits"] == 1


def test_a_fixed_model_compiles_nothing_after_its_third_step():
    stack = []
    for _ in range(14):  # Deep enough that the tape is cut in the middle of a step.
        stack += [layers.Conv2D(8, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
    step = warm_step(stack, normal(2, 6, 6, 8), normal(2, 6, 6, 8))
    cost = spent(lambda: [step() for _ in range(12)])
    assert cost["kernels"] == 0
    assert cost["launches"] <= 12 * 150


def test_new_sequence_lengths_soon_compile_nothing():
    attention = layers.MultiHeadAttention(2, 16)
    lengths = np.random.RandomState(0).permutation(np.arange(5, 205))

    def attend(some):
        for length in some:
            x = normal(1, length, 32)
            attention(x, x).numpy()

    attend(lengths[:40])
    cost = spent(lambda: attend(lengths[40:100]))
    assert cost["kernels"] <= 2
    assert cost["launches"] <= 60 * 8


def batch_norm_step(policy):
    """The gradients and moving statistics of a network with 73,728 elements in each layer."""
    stack = []
    for layer in (
        layers.Conv2D(16, 3, padding="same", dtype=policy),
        layers.DepthwiseConv2D(3, padding="same", dtype=policy),
    ):
        layer.bias_initializer = keras.initializers.Constant(4)
        stack += [layer, layers.BatchNormalization(momentum=0, dtype=policy)]
        stack.append(layers.Activation("gelu", dtype=policy))
    model = keras.Sequential([keras.Input((24, 24, 3)), *stack])
    random = np.random.RandomState(0)
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(random.standard_normal(weight.shape).astype("float32") / 4)
    # A bias before batch norm has a gradient of zero, and so only noise to compare.
    weights = [weight for weight in model.trainable_weights if "bias" not in weight.name]

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.cast(model(x, training=True), "float64") ** 2) / 1000
        return tape.gradient(loss, weights)

    results = step(normal(8, 24, 24, 3)) + model.non_trainable_weights
    return [result.numpy() for result in results]


@pytest.mark.parametrize(("policy", "tolerance"), [("float32", 2e-4), ("mixed_float16", 1e-2)])
def test_sums_in_epilogues_and_recomputed_values_match_the_cpu(policy, tolerance):
    expected = reference.call(batch_norm_step, "float64")
    for ours, theirs in zip(batch_norm_step(policy), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def test_the_moments_of_a_matmul_take_one_more_launch():
    x, weights = normal(2000, 8), normal(8, 64)
    moments = tf.function(lambda x, weights: tf.nn.moments(x @ weights + 1000, [0]))
    mean, variance = moments(x, weights)
    exact = (x @ weights + 1000).numpy().astype("float64")
    np.testing.assert_allclose(mean, exact.mean(0), rtol=1e-6)
    np.testing.assert_allclose(variance, exact.var(0), rtol=1e-6)
    assert spent(lambda: moments(x, weights))["launches"] == 2


def test_a_long_stack_takes_few_launches():
    parts = [normal(300) + i for i in range(60)]
    assert spent(lambda: tf.stack(parts))["launches"] <= 9


def test_a_large_tensor_is_computed_straight_into_its_padding():
    x, margins = normal(2, 255, 257, 33), [[0, 0], [1, 2], [0, 3], [0, 0]]
    padded = tf.function(lambda x: tf.pad(tf.nn.relu(x + 1), margins, constant_values=7))
    expected = np.pad(np.maximum(x.numpy() + 1, 0), margins, constant_values=7)
    tf.config.experimental.reset_memory_stats("GPU:0")
    before = tf.config.experimental.get_memory_info("GPU:0")["current"]
    np.testing.assert_array_equal(padded(x), expected)
    assert tf.config.experimental.get_memory_info("GPU:0")["peak"] - before < 1.5 * expected.nbytes
