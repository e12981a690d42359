"""Text generation: Keras's quantized layers on a few rows, and a cache that Python still holds."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import reference
from counters import spent

pytestmark = pytest.mark.usefixtures("device")

DEPTH, UNITS = 256, 96


def normal(*shape):
    return np.random.RandomState(len(shape)).standard_normal(shape).astype("float32")


def quantized_dense(mode):
    layer = keras.layers.Dense(UNITS)
    layer.build((None, DEPTH))
    layer.set_weights([normal(DEPTH, UNITS), normal(UNITS)])
    layer.quantize(mode)
    return layer


def predict(mode, rows):
    layer = quantized_dense(mode)
    return [w.numpy() for w in layer.weights], layer(normal(rows, DEPTH)).numpy()


@pytest.mark.skipif(not hasattr(keras.quantizers, "pack_int4"), reason="Keras has no int4")
@pytest.mark.parametrize("rows", [1, 5])
# int8 takes another launch to quantize the input.
@pytest.mark.parametrize(("mode", "launches"), [("int8", 2), ("int4", 1)])
def test_quantized_weights_are_unpacked_in_the_matmul(mode, launches, rows):
    weights, expected = reference.call(predict, mode, rows)
    layer = quantized_dense(mode)
    for variable, value in zip(layer.weights, weights, strict=True):
        variable.assign(value)
    x = tf.identity(normal(rows, DEPTH))
    traced = tf.function(layer)
    for call in (layer, traced):
        np.testing.assert_allclose(call(x), expected, atol=1e-4)
    assert spent(lambda: traced(x))["launches"] == launches


def test_a_cache_is_updated_in_place_and_an_old_one_keeps_its_rows():
    @tf.function
    def advance(cache, place, row):
        return keras.ops.slice_update(cache, [place, 0], row * 2)

    expected = normal(512, 256)
    caches = [tf.identity(expected) + 0]
    row = tf.ones([1, 256]) + 0

    def step(place, keep):
        caches.append(advance(caches[-1], tf.constant(place), row))
        if not keep:
            del caches[-2]

    step(0, keep=False)
    # The row is doubled, and written.
    assert spent(lambda: step(1, keep=False))["launches"] == 2
    step(2, keep=True)
    expected[:2] = 2
    np.testing.assert_array_equal(caches[0], expected)
    expected[2] = 2
    np.testing.assert_array_equal(caches[1], expected)
