"""A transformer in mixed precision follows the CPU's loss for 200 steps, with every fusion on."""

import numpy as np
import pytest
import tensorflow as tf

import reference

STEPS, BATCH, LENGTH, WORDS, WIDTH = 200, 4, 32, 16, 32
# Rounding moves single steps, so the losses are compared as means over this many.
WINDOW = 20


def losses_of_training():
    """The label depends on the token and on the first one, and is now and then random."""
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        tokens = tf.keras.Input((LENGTH,), dtype="int32")
        x = layers.Embedding(WORDS, WIDTH)(tokens)
        attended = layers.MultiHeadAttention(2, 16, dropout=0.1)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(64, "gelu")(x)))
        model = tf.keras.Model(tokens, layers.Dense(WORDS, dtype="float32")(x))
        loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(tf.keras.optimizers.Adam(3e-3), loss, jit_compile=False)
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")

    random = np.random.RandomState(0)
    losses = []
    for _ in range(STEPS):
        x = random.randint(WORDS, size=(BATCH, LENGTH))
        noise = random.randint(WORDS, size=x.shape)
        y = np.where(random.rand(*x.shape) < 0.1, noise, (3 * x + x[:, :1] % 2) % WORDS)
        model.reset_metrics()
        losses.append(float(model.train_on_batch(x.astype("int32"), y)))
    return np.reshape(losses, (-1, WINDOW)).mean(axis=1)


@pytest.mark.usefixtures("device")
def test_a_transformer_follows_the_loss_of_the_cpu():
    ours = reference.Process(ANYGPU_DEVICES="vulkan", ANYGPU_TEST="epilogue_sums=on,recompute=on")
    try:
        got = ours.call(losses_of_training)
    finally:
        ours.stop()
    expected = reference.call(losses_of_training)
    assert expected[-1] < np.log(WORDS) / 2  # Half the loss of guessing.
    np.testing.assert_allclose(got, expected, rtol=0.02)
