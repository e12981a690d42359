"""The models of peers_keras.py in PyTorch: the same layers, batches and optimizers.

Each is written as PyTorch's users would write it, with channels first and its own attention and
LSTM. Each builder takes the model's sizes, and makes its tensors on the default device.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

# Keras's defaults.
ADAM_EPSILON, WEIGHT_DECAY, NORM_EPSILON = 1e-7, 0.004, 1e-3


class Model(NamedTuple):
    layers: Any
    # Gives the result or, if there is an optimizer, the loss. This is what torch.compile gets.
    forward: Callable[[], Any]
    optimizer: Any = None


def trainable(layers: Any) -> list[Any]:
    return [weight for weight in layers.parameters() if weight.requires_grad]


def normalized_conv(inputs: int, outputs: int, size: int, stride: int = 1) -> list[Any]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2), nn.BatchNorm2d(outputs)]


def resnet50() -> tuple[Any, Callable[[Any], Any]]:
    """As in Keras, the convolutions have biases and a block's first one has the stride."""
    stem = nn.Sequential(*normalized_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    branches, shortcuts, channels = nn.ModuleList(), nn.ModuleList(), 64
    for width, count, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for index in range(count):
            stride = first_stride if index == 0 else 1
            branch = [*normalized_conv(channels, width, 1, stride), nn.ReLU()]
            branch += [*normalized_conv(width, width, 3), nn.ReLU()]
            branches.append(nn.Sequential(*branch, *normalized_conv(width, 4 * width, 1)))
            shortcut = normalized_conv(channels, 4 * width, 1, stride) if index == 0 else []
            shortcuts.append(nn.Sequential(*shortcut))
            channels = 4 * width
    head = nn.Linear(channels, 1000)

    def logits(images: Any) -> Any:
        x = stem(images)
        for branch, shortcut in zip(branches, shortcuts):
            x = functional.relu(branch(x) + shortcut(x))
        return head(x.mean((2, 3)))

    return nn.ModuleList([stem, branches, shortcuts, head]), logits


def resnet50_inference(batch: int, side: int) -> Model:
    (layers, logits), images = resnet50(), torch.randn(batch, 3, side, side)
    return Model(layers, lambda: logits(images).softmax(-1))


def resnet50_training(batch: int, side: int) -> Model:
    (layers, logits), images = resnet50(), torch.randn(batch, 3, side, side)
    labels = torch.randint(1000, (batch,))
    optimizer = torch.optim.SGD(trainable(layers), 0.01, momentum=0.9)
    return Model(layers, lambda: functional.cross_entropy(logits(images), labels), optimizer)


def unet(side: int, width: int) -> Model:
    def block(inputs: int, outputs: int) -> Any:
        first, second = normalized_conv(inputs, outputs, 3), normalized_conv(outputs, outputs, 3)
        return nn.Sequential(*first, nn.ReLU(), *second, nn.ReLU())

    widths = [width << level for level in range(4)]
    encoder = nn.ModuleList(map(block, [3, *widths], widths))
    bottom = block(widths[-1], 2 * widths[-1])
    upsamplers = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(widths))
    decoder = nn.ModuleList(block(2 * w, w) for w in reversed(widths))
    head, tile = nn.Conv2d(width, 3, 1), torch.randn(1, 3, side, side)

    def forward() -> Any:
        x, skips = tile, []
        for encode in encoder:
            skips.append(encode(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = bottom(x)
        for upsample, decode in zip(upsamplers, decoder):
            x = decode(torch.cat([upsample(x), skips.pop()], 1))
        return head(x)

    return Model(nn.ModuleList([encoder, bottom, upsamplers, decoder, head]), forward)


def transformer_blocks(width: int, depth: int) -> Any:
    """Each has a norm, the projections before and after attention, a norm and a perceptron."""

    def block() -> Any:
        attention = nn.Linear(width, 3 * width), nn.Linear(width, width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        norms = [nn.LayerNorm(width, NORM_EPSILON) for _ in range(2)]
        return nn.ModuleList([norms[0], *attention, norms[1], nn.Sequential(up, nn.GELU(), down)])

    return nn.ModuleList(block() for _ in range(depth))


def split_heads(projected: Any, heads: int) -> Any:
    """Give the queries, keys and values, each by batch, head and position."""
    return projected.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def join_heads(attended: Any) -> Any:
    return attended.transpose(1, 2).flatten(2)


def bert(batch: int, length: int, width: int, heads: int, depth: int, words: int) -> Model:
    dropout = nn.Dropout(0.1)
    embed = nn.Sequential(nn.Embedding(words, width), nn.LayerNorm(width, NORM_EPSILON), dropout)
    blocks, head = transformer_blocks(width, depth), nn.Linear(width, 2)
    tokens, labels = torch.randint(words, (batch, length)), torch.randint(2, (batch,))

    def loss() -> Any:
        x = embed(tokens)
        for norm, split, join, second_norm, perceptron in blocks:
            q, k, v = split_heads(split(x), heads)
            attended = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout.p)
            x = norm(x + dropout(join(join_heads(attended))))
            x = second_norm(x + dropout(perceptron(x)))
        return functional.cross_entropy(head(x[:, 0]), labels)

    layers = nn.ModuleList([embed, blocks, head])
    adamw = torch.optim.AdamW(trainable(layers), 1e-5, eps=ADAM_EPSILON, weight_decay=WEIGHT_DECAY)
    return Model(layers, loss, adamw)


def lstm(batch: int, length: int, features: int, units: int) -> Model:
    recurrent, head = nn.LSTM(features, units, batch_first=True), nn.Linear(units, 1)
    recurrent.bias_hh_l0.requires_grad_(False)  # Keras has one bias, where PyTorch has two.
    x, y = torch.randn(batch, length, features), torch.randn(batch, 1)
    layers = nn.ModuleList([recurrent, head])
    adam = torch.optim.Adam(trainable(layers), eps=ADAM_EPSILON)
    return Model(layers, lambda: functional.mse_loss(head(recurrent(x)[0][:, -1]), y), adam)


def gpt2(length: int, position: int, width: int, heads: int, depth: int, words: int) -> Model:
    table, positions = nn.Embedding(words, width), nn.Embedding(length, width)
    blocks, last_norm = transformer_blocks(width, depth), nn.LayerNorm(width, NORM_EPSILON)
    shape = (1, heads, length, width // heads)
    cache = [(torch.randn(shape), torch.randn(shape)) for _ in blocks]
    token, place = torch.randint(words, (1, 1)), torch.tensor([position])

    def advance() -> Any:
        x = table(token) + positions(place)
        mask = (torch.arange(length, device=place.device) > place)[None] * -1e4
        for (norm, split, join, second_norm, perceptron), (keys, values) in zip(blocks, cache):
            q, k, v = split_heads(split(norm(x)), heads)
            keys.index_copy_(2, place, k)
            values.index_copy_(2, place, v)
            x = x + join(join_heads(functional.scaled_dot_product_attention(q, keys, values, mask)))
            x = x + perceptron(second_norm(x))
        return functional.linear(last_norm(x), table.weight).argmax(-1)

    return Model(nn.ModuleList([table, positions, blocks, last_norm]), advance)


BUILDERS: dict[str, Callable[..., Model]] = {
    "resnet50-infer": resnet50_inference,
    "resnet50-train": resnet50_training,
    "unet-infer": unet,
    "bert-train": bert,
    "lstm-train": lstm,
    "gpt2-token": gpt2,
}
