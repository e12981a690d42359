"""Runs single ops on the null driver, and prints their dispatches and Radeon machine code."""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import null_driver
import radv
import roofline


def cases() -> dict[str, tuple[Any, ...]]:
    """Each is a function, and the shapes of its arguments."""
    import keras
    import tensorflow as tf

    def gradient(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def backward(x: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.gradient(y, x, tf.ones_like(y))

        return backward

    def attention(q: Any, k: Any, v: Any) -> Any:
        return keras.ops.dot_product_attention(q, k, v)

    rows, image, heads = (49152, 512), (32, 56, 56, 144), (8, 512, 12, 64)
    return {
        "add": (tf.add, rows, rows),
        "add-odd-count": (tf.add, (2047, 2047), (2047, 2047)),
        "bias-relu": (lambda x, b: tf.nn.relu(x + b), image, (144,)),
        "divide": (tf.divide, rows, rows),
        "exp": (tf.exp, rows),
        "swish": (tf.nn.silu, rows),
        "gelu": (tf.nn.gelu, rows),
        "dropout": (lambda x: tf.nn.dropout(x, 0.1), rows),
        "softmax": (tf.nn.softmax, rows),
        "softmax-one-row": (tf.nn.softmax, (1, 50257)),
        "row-sum": (lambda x: tf.reduce_sum(x, -1), rows),
        "layer-norm": (lambda x: keras.ops.layer_normalization(x, axis=-1), (4096, 768)),
        "moments": (lambda x: tf.nn.moments(x, [0, 1, 2]), image),
        "depthwise": (
            lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
            image,
            (3, 3, 144, 1),
        ),
        "max-pool-gradient": (
            gradient(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME")),
            (32, 112, 112, 64),
        ),
        "transpose": (tf.transpose, (4096, 4096)),
        "gemv": (tf.matmul, (1, 4096), (4096, 4096)),
        "gemv-small": (tf.matmul, (1, 768), (768, 2304)),
        "gemv-transposed": (
            lambda x, w: tf.matmul(x, w, transpose_b=True),
            (1, 4096),
            (4096, 4096),
        ),
        "gemv-column": (tf.matmul, (4096, 4096), (4096, 1)),
        "gemv-words": (lambda x, w: tf.matmul(x, w, transpose_b=True), (1, 768), (50257, 768)),
        "matmul": (tf.matmul, (4096, 4096), (4096, 4096)),
        "matmul-odd": (tf.matmul, (4096, 768), (768, 50257)),
        "conv1x1": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (32, 56, 56, 64), (1, 1, 64, 256)),
        "conv3x3": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (32, 56, 56, 64), (3, 3, 64, 64)),
        "conv3x3-tile": (
            lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"),
            (1, 512, 512, 32),
            (3, 3, 32, 32),
        ),
        "attention": (tf.function(attention), heads, heads, heads),
    }


def describe(dispatch: roofline.Event) -> dict[str, Any]:
    return {
        "shader": dispatch["id"],
        "name": dispatch["name"],
        "groups": dispatch["size"]["groups"],
        "megabytes": round(dispatch["size"]["bytes"] / 1e6, 1),
        "instructions_per_thread": round(dispatch["alu"]),
        "bytes_between_threads": dispatch.get("apart"),
        "bound": dispatch["bound"],
        "estimate_us": round(dispatch["us"], 1),
    }


def run(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    card = roofline.CARDS[options.card]
    assert card.family
    compiler = null_driver.shader_compiler()
    driver = null_driver.NullDriver(card, folder, for_radv=True)
    import tensorflow as tf

    result = {}
    for name, (function, *shapes) in cases().items():
        if options.case and name not in options.case:
            continue
        for dtype in options.dtypes.split(","):
            arguments = [tf.ones(shape, dtype) for shape in shapes]
            tf.test.experimental.sync_devices()
            driver.take()
            outputs = function(*arguments)
            tf.test.experimental.sync_devices()
            events = driver.take(walks=True)
            roofline.estimate(events, card, 0, 0, 0)
            tensors = tf.nest.flatten([arguments, outputs])
            needed = sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tensors)
            dispatches = [describe(event) for event in null_driver.of_kind(events, "dispatch")]
            for row in dispatches:
                shader = folder / f"{row['shader']}.spv"
                row["code"] = radv.instructions(compiler, shader, card.family, options.radv)
            result[f"{name} {dtype}"] = {
                "needed_megabytes": round(needed / 1e6, 1),
                "dispatches": dispatches,
            }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="*", help="default: all")
    radeons = [name for name, card in roofline.CARDS.items() if card.family]
    parser.add_argument("--card", choices=radeons, default="rx6600xt")
    parser.add_argument("--dtypes", default="float32,float16")
    parser.add_argument("--radv", metavar="ICD", default=radv.MANIFESTS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the shaders there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print(json.dumps(run(options, folder), indent=1))
