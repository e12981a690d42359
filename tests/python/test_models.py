"""Whole Keras models train as on the CPU. Written for Keras 2 and 3 alike."""

import collections
import functools

import numpy as np
import pytest
import tensorflow as tf

import anygpu
import reference

layers = tf.keras.layers
IS_KERAS_3 = hasattr(tf.keras, "ops")
RANDOM = np.random.RandomState(0)
IMAGES = RANDOM.standard_normal((8, 10, 10, 3)).astype("float32")
TOKENS = RANDOM.randint(1, 20, (8, 6)).astype("int32")
TARGETS = RANDOM.standard_normal((8, 2)).astype("float32")


def convolutional(x):
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same")(x))
    x = layers.DepthwiseConv2D(3, activation="tanh")(layers.MaxPooling2D()(x))
    return layers.Flatten()(layers.Conv2DTranspose(4, 4, 2, activation="elu")(x))


def attention(x):
    x = layers.Embedding(20, 8)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return layers.GlobalAveragePooling1D()(x)


def recurrent(x):
    return layers.GRU(6)(layers.LSTM(5, return_sequences=True)(layers.Embedding(20, 8)(x)))


INPUTS = {convolutional: IMAGES, attention: TOKENS, recurrent: TOKENS}
# Against float32 on the CPU. For the halves, that is eight units in the last place.
TOLERANCES = {"float32": 1e-4, "mixed_float16": 8 * 2**-10, "mixed_bfloat16": 8 * 2**-7}
# Those of one training step.
KERAS_3_LAUNCHES = {
    convolutional: {"float32": 26, "mixed_float16": 36, "mixed_bfloat16": 28},
    attention: {"float32": 42, "mixed_float16": 57, "mixed_bfloat16": 44},
    recurrent: {"float32": 72, "mixed_float16": 89, "mixed_bfloat16": 76},
}
KERAS_2_LAUNCHES = {
    convolutional: {"float32": 26, "mixed_float16": 36, "mixed_bfloat16": 29},
    attention: {"float32": 47, "mixed_float16": 58, "mixed_bfloat16": 50},
    recurrent: {"float32": 71, "mixed_float16": 83, "mixed_bfloat16": 76},
}

Training = collections.namedtuple("Training", "losses updates predictions")


def build(body, policy, weights=None):
    x = INPUTS[body]
    tf.keras.utils.set_random_seed(0)
    tf.keras.mixed_precision.set_global_policy(policy)
    try:
        inputs = tf.keras.Input(x.shape[1:], dtype=x.dtype.name)
        model = tf.keras.Model(inputs, layers.Dense(2)(body(inputs)))
        optimizer = tf.keras.optimizers.SGD(0.02, momentum=0.9)
        if policy == "mixed_float16":
            # From the default scale the first steps may overflow, and are then skipped.
            optimizer = tf.keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=256)
        model.compile(optimizer, "mse")
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")
    if weights:
        model.set_weights(weights)
    return model


def flat_weights(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def train(model, x):
    initial = flat_weights(model)
    losses = model.fit(x, TARGETS, epochs=3, shuffle=False, verbose=0).history["loss"]
    predictions = model.predict(x, verbose=0).astype("float32")
    return Training(np.array(losses), flat_weights(model) - initial, predictions)


@functools.cache
def on_cpu(body):
    """The initial weights, and what training makes of them in float32."""
    model = build(body, "float32")
    return model.get_weights(), train(model, INPUTS[body])


def launches_of_a_step(model, x):
    """The least of three, since the order in which TensorFlow's threads run ops affects fusion."""
    counts = [anygpu.stats()[0]["launches"]]
    for _ in range(3):
        model.fit(x, TARGETS, verbose=0)
        model.get_weights()
        counts.append(anygpu.stats()[0]["launches"])
    return np.diff(counts).min()


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("policy", TOLERANCES)
@pytest.mark.parametrize("body", INPUTS)
def test_fit_and_predict_match_the_cpu(body, policy):
    if (body, policy) == (recurrent, "mixed_bfloat16") and tf.__version__.startswith("2.11."):
        pytest.skip("Keras 2.11 has no bfloat16 LSTM, even on the CPU")
    weights, expected = reference.call(on_cpu, body)
    model = build(body, policy, weights)
    assert model.outputs[0].dtype == policy.removeprefix("mixed_")
    fallbacks = anygpu.stats()[0]["host_fallbacks"]
    got = train(model, INPUTS[body])
    assert anygpu.stats()[0]["host_fallbacks"] == fallbacks

    tolerance = TOLERANCES[policy]
    np.testing.assert_allclose(got.losses, expected.losses, rtol=tolerance)
    for ours, theirs in (got.updates, expected.updates), (got.predictions, expected.predictions):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())

    usual = (KERAS_3_LAUNCHES if IS_KERAS_3 else KERAS_2_LAUNCHES)[body][policy]
    assert 0.7 * usual <= launches_of_a_step(model, INPUTS[body]) <= 1.1 * usual
