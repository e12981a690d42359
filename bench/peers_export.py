#!/usr/bin/env python3
"""Writes one step of each model to a folder, shapes only, for bench/peers.py to replay elsewhere.

Run it with the Python in which the package is installed. A few steps run here, on the device
that ANYGPU_DEVICES picks. Their results are not used, so full sizes need only --null-driver.
"""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from processes import MIB, device_name, in_new_process

# The first steps also build the optimizer and the metrics.
WARM_UP_STEPS = 2


class Size(NamedTuple):
    full: int
    reduced: int


_TRANSFORMER = {"width": Size(768, 64), "heads": Size(12, 2), "depth": Size(12, 2)}
SIZES = {
    "resnet50-infer": {"batch": Size(1, 1), "side": Size(224, 64)},
    "resnet50-train": {"batch": Size(32, 2), "side": Size(224, 64)},
    "unet-infer": {"side": Size(512, 64), "width": Size(64, 16)},
    "bert-train": {
        "batch": Size(8, 2),
        "length": Size(512, 32),
        "words": Size(30522, 1000),
        **_TRANSFORMER,
    },
    "lstm-train": {
        "batch": Size(64, 8),
        "length": Size(100, 20),
        "features": Size(128, 16),
        "units": Size(256, 32),
    },
    "gpt2-token": {
        "length": Size(1024, 128),
        "position": Size(100, 100),
        "words": Size(50257, 1000),
        **_TRANSFORMER,
    },
}
# These run under Keras's mixed_float16 policy, and PyTorch's autocast.
MIXED = "-mixed"
SIZES |= {name + MIXED: SIZES[name] for name in ("resnet50-train", "bert-train")}


def graphs_of(step: Callable[[], Any], folder: Path) -> list[str]:
    """Name the files of the clusters that a step runs, in their order."""

    def runs_so_far() -> list[str]:
        order = folder / "order.txt"
        return order.read_text().splitlines() if order.exists() else []

    for _ in range(WARM_UP_STEPS):
        step()
    before = len(runs_so_far())
    step()
    if graphs := runs_so_far()[before:]:
        return graphs
    raise SystemExit("The step ran no cluster, so there is nothing to export. Are clusters off?")


def use_null_driver(folder: Path) -> None:
    sys.path.append(str(Path(__file__).parent / "gpucount"))
    from null_driver import NullDriver
    from roofline import CARDS

    NullDriver(CARDS["rx7900xtx"], folder)


def describe_step(name: str, sizes: dict[str, int], folder: Path, mock: bool) -> dict[str, Any]:
    if mock:
        use_null_driver(folder)
    import keras

    import peers_keras

    builder, mixed = name.removesuffix(MIXED), name.endswith(MIXED)
    keras.config.set_dtype_policy("mixed_float16" if mixed else "float32")
    device = device_name()
    model = peers_keras.BUILDERS[builder](**sizes)
    graphs = graphs_of(model.step, folder)
    if left_out := [f["op"] for f in sys.modules["anygpu"].fallbacks() if f["where"] == "graph"]:
        raise SystemExit(f"{name} runs {', '.join(left_out)} on the CPU. A replay would omit that.")
    parameters = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    described = {"model": builder, "mixed": mixed, "sizes": sizes, "parameters": parameters}
    return {**described, "exported_on": device, "graphs": graphs}


def export(name: str, sizes: dict[str, int], folder: Path, mock: bool) -> None:
    """Write NAME.json, and the graphs that it lists."""
    # Building a model writes graphs too, which stay behind there.
    with tempfile.TemporaryDirectory() as scratch:
        switches = ",".join(filter(None, [os.environ.get("ANYGPU_TEST"), f"graphs={scratch}"]))
        env = {"ANYGPU_TEST": switches}
        step = in_new_process(env, describe_step, name, sizes, Path(scratch), mock)
        for graph in set(step["graphs"]):
            shutil.copyfile(Path(scratch, graph), folder / graph)
    (folder / f"{name}.json").write_text(json.dumps(step, indent=1))
    print(f"{name}: {step['parameters']:,} parameters, {len(step['graphs'])} clusters a step")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of: {' '.join(SIZES)}")
    parser.add_argument("--reduced", action="store_true", help="use sizes for a software device")
    parser.add_argument("--null-driver", action="store_true", help="run on gpucount's mock card")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(SIZES):
        parser.error(f"no model {', '.join(sorted(unknown))}; there are {', '.join(SIZES)}")

    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or SIZES:
        sizes = {key: s.reduced if args.reduced else s.full for key, s in SIZES[name].items()}
        export(name, sizes, args.folder, args.null_driver)
    total = sum(file.stat().st_size for file in args.folder.iterdir())
    print(f"{args.folder} holds {total / MIB:.1f} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
