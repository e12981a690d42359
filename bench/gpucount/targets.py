"""Holds the counts of gpucount and kernelcode to their targets.

The baseline is a Python that has the same TensorFlow, and the plugin at commit eccb502.
"""

import argparse
import functools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

# What is measured, its value or None if the tool failed, and the most that is allowed.
Results = Iterator[tuple[str, Any, float]]

BIG = ("--card", "rx7900xtx")
MIXED = (*BIG, "--policy", "mixed_float16")
# gpucount's arguments, a key of its JSON, the value at eccb502, and the most that is allowed.
TRAFFIC: list[tuple[tuple[str, ...], str, object, float]] = [
    (("resnet50-train",), "work.gigabytes", 29.8, 25),
    (("mobilenetv2-train",), "work.gigabytes", 14.2, 11.5),
    (("unet-infer",), "work.gigabytes", 6.6, 3.5),
    (("resnet50-train", *MIXED), "work.gigabytes", 21.0, 13),
    (("resnet50-train", *MIXED), "step.dispatches", 1397, 900),
    (("bert-train", *BIG), "work.gigabytes", 48.9, 30),
    (("bert-train", *BIG), "peak_device_mib", 8677, 5500),
    (("bert-train", *BIG), "step.single_group_dispatches", 509, 60),
    (("bert-train", *MIXED), "work.gigabytes", 32.0, 17),
    (("bert-train", *MIXED), "cold.later_pipelines", 36, 5),
    (("gpt2-token",), "work.gigabytes", "fails", 0.6),
    (("lstm-train",), "step.dispatches", 526, 260),
]
# The host's CPU time for a step, as a share of the baseline's.
HOST = {
    "resnet50-infer": 0.25,
    "lstm-train": 0.2,
    "gpt2-token-scatter": 0.35,
    "resnet50-train": 0.35,
    "sine-fit": 0.75,
    "eager-ops": 0.7,
}
# Vector instructions in float16 over those in float32, for the same tensor.
HALF = {"bias-relu": 1.75, "gelu": 1.6, "layer-norm": 1.6, "depthwise": 1.5}


@functools.cache
def report(python: str, program: Path, *arguments: str) -> Any:
    done = subprocess.run(
        [python, program, *arguments], capture_output=True, text=True, check=False
    )
    return json.loads(done.stdout) if done.returncode == 0 else None


def figure(python: str, tool: Path, arguments: tuple[str, ...], key: str) -> Any:
    value = report(python, tool / "gpucount", *arguments)
    for part in key.split("."):
        value = value and value[part]
    return value


def traffic(options: argparse.Namespace) -> Results:
    # Counts need no timed loop, and other copies of the tool have none.
    untimed = ("--loop", "0") if options.tool.resolve() == Path(__file__).resolve().parent else ()
    for arguments, key, before, most in TRAFFIC:
        if options.only in (None, arguments[0]):
            value = figure(sys.executable, options.tool, arguments + untimed, key)
            yield f"{' '.join(arguments)}: {key} (was {before})", value, most


def host(options: argparse.Namespace) -> Results:
    for model, most in HOST.items():
        if options.only in (None, model):
            old, new = (
                figure(python, options.tool, (model,), "step.least_host_cpu_ms")
                for python in (options.baseline, sys.executable)
            )
            yield (
                f"{model}: host time, {new} ms over {old}",
                old and new and round(new / old, 2),
                most,
            )


def code(options: argparse.Namespace) -> Results:
    cases = report(
        sys.executable, options.tool / "kernelcode", *HALF, "softmax", "gemv-words", "attention"
    )
    if not cases:
        sys.exit("kernelcode failed")

    def total(case: str, measure: Callable[[Any], float]) -> float:
        return sum(map(measure, cases[case]["dispatches"]))

    for name, most in HALF.items():
        half, full = (
            total(f"{name} float{bits}", lambda d: d["code"]["valu"] * d["groups"])
            for bits in (16, 32)
        )
        yield f"{name}: float16 over float32", round(half / full, 2), most
    yield "softmax: barriers", total("softmax float32", lambda d: d["code"]["barriers"]), 2
    apart = max(
        n for d in cases["gemv-words float32"]["dispatches"] for n in d["bytes_between_threads"]
    )
    yield "gemv-words: bytes between neighbouring threads", apart, 16
    yield (
        "attention: megabytes moved",
        round(total("attention float32", lambda d: d["megabytes"])),
        100,
    )


def main() -> None:
    parts = {"traffic": traffic, "code": code, "host": host}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("baseline", nargs="?", metavar="BASELINE_PYTHON")
    parser.add_argument(
        "--tool", type=Path, default=Path(__file__).parent, help="another copy of gpucount"
    )
    parser.add_argument("--only", metavar="MODEL")
    options = parser.parse_args()
    if options.part == "host" and not options.baseline:
        parser.error("host needs BASELINE_PYTHON")
    held = []
    for name, value, most in parts[options.part](options):
        held.append(value is not None and value <= most)
        print(f"{'ok' if held[-1] else 'MISS':4} {name}: {value}, target {most}", flush=True)
    print(f"{sum(held)} of {len(held)} targets hold")
    sys.exit(not held or not all(held))
