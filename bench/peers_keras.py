"""The models of bench/peers.py in TensorFlow and Keras. peers_torch.py has the same in PyTorch.

Each builder takes the model's sizes. The data is zeros, since only shapes are exported.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers


class Model(NamedTuple):
    step: Callable[[], Any]
    trainable_weights: list[Any]


def training(model: Any, optimizer: Any, loss: str, x: Any, y: Any) -> Model:
    model.compile(optimizer, loss)
    return Model(lambda: model.train_on_batch(x, y), model.trainable_weights)


def inference(model: Any, x: Any) -> Model:
    forward = tf.function(lambda batch: model(batch, training=False))
    return Model(lambda: forward(x).numpy(), model.trainable_weights)


def resnet50(side: int) -> Any:
    return keras.applications.ResNet50(weights=None, input_shape=(side, side, 3))


def resnet50_inference(batch: int, side: int) -> Model:
    return inference(resnet50(side), tf.zeros((batch, side, side, 3)))


def resnet50_training(batch: int, side: int) -> Model:
    x, y = tf.zeros((batch, side, side, 3)), tf.zeros(batch, tf.int32)
    optimizer = keras.optimizers.SGD(0.01, momentum=0.9)
    return training(resnet50(side), optimizer, "sparse_categorical_crossentropy", x, y)


def unet(side: int, width: int) -> Model:
    """The usual four-level U-Net, on one tile."""

    def block(x: Any, channels: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(channels, 3, padding="same")(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = tile = keras.Input((side, side, 3))
    skips = []
    for level in range(4):
        skips.append(block(x, width << level))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, width << 4)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    return inference(keras.Model(tile, layers.Conv2D(3, 1)(x)), tf.zeros((1, side, side, 3)))


def bert(batch: int, length: int, width: int, heads: int, depth: int, words: int) -> Model:
    """Fine-tuning, with dropout and AdamW."""
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Dropout(0.1)(layers.LayerNormalization()(layers.Embedding(words, width)(tokens)))
    for _ in range(depth):
        y = layers.MultiHeadAttention(heads, width // heads, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
        y = layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(y))
    model = keras.Model(tokens, layers.Dense(2, "softmax", dtype="float32")(x[:, 0]))
    x, y = tf.zeros((batch, length), tf.int32), tf.zeros(batch, tf.int32)
    return training(model, keras.optimizers.AdamW(1e-5), "sparse_categorical_crossentropy", x, y)


def lstm(batch: int, length: int, features: int, units: int) -> Model:
    model = keras.Sequential([keras.Input((length, features)), layers.LSTM(units), layers.Dense(1)])
    return training(model, "adam", "mse", tf.zeros((batch, length, features)), tf.zeros((batch, 1)))


def gpt2(length: int, position: int, width: int, heads: int, depth: int, words: int) -> Model:
    """One token, with a key-value cache of fixed size."""
    head_size = width // heads
    table, positions = layers.Embedding(words, width), layers.Embedding(length, width)
    blocks = [
        [
            *(layers.LayerNormalization(), layers.Dense(3 * width), layers.Dense(width)),
            *(layers.LayerNormalization(), layers.Dense(4 * width, "gelu"), layers.Dense(width)),
        ]
        for _ in range(depth)
    ]
    last_norm = layers.LayerNormalization()

    def advance(token: Any, place: Any, cache: Any) -> Any:
        x = table(token) + positions(place[None, None])
        mask = tf.cast(tf.range(length) > place, x.dtype) * -1e4
        updated = []
        for (norm, split, join, second_norm, up, down), (old_keys, old_values) in zip(
            blocks, cache
        ):
            q, k, v = tf.unstack(tf.reshape(split(norm(x)), [1, 1, 3, heads, head_size]), axis=2)
            keys = keras.ops.slice_update(old_keys, [0, place, 0, 0], k)
            values = keras.ops.slice_update(old_values, [0, place, 0, 0], v)
            updated.append((keys, values))
            weights = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q * head_size**-0.5, keys) + mask)
            x += join(tf.reshape(tf.einsum("bhqk,bkhd->bqhd", weights, values), [1, 1, width]))
            x += down(up(second_norm(x)))
        logits = tf.matmul(last_norm(x)[0], table.embeddings, transpose_b=True)
        return tf.argmax(logits, -1, tf.int32)[None], updated

    traced, shape = tf.function(advance), (1, length, heads, head_size)
    cache = [(tf.zeros(shape), tf.zeros(shape)) for _ in blocks]

    def step() -> Any:
        token, cache[:] = traced(tf.zeros((1, 1), tf.int32), tf.constant(position), cache)
        return token.numpy()

    step()  # The layers make their weights.
    every = [table, positions, last_norm, *tf.nest.flatten(blocks)]
    return Model(step, [weight for layer in every for weight in layer.trainable_weights])


BUILDERS: dict[str, Callable[..., Model]] = {
    "resnet50-infer": resnet50_inference,
    "resnet50-train": resnet50_training,
    "unet-infer": unet,
    "bert-train": bert,
    "lstm-train": lstm,
    "gpt2-token": gpt2,
}
